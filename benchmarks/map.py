"""`aqgate map` on Krakow's network: left-out accuracy, and the time that a 500 by 500 grid takes.

With PyTorch installed the paper's networks are scored too, which takes a few minutes; `--kind default` skips them.
"""

import io
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from gateway.cli.map import score_table

KRAKOW = Path(__file__).resolve().parents[2] / "shared/data/network/krakow"
INPUTS = [KRAKOW / "nodes.csv.gz", "--reference", KRAKOW / "reference.csv", "--locations", KRAKOW / "locations.csv"]
MOST_OF_NEAREST, MOST_SECONDS = 0.62, 5.0


def aqgate_map(action, *words, inputs=INPUTS):
    """What the command printed, its CPU seconds, and its seconds by the clock."""
    before, start = os.times(), time.perf_counter()
    command = [sys.executable, "-P", "-m", "gateway", "map", action, *inputs, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return done.stdout, cpu, time.perf_counter() - start


def msle_without_stations(model):
    """PM10 at each station from the nodes alone, by a model that the other stations trained."""
    measured = pd.read_csv(KRAKOW / "reference.csv").pivot(index="time", columns="station", values="pm10")
    errors = []
    for station in measured:
        aqgate_map("train", "--out", model, *(f"--station={other}" for other in measured if other != station))
        words = ["--model", model, "--points", KRAKOW / "locations.csv", "--reach", "1000", "--out", "-"]
        table = pd.read_csv(io.StringIO(aqgate_map("predict", *words, inputs=[INPUTS[0], *INPUTS[3:]])[0]))
        estimated = table[table.id == station].set_index("time").pm10
        errors.append(((np.log1p(estimated) - np.log1p(measured[station])) ** 2).mean())
    return np.mean(errors)


def main():
    if not KRAKOW.is_dir():
        sys.exit(f"{KRAKOW} is absent")
    printed, *seconds = aqgate_map("evaluate", "--json", *sys.argv[1:])
    scores, timings = json.loads(printed), {"evaluate": seconds}
    for pollutant, models in scores.items():
        print(score_table(pollutant, models), end="\n\n")
    with tempfile.TemporaryDirectory() as name:
        model = Path(name) / "krakow.map"
        print(f"pm10 MSLE of the default when no station reports: {msle_without_stations(model):.4f}\n")
        timings["train"] = aqgate_map("train", "--out", model)[1:]
        for suffix in (".csv", ".geojson", ".html"):
            grid = ["--grid", "500x500", "--at", "2017-11-28T20:00", "--out", model.with_suffix(suffix)]
            timings[f"500x500 to {suffix}"] = aqgate_map("predict", "--model", model, *grid)[1:]
    print(f"{'whole command, on a year of data':<34}{'CPU s':>7}{'clock s':>9}")
    for label, (cpu, clock) in timings.items():
        print(f"{label:<34}{cpu:>7.1f}{clock:>9.1f}")
    share = scores["pm10"]["default"]["msle"] / scores["pm10"]["nearest"]["msle"]
    slowest = max(cpu for label, (cpu, _) in timings.items() if label.startswith("500"))
    print(f"\nPM10 MSLE of the default: {share:.3f} of the nearest station's (target: at most {MOST_OF_NEAREST})")
    print(f"Slowest grid: {slowest:.1f} CPU s (target: under {MOST_SECONDS:g})")
    return int(share > MOST_OF_NEAREST or slowest >= MOST_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
