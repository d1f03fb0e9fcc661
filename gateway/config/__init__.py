"""The settings, how they are read, and the ports that they describe."""
