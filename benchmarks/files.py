"""How fast files are read and written, beside pandas, and how much memory `import` and `replay` take.

The data is simulated: minute rows of PM2.5, temperature and humidity, of which 1 % are empty.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.read import Reader
from firmware_bridge.tables.write import Categorical, write_header, write_rows
from firmware_bridge.times import MINUTE

START = 1_767_225_600_000
# A fresh, small parent: a child's peak memory starts from its parent's.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def simulate(path, nodes, days, order="time"):
    random = np.random.default_rng(0)
    minutes = days * 1440
    rows = nodes * minutes
    places = random.permutation(rows) if order == "shuffled" else np.arange(rows)
    with path.open("w") as out:
        write_header(out, ["node", "pm25_cf1", "temp_c", "rh_pct"])
        for part in np.array_split(places, rows // 500_000 + 1):
            if order == "node":
                node, minute = np.divmod(part, minutes)
            else:
                minute, node = np.divmod(part, nodes)
            wave = np.sin(minute / 229)
            values = [[20], [15], [60]] + wave * [[10], [8], [-20]] + random.normal(size=(3, len(part)))
            values[random.random(values.shape) < 0.01] = np.nan
            write_rows(
                out, START + minute * MINUTE, [Categorical(node, [f"n{i}" for i in range(nodes)]), *values.round(2)]
            )
    return rows


def cpu(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def beside_pandas(path):
    import pandas as pd

    def read():
        for _ in Reader([path], ReadOptions(), lambda line: None).blocks(MINUTE):
            pass

    def read_with_pandas():
        table = pd.read_csv(path, parse_dates=["time"])
        table.groupby([table.time.dt.floor("min"), "node"]).mean()

    print(f"{'µs of CPU a row':32}{'aqgate':>8}{'pandas':>8}{'ratio':>7}{'target':>8}")
    for nodes, days in ((20, 30), (1, 365)):
        rows = simulate(path, nodes, days)
        compare(f"read and resample, {nodes} nodes", cpu(read) / rows, cpu(read_with_pandas) / rows, 2.5)
    rows = 200_000
    times = START + np.arange(rows) * MINUTE
    node = np.arange(rows) % 20
    values = np.random.default_rng(0).gamma(2, 9, (10, rows))
    names = [f"n{i}" for i in range(20)]
    table = pd.DataFrame(
        {"time": pd.to_datetime(times, unit="ms"), "node": np.array(names)[node], **dict(enumerate(values))}
    )
    with Path(os.devnull).open("w") as out:
        ours = cpu(lambda: write_rows(out, times, [Categorical(node, names), *values]))
        theirs = cpu(lambda: table.to_csv(out, index=False, float_format="%.6g"))
    compare("write 12 columns", ours / rows, theirs / rows, 2)


def compare(task, ours, theirs, target):
    print(f"{task:32}{ours * 1e6:8.2f}{theirs * 1e6:8.2f}{ours / theirs:7.2f}{target:8}")


def commands(path, nodes, days):
    print(f"\n{'command':9}{'rows':>12}  {'order':10}{'CPU s':>7}{'rows/s':>10}{'MiB':>6}   (target: under 300 MiB)")
    for length, order in ((1, "time"), (days, "time"), (days, "node"), (days, "shuffled")):
        rows = simulate(path, nodes, length, order)
        for command in ("import", "replay") if order == "time" else ("import",):
            words = [sys.executable, "-c", MEASURE, sys.executable, "-m", "gateway", command, path, "--out", os.devnull]
            seconds, peak = map(float, subprocess.check_output(words).split())
            print(f"{command:9}{rows:12,}  {order:10}{seconds:7.1f}{rows / seconds:10,.0f}{peak:6.0f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=50)
    parser.add_argument("--days", type=int, default=36)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        beside_pandas(Path(folder, "nodes.csv"))
        commands(Path(folder, "nodes.csv"), options.nodes, options.days)
