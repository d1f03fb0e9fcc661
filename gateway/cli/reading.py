"""The options that name a command's input files and settle how they are read."""

import argparse
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firmware_bridge.sensors import PmSensor
from firmware_bridge.tables.options import ReadOptions, Role
from firmware_bridge.times import parse_duration

if TYPE_CHECKING:
    from gateway.offline.files import NodeFiles, ReferenceFiles

# The options that settle what a file leaves open, as `add_argument` takes them.
READING_OPTIONS: dict[str, dict[str, Any]] = {
    "timezone": {
        "metavar": "ZONE",
        "help": "the zone of the clock that wrote the stamps, such as Europe/Paris or UTC-5; "
        "it replaces any zone that the file states",
    },
    "stamps": {"choices": ("start", "end"), "help": "which end of its interval a stamp marks"},
    "date-order": {"choices": ("dmy", "mdy", "ymd"), "help": "how to read a date such as 01/02/03"},
    "repeated-hour": {
        "choices": ("order", "first", "second", "drop"),
        "help": "what to do with stamps in the hour that comes twice when daylight saving ends",
    },
    "same-stamp": {"choices": ("mean",), "help": "average rows that share a stamp, even where most of them do"},
    "decimal": {"choices": ("point", "comma"), "help": "the decimal mark, for a number such as 1,234"},
    "extra-cells": {"choices": ("drop",), "help": "read rows that have more cells than the header has names"},
    "sheet": {"metavar": "NAME", "help": "the sheet of a workbook"},
    "column": {
        "action": "append",
        "metavar": "HEADER=FIELD[:UNIT][@NODE]",
        "help": "what a column holds, such as 'T=temp_c:F'; FIELD may be time, node or skip (repeatable)",
    },
    "missing": {"action": "append", "type": float, "metavar": "NUMBER", "help": "one more mark for a missing value"},
}


def add_node_arguments(parser: argparse.ArgumentParser, metavar: str = "NODES", required: bool = True) -> None:
    count = "+" if required else "*"
    parser.add_argument("nodes", nargs=count, type=Path, metavar=metavar, help="CSV, xlsx, JSON or Parquet files")
    group = parser.add_argument_group(f"reading {metavar}")
    for name, settings in READING_OPTIONS.items():
        group.add_argument(f"--{name}", **settings)
    group.add_argument(
        "--name", action="append", help="the node's name, where a file gives none: once, or once for each file"
    )


def add_sensor_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sensor",
        type=str.lower,
        choices=[sensor.value for sensor in PmSensor],
        help="the kind of particle sensor, for nodes without a SENSOR setting",
    )


def add_reference_arguments(parser: argparse.ArgumentParser, required: bool = True) -> None:
    group = parser.add_argument_group("reading the reference")
    group.add_argument(
        "--reference", action="append", type=Path, required=required, metavar="FILE", help="its values (repeatable)"
    )
    group.add_argument("--station", action="append", metavar="NAME", help="the station to take, of several in a file")
    for name, settings in READING_OPTIONS.items():
        described: dict[str, Any] = {**settings, "help": f"as --{name}"}
        group.add_argument(f"--reference-{name}", **described)
    group.add_argument(
        "--reference-covers",
        choices=("1h", "8h", "24h"),
        help="whether its hourly values are true hours or running means (default: as the values show)",
    )


def node_files(args: argparse.Namespace) -> "NodeFiles":
    from gateway.offline.files import NodeFiles

    options = replace(_options(args, "node", ""), names=tuple(args.name or ()))
    sensor = getattr(args, "sensor", None)
    return NodeFiles(args.nodes, options, getattr(args, "env_file", None), PmSensor(sensor) if sensor else None)


def reference_files(args: argparse.Namespace) -> "ReferenceFiles":
    from gateway.offline.files import ReferenceFiles

    options = replace(_options(args, "reference", "reference-"), only=tuple(args.station or ()))
    covers = parse_duration(args.reference_covers) if args.reference_covers else None
    return ReferenceFiles(args.reference or [], options, covers, getattr(args, "target", None))


def reading_options(args: argparse.Namespace) -> str:
    """Return the reading options that were given, as they would be typed."""
    words = []
    for name in (
        *READING_OPTIONS,
        "name",
        *(f"reference-{name}" for name in READING_OPTIONS),
        "reference-covers",
        "station",
    ):
        given = getattr(args, name.replace("-", "_"), None)
        values = given if isinstance(given, list) else [given]
        words += [f"--{name} {shlex.quote(str(value))}" for value in values if value is not None]
    return " ".join(words)


def _options(args: argparse.Namespace, role: Role, prefix: str) -> ReadOptions:
    def given(name: str) -> Any:
        return getattr(args, (prefix + name).replace("-", "_"))

    return ReadOptions(
        role=role,
        timezone=given("timezone"),
        stamps=given("stamps"),
        date_order=given("date-order"),
        repeated_hour=given("repeated-hour"),
        decimal=given("decimal"),
        sheet=given("sheet"),
        same_stamp=given("same-stamp"),
        extra_cells=given("extra-cells"),
        columns=tuple(given("column") or ()),
        missing=tuple(given("missing") or ()),
        command=getattr(args, "typed", ""),
        prefix=f"--{prefix}",
    )
