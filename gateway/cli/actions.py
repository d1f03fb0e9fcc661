"""For the commands that have commands of their own."""

import argparse
from pathlib import Path

from gateway.cli.options import add_env_file


def add_actions(parser: argparse.ArgumentParser, summaries: dict[str, str]) -> dict[str, argparse.ArgumentParser]:
    """The chosen one is `args.action`. `--env-file` may come before or after."""
    add_env_file(parser)
    choices = parser.add_subparsers(dest="action", metavar="ACTION")
    actions = {name: choices.add_parser(name, help=text, description=text) for name, text in summaries.items()}
    for action in actions.values():
        action.add_argument("--env-file", type=Path, default=argparse.SUPPRESS, help="the gateway's settings")
    return actions
