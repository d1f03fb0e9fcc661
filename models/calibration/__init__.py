"""The format of a calibration folder, the stock calibrations, and which calibration serves which node."""
