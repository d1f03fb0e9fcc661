"""Decoders, which turn bytes into Samples and do no I/O."""
