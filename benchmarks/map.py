"""`aqgate map` on Krakow's network: left-out accuracy, and the time that a 500 by 500 grid takes.

With PyTorch installed the paper's networks are scored too, which takes a few minutes; `--kind default` skips them.
"""

import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from benchmarks.public_data import DATA
from gateway.mapping.scores import as_text
from models.mapping.evaluate import MapScore

KRAKOW = DATA / "network/krakow"
WITHOUT_STATIONS = [KRAKOW / "nodes.csv.gz", "--locations", KRAKOW / "locations.csv"]
INPUTS = [*WITHOUT_STATIONS, "--reference", KRAKOW / "reference.csv"]
MOST_OF_NEAREST = 0.62  # the target for the default's MSLE, as a share of the nearest station's
LEAST_COVERAGE = 88.0  # the target for the 90 % interval at left-out stations
MOST_SECONDS = 5.0  # the target for one grid, in CPU time


class TimedCommand(NamedTuple):
    printed: str
    cpu_seconds: float
    clock_seconds: float


def aqgate_map(action, *words, inputs=INPUTS):
    before = os.times()
    start = time.perf_counter()
    command = [sys.executable, "-P", "-m", "gateway", "map", action, *inputs, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return TimedCommand(done.stdout, cpu, time.perf_counter() - start)


def msle_without_stations(model):
    """PM10 at each station from the nodes alone, by a model that the other stations trained."""
    measured = pd.read_csv(KRAKOW / "reference.csv").pivot(index="time", columns="station", values="pm10")
    errors = []
    for station in measured:
        aqgate_map("train", "--out", model, *(f"--station={other}" for other in measured if other != station))
        words = ["--model", model, "--points", KRAKOW / "locations.csv", "--reach", "1000", "--out", "-"]
        predicted = aqgate_map("predict", *words, inputs=WITHOUT_STATIONS)
        table = pd.read_csv(io.StringIO(predicted.printed))
        estimated = table[table.id == station].set_index("time").pm10
        errors.append(((np.log1p(estimated) - np.log1p(measured[station])) ** 2).mean())
    return np.mean(errors)


def main():
    if not KRAKOW.is_dir():
        sys.exit(f"{KRAKOW} is absent")
    evaluated = aqgate_map("evaluate", "--json", *sys.argv[1:])
    timings = {"evaluate": evaluated}
    scores = TypeAdapter(dict[str, dict[str, MapScore]]).validate_json(evaluated.printed)
    print(as_text(scores), end="\n\n")
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "krakow.map"
        print(f"pm10 MSLE of the default when no station reports: {msle_without_stations(model):.4f}\n")
        timings["train"] = aqgate_map("train", "--out", model)
        for suffix in (".csv", ".geojson", ".html"):
            grid = ["--grid", "500x500", "--at", "2017-11-28T20:00", "--out", model.with_suffix(suffix)]
            timings[f"500x500 to {suffix}"] = aqgate_map("predict", "--model", model, *grid)
    print(f"{'whole command, on a year of data':<34}{'CPU s':>7}{'clock s':>9}")
    for label, run in timings.items():
        print(f"{label:<34}{run.cpu_seconds:>7.1f}{run.clock_seconds:>9.1f}")
    share = scores["pm10"]["default"].msle / scores["pm10"]["nearest"].msle
    slowest = max(run.cpu_seconds for label, run in timings.items() if label.startswith("500"))
    print(f"\nPM10 MSLE of the default: {share:.3f} of the nearest station's (target: at most {MOST_OF_NEAREST})")
    coverage = min(by_model["default"].coverage for by_model in scores.values())
    print(f"The default's interval holds in {coverage:.0f} % of the hours or more (target: {LEAST_COVERAGE:g})")
    print(f"Slowest grid: {slowest:.1f} CPU s (target: under {MOST_SECONDS:g})")
    return int(share > MOST_OF_NEAREST or coverage < LEAST_COVERAGE or slowest >= MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
