"""`aqgate capture`: records what nodes send, byte for byte."""

import argparse
from pathlib import Path

from gateway.cli.options import add_env_file, seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("nodes", nargs="*", type=str.lower, metavar="NODE", help="default: all")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv", help="a new file")
    parser.add_argument("--seconds", type=seconds, default=60, help="default: 60; Ctrl-C ends it early")
    add_env_file(parser)


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.offline.captures import record

    record(load_settings(args.env_file), args.nodes, args.seconds, args.out)
