"""`aqgate report`: the air of a period, from a gateway's store or from files."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from firmware_bridge.errors import InputError
from firmware_bridge.times import parse_period
from gateway.cli import reading
from gateway.cli.options import add_env_file
from gateway.outputs import output_file
from gateway.terminal import as_line

if TYPE_CHECKING:
    from gateway.reports.period.sources import Record, ReportRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Without FILES it reads the gateway's store, and --timezone means the same as --local-time."
    add_period_arguments(parser)
    add_env_file(parser)
    parser.add_argument("--node", action="append", default=[], type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--models", type=Path, help="correct the FILES with these calibrations")
    reading.add_node_arguments(parser, "FILES", required=False)
    reading.add_sensor_argument(parser)


def add_period_arguments(parser: argparse.ArgumentParser) -> None:
    """`aqgate node report` takes these too."""
    parser.add_argument("--out", required=True, type=Path, metavar="FILE.html")
    parser.add_argument("--from", dest="start", metavar="TIME", help="in local time; default: the first reading")
    parser.add_argument("--until", metavar="TIME", help="not included; default: as far as the data goes")
    parser.add_argument(
        "--local-time", metavar="ZONE", help="whose days to count, such as Europe/Paris; default: this machine's"
    )
    parser.add_argument("--title", default="", metavar="TEXT")
    parser.add_argument("--about", default="", metavar="TEXT", help="your words for its top: the place and the author")


def run(args: argparse.Namespace) -> None:
    from gateway.offline.setup import FileSetup
    from gateway.reports.period.sources import from_files

    nodes = list(dict.fromkeys(args.node))
    if not args.nodes:
        if args.models:
            raise InputError("--models is for files; the store's values are corrected already")
        report_on_store(args, nodes)
        return
    request = _request(args, nodes)
    with output_file(args.out, args.nodes) as out:
        setup = FileSetup(args.env_file, args.models)
        _write(from_files(reading.node_files(args), setup, request), request, out, args.out)


def report_on_store(args: argparse.Namespace, nodes: list[str]) -> None:
    from gateway.config.environment import load_settings
    from gateway.reports.period.sources import from_store

    request = _request(args, nodes)
    settings = load_settings(args.env_file)
    with output_file(args.out) as out:
        _write(from_store(settings, request), request, out, args.out)


def _request(args: argparse.Namespace, nodes: list[str]) -> "ReportRequest":
    from firmware_bridge.local_time import machine_zone
    from firmware_bridge.tables.zones import parse_zone
    from gateway.daemon.clock import Clock
    from gateway.reports.period.sources import ReportRequest

    name = args.local_time or getattr(args, "timezone", None)
    zone = parse_zone(name) if name else machine_zone()
    return ReportRequest(nodes, parse_period(args.start, args.until, zone), zone, Clock().now(), args.title, args.about)


def _write(record: "Record", request: "ReportRequest", out: TextIO, path: Path) -> None:
    from gateway.reports.period.report import period_report

    report = period_report(record, request)
    out.write(report.html)
    if str(path) != "-":
        lines = [f"{finding.subject}: {finding.headline}" for finding in report.findings]
        print("\n".join(map(as_line, [report.scope, *lines, f"The report is in {path}."])))
