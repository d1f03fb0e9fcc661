"""`aqgate models`: the calibrations of a gateway. A running daemon takes up a change with its next window."""

import argparse

from firmware_bridge.fields import TARGETS
from gateway.cli.actions import add_actions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    summaries = {
        "list": "what serves each node, and what has served (the default)",
        "explain": "a calibration's inputs, range, scores and history",
        "install": "make a calibration serve a node",
        "rollback": "go back to the calibration that served before",
    }
    actions = add_actions(parser, summaries)
    actions["list"].add_argument("node", nargs="?", type=str.lower, metavar="NODE")
    actions["explain"].add_argument("source", metavar="NODE|ID|FOLDER")
    actions["install"].add_argument("source", metavar="FOLDER|ID", help="one calibration, or all that `train` wrote")
    actions["install"].add_argument("--node", type=str.lower, help="default: the node it was trained on")
    actions["rollback"].add_argument("node", type=str.lower, metavar="NODE")
    actions["rollback"].add_argument("--target", choices=TARGETS, help="needed if more than one can go back")


def run(args: argparse.Namespace) -> None:
    from gateway.calibrations.explain import explanation, listing
    from gateway.calibrations.install import Calibrations
    from gateway.config.environment import load_settings

    with Calibrations(load_settings(args.env_file)) as calibrations:
        if args.action == "install":
            lines = calibrations.install_from(args.source, args.node)
        elif args.action == "rollback":
            lines = [calibrations.roll_back(args.node, args.target)]
        elif args.action == "explain":
            lines = list(explanation(calibrations, args.source))
        else:
            lines = list(listing(calibrations, getattr(args, "node", None)))
    print("\n".join(lines))
