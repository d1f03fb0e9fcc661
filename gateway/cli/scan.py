"""`aqgate scan`: finds nodes, and prints lines to paste into the env file."""

import argparse
from pathlib import Path

from gateway.cli.options import seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("ports", nargs="*", type=Path, help="only these serial ports (default: all, and BLE)")
    parser.add_argument("--seconds", type=seconds, default=3, help="how long to listen at each baud rate (default: 3)")
    parser.add_argument("--only", choices=("serial", "ble"))


def run(args: argparse.Namespace) -> None:
    import asyncio

    from gateway.diagnostics import scan

    async def search() -> None:
        found = []
        if args.only != "ble":
            found += await scan.serial_nodes(args.ports or scan.serial_ports(), args.seconds)
        if args.only == "ble" or not (args.only or args.ports):
            found += await scan.ble_nodes(args.seconds)
        print("\n".join(scan.env_lines(found)))

    asyncio.run(search())
