"""Options that several commands take."""

import argparse
from pathlib import Path


def add_env_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--env-file",
        type=Path,
        help="settings as NAME=value lines, which the environment overrides (default: the installed service's)",
    )


def seconds(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("it must be above 0")
    return float(text)
