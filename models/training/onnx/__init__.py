"""Arithmetic that is written once, and either runs in numpy or becomes an ONNX graph."""
