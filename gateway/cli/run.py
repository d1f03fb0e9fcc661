"""`aqgate run`: the daemon."""

import argparse
import gc

from gateway.cli.options import add_env_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)


def run(args: argparse.Namespace) -> None:
    gc.disable()  # loading makes little garbage, and looking for it is a tenth of the start
    from gateway.config.environment import load_settings
    from gateway.daemon import loop, systemd
    from gateway.daemon.clock import Clock

    gc.freeze()
    gc.enable()
    settings = load_settings(args.env_file)
    systemd.start_logging(settings.log_level)
    loop.run(settings, Clock())
