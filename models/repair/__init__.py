"""Keeps a calibration true with reference values that arrive late, from a station beside the node or across town."""
