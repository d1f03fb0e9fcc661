"""The kinds of white and black box. `kinds` lists them by name."""
