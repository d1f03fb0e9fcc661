"""The online correction: a Kalman filter that learns a calibration's error from a station, hour by hour."""
