"""How well calibrations agree with a reference or with one another, and the limits that apply."""
