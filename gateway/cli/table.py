"""The options of the table that `export` and `replay` both write."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gateway.offline.corrected_csv import TableOptions


def add_table_arguments(parser: argparse.ArgumentParser, by: str, *zone_aliases: str) -> None:
    parser.add_argument(
        "--by",
        choices=("window", "minute", "hour", "day"),
        default=by,
        help=f"default: {by}; a mean needs 75 %% of its time",
    )
    parser.add_argument(
        "--local-time", *zone_aliases, metavar="ZONE", help="whose midnight begins a day; default: --timezone, or UTC"
    )
    parser.add_argument(
        "--metadata",
        type=Path,
        metavar="datapackage.json",
        help="also write the units, flags and calibrations, as a Frictionless data package",
    )


def table_options(args: argparse.Namespace) -> "TableOptions":
    from gateway.offline.corrected_csv import TableOptions

    zone = args.local_time or getattr(args, "timezone", None) or "UTC"
    return TableOptions(args.out, args.by, zone, args.metadata)
