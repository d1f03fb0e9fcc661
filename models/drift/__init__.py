"""Monitors that notice when a calibration stops fitting, one a file. `states` names what they can find."""
