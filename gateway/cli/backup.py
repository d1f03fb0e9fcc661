"""`aqgate backup`: a folder that can serve as AQGATE_STATE_DIR, taken while the daemon runs."""

import argparse
from pathlib import Path

from firmware_bridge.errors import InputError
from gateway.cli.options import add_env_file
from gateway.terminal import show_progress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, help="where to put it; it must be new or empty")
    add_env_file(parser)


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.store.backup import back_up

    settings = load_settings(args.env_file)
    findings = back_up(settings.state_dir, settings.models_folder, args.folder, show_progress)
    show_progress("", 1)
    print(f"The store and the calibrations are in {args.folder}, with {findings.messages} verified messages.")
    if findings.is_damaged:
        raise InputError(
            f"the store is damaged, and {findings.missing} of its messages cannot be read. The backup holds all the "
            "others; keep your earlier backups too, and check the card"
        )
