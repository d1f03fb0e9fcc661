"""What the calibrators' benchmarks share: the public data as blocks, and the real core to serve them."""

import argparse
import contextlib
import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.public_data import DATA
from firmware_bridge.block import join
from firmware_bridge.means import coarsen
from firmware_bridge.times import HOUR
from gateway.cli import reading
from models.calibration.registry import Registry
from models.core import Core

SITES = sorted(path.name for path in (DATA / "sites").iterdir())


def spec_of(site):
    return json.loads((DATA / "sites" / site / "site.json").read_text())


def read(folder):
    """The nodes and the reference, as `aqgate train` reads them."""
    parser = argparse.ArgumentParser()
    reading.add_node_arguments(parser)
    reading.add_reference_arguments(parser)
    args = parser.parse_args([str(DATA / folder / "nodes.csv"), "--reference", str(DATA / folder / "reference.csv")])
    with contextlib.redirect_stderr(io.StringIO()):
        return join(list(reading.node_files(args).blocks())), reading.reference_files(args).block()


def events(folder, time):
    """The name of the run or smoke in each of these minutes."""
    table = pd.read_csv(DATA / folder / "reference.csv", parse_dates=["time"])
    minutes = table.time.dt.floor("min").dt.as_unit("ms").astype("int64")
    return table.event.groupby(minutes).first().reindex(time).fillna("").to_numpy(str)


def serve(calibrations, nodes, target):
    """The core's estimates, with a row for each node in sorted order."""
    return Core(Registry.serving(calibrations)).step(nodes).estimates[target]


def hourly(nodes, **arrays):
    """Arrays shaped like the nodes' fields, as a table of hourly means by node and time."""
    block = coarsen(replace(nodes, fields={name: np.asarray(v, float) for name, v in arrays.items()}, flags={}), HOUR)
    index = pd.MultiIndex.from_product([block.nodes, block.time], names=["node", "time"])
    return pd.DataFrame({name: values.ravel() for name, values in block.fields.items()}, index)


def show(rows, digits=2):
    print(pd.DataFrame(rows).round(digits).to_string(index=False), end="\n\n", flush=True)
