"""`aqgate export`: stored history as CSV that `replay` reads, or as the payloads that were published."""

import argparse

from firmware_bridge.errors import InputError
from firmware_bridge.times import parse_period
from gateway.cli.options import add_env_file
from gateway.cli.table import add_table_arguments, table_options

DEFAULT_BY = "minute"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)
    parser.add_argument("--out", default="-", metavar="FILE.csv", help="default: standard output")
    parser.add_argument("--node", action="append", default=[], type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--from", dest="start", metavar="TIME", help="such as 2027-01-02 or 2027-01-02T07:00Z")
    parser.add_argument("--until", metavar="TIME", help="not included")
    add_table_arguments(parser, DEFAULT_BY, "--timezone")
    parser.add_argument(
        "--payloads",
        choices=("reading", "event"),
        help="instead of a table, these as published, one JSON object a line",
    )


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.offline.export import export_payloads, export_table

    period = parse_period(args.start, args.until)
    state_dir = load_settings(args.env_file).state_dir
    if not args.payloads:
        export_table(state_dir, args.node, period, table_options(args))
    elif args.metadata or args.by not in (DEFAULT_BY, "window"):
        raise InputError("--by and --metadata are for the table; --payloads gives every message as it is")
    else:
        export_payloads(state_dir, args.node, period, args.payloads, args.out)
