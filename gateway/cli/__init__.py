"""One module a command, each with `add_arguments(parser)` and `run(args)`.

Heavy libraries are imported inside `run`, so that `--help` answers at once and works without the extras.
"""
