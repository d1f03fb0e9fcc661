"""`aqgate scan`: finds nodes, and prints lines to paste into the env file."""

import argparse
import os
from pathlib import Path

from gateway.cli.options import seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ports", nargs="*", type=Path, help="only these serial ports, or folders of kernel sensors (default: all)"
    )
    parser.add_argument("--seconds", type=seconds, default=3, help="how long to listen at each baud rate (default: 3)")
    parser.add_argument("--only", choices=("serial", "kernel", "ble"))
    parser.add_argument(
        "--probe",
        action="store_true",
        help="send silent serial ports the commands that wake a sensor; an SPS30 needs it",
    )


def run(args: argparse.Namespace) -> None:
    import asyncio

    from gateway.diagnostics import scan

    folders = [path for path in args.ports if os.path.isdir(path)]  # noqa: PTH112, which can raise
    devices = [path for path in args.ports if path not in folders]

    def is_wanted(kind: str, given: list[Path]) -> bool:
        return args.only == kind if args.only else bool(given) or not args.ports

    async def search() -> None:
        found = []
        if is_wanted("serial", devices):
            found += await scan.serial_nodes(devices or scan.serial_ports(), args.seconds, args.probe)
        if is_wanted("kernel", folders):
            found += await scan.kernel_nodes(folders, args.seconds)
        if is_wanted("ble", []):
            found += await scan.ble_nodes(args.seconds)
        print("\n".join(scan.env_lines(found)))

    asyncio.run(search())
