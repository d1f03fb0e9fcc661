"""`aqgate export`: stored history as CSV that `replay` reads."""

import argparse

from firmware_bridge.errors import InputError
from firmware_bridge.times import parse_period
from gateway.cli.options import add_env_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)
    parser.add_argument("--out", default="-", metavar="FILE.csv", help="default: standard output")
    parser.add_argument("--node", action="append", type=str.lower, help="only this node (repeatable)")
    parser.add_argument("--from", dest="start", metavar="TIME", help="such as 2027-01-02 or 2027-01-02T07:00Z")
    parser.add_argument("--until", metavar="TIME", help="not included")
    parser.add_argument(
        "--by", choices=("window", "minute", "hour", "day"), default="minute", help="a mean needs 75 %% of its time"
    )
    parser.add_argument("--timezone", default="UTC", metavar="ZONE", help="whose midnight begins a day")


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import env_file_in_use, load_settings
    from gateway.offline.export import periods, write_history
    from gateway.outputs import output_file
    from gateway.store import queries
    from gateway.store.schema import FILE_NAME

    start, end = parse_period(args.start, args.until)
    state_dir = load_settings(args.env_file).state_dir
    inputs = filter(None, [state_dir / FILE_NAME, env_file_in_use(args.env_file)])
    with queries.opened(state_dir) as database, output_file(args.out, inputs) as out:
        database.execute("BEGIN")  # both passes see the same readings
        stored = queries.latest(database)
        if unknown := set(args.node or ()) - stored.keys():
            raise InputError(
                f"the store has no node {', '.join(sorted(unknown))}; it has {', '.join(stored) or 'none'}"
            )
        write_history(out, lambda: queries.readings(database, args.node, start, end), periods(args.by, args.timezone))
