"""`aqgate import`: any file that the other commands read, as tidy CSV."""

import argparse
import sys

from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, SECOND, parse_duration
from gateway.cli.reading import add_node_arguments, node_files
from gateway.outputs import output_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_node_arguments(parser, "FILE")
    parser.add_argument("--out", required=True, metavar="FILE.csv", help="the tidy file; - for standard output")
    parser.add_argument(
        "--as", dest="role", choices=("node", "reference"), help="whose values to take (default: as the file suggests)"
    )
    parser.add_argument(
        "--node", "--station", action="append", default=[], metavar="NAME", help="keep only this one (repeatable)"
    )
    parser.add_argument("--window", default="1min", help="finer rows become means over this long (default: 1min)")


def run(args: argparse.Namespace) -> None:
    import numpy as np

    from firmware_bridge.tables.write import columns_of, write_block, write_header, write_rows

    window = parse_duration(args.window)
    if window < SECOND or DAY % window:
        raise InputError("--window must be at least 1s and divide a day, as 10s, 1min and 1h do")
    reader = node_files(args).reader(args.role, args.node)
    with output_file(args.out, args.nodes) as out:
        for index, block in enumerate(reader.blocks(window)):
            if reader.options.role != "reference":
                name_column = ["node"]
            elif len(block.nodes) > 1 or args.name:
                name_column = ["station"]
            else:
                name_column = []
            columns = columns_of(block)
            if index == 0:
                write_header(out, [*name_column, *columns])
            if name_column:
                write_block(out, block, columns)
            else:
                rows = np.flatnonzero(block.samples[0])
                write_rows(out, block.time[rows], [values[0, rows] for values in block.fields.values()])
    if not args.role:
        print(f"  read as a {reader.options.role}'s file (--as chooses)", file=sys.stderr)
