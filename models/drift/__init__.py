"""Monitors that notice when a calibration stops fitting, one a file. `monitors` runs them."""
