"""What the default calibration costs: CPU time to train through the command, and memory and time to serve."""

import multiprocessing
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from benchmarks.colocations import show
from benchmarks.public_data import DATA
from models.calibration.folder import Calibration

CASES = {
    "NO₂, 44,526 minutes of one node": ("sites/delhi", "no2"),
    "NO₂, 13 days of minutes from 10 nodes": ("sites/ispra", "no2"),
    "PM2.5, 6 weeks from 3 nodes": ("sites/virginia", "pm25"),
    "PM2.5, a year of hours": ("sites/ontario", "pm25"),
}
COPIES, ROWS = 100, 100_000


def train_seconds(folder, target, out):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    files = [DATA / folder / "nodes.csv", "--reference", DATA / folder / "reference.csv"]
    command = [sys.executable, "-m", "gateway", "train", *files, "--target", target, "--out", out]
    subprocess.run(command, check=True, capture_output=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def serving(folder):
    first = Calibration.load(folder)
    percentiles, random = first.manifest.quantiles, np.random.default_rng(0)
    inputs = {spec.name: random.choice(percentiles[spec.field], ROWS) for spec in first.manifest.inputs}
    one = {name: values[:1] for name, values in inputs.items()}
    first.predict(one)
    before, copies = psutil.Process().memory_info().rss, [Calibration.load(folder) for _ in range(COPIES)]
    for copy in copies:
        copy.predict(one)
    grown, started = psutil.Process().memory_info().rss - before, time.process_time()
    for copy in copies * 10:
        copy.predict(one)
    alone, started = time.process_time() - started, time.process_time()
    first.predict(inputs)
    bulk = time.process_time() - started
    return {"MiB": grown / COPIES / 2**20, "µs a window": 1e5 * alone / COPIES, "µs a row in bulk": 1e6 * bulk / ROWS}


def main():
    rows = []
    for name, (folder, target) in CASES.items():
        with tempfile.TemporaryDirectory() as out, multiprocessing.get_context("spawn").Pool(1) as fresh:
            seconds = train_seconds(folder, target, out)
            rows.append({"data": name, "train, s": seconds, **fresh.apply(serving, [min(Path(out).glob("*/*"))])})
    show(rows)


if __name__ == "__main__":
    main()
