"""Commands that work on files or stored history, without a daemon."""
