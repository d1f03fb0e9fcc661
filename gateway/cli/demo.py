"""`aqgate demo`."""

import argparse
import sys
import tempfile
from pathlib import Path

from firmware_bridge.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", type=int, default=8080, help="of the web page, if it is free (default: 8080)")
    parser.add_argument(
        "--stay", action=argparse.BooleanOptionalAction, help="go on serving the page (default: on a terminal)"
    )


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.port < 65536:
        raise InputError("--port is a number up to 65535")
    try:
        from gateway.demo.show import show
    except ModuleNotFoundError:
        raise InputError("this needs the `demo` extra; in aqgate's source folder, run: pip install '.[demo]'") from None

    with tempfile.TemporaryDirectory(prefix="aqgate-demo-") as folder:
        show(Path(folder), args.port, sys.stdout.isatty() if args.stay is None else args.stay)
