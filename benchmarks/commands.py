"""Time and peak memory of every command, on a small and a large simulated input. `--days` shortens the large one."""

import argparse
import subprocess
import sys
import time

import numpy as np

from benchmarks.daemon import fill, rig_of
from benchmarks.files import MEASURE, START
from firmware_bridge.tables.write import Categorical, write_header, write_rows
from firmware_bridge.times import DAY, HOUR, MINUTE, format_time
from gateway.demo import air
from tests.e2e.test_operator import env_file
from tests.support.rig import AIR

STATIONS = 5


def simulate(folder, nodes, days, step=MINUTE):
    """Rows of nodes in one air, hourly stations, and where they stand."""
    noise, names = np.random.default_rng(1), [f"n{number}" for number in range(nodes)]
    with (folder / "nodes.csv").open("w") as out:
        write_header(out, ["node", "pm25_cf1", "temp_c", "rh_pct"])
        for day in range(days):
            minutes = np.repeat(np.arange(START + day * DAY, START + (day + 1) * DAY, step), nodes)
            seen, node = air.plantower(air.weather_and_pollution(minutes), noise), np.arange(len(minutes)) % nodes
            write_rows(
                out,
                minutes,
                [Categorical(node, names), *(seen[name].round(2) for name in ("pm25_cf1", "temp_c", "rh_pct"))],
            )
    for name, stations in (("reference.csv", 1), ("stations.csv", STATIONS)):
        hours = np.repeat(np.arange(START, START + days * DAY, HOUR), stations)
        truth = air.weather_and_pollution(hours + HOUR // 2)["pm25"] * noise.normal(1, 0.05, len(hours))
        with (folder / name).open("w") as out:
            write_header(out, ["station", "pm25"])
            write_rows(out, hours, [[f"s{index % stations}" for index in range(len(hours))], truth])
    places = [
        f"{name},{50 + noise.random() / 10},{20 + noise.random() / 10}\n"
        for name in (*names, *(f"s{n}" for n in range(STATIONS)))
    ]
    (folder / "locations.csv").write_text("id,lat,lon\n" + "".join(places))


def measure(folder, line):
    """Seconds by the clock, and peak MiB."""
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, "aqgate", *line.split()], cwd=folder)
    return time.perf_counter() - began, float(printed.split()[-1])


def on_files(nodes, days):
    pair, network = (
        "nodes.csv --reference reference.csv",
        "nodes.csv --reference stations.csv --locations locations.csv",
    )
    until = format_time(START + min(days // 2, 28) * DAY)
    lines = {
        "import": "import nodes.csv --out /dev/null",
        "train on the first weeks": f"train {pair} --target pm25 --until {until} --out calibrations",
        "train on all": f"train {pair} --target pm25 --out all",
        "replay, stock": "replay nodes.csv --out /dev/null",
        "replay, trained": "replay nodes.csv --models calibrations --out /dev/null",
        "replay with light repair": f"replay {pair} --models calibrations --repair light --out /dev/null",
        "evaluate": f"evaluate {pair} --target pm25 --models calibrations",
        "evaluate --report": f"evaluate {pair} --target pm25 --models calibrations --report report.html",
        "map train": f"map train {network} --out map",
        "map predict": f"map predict {network} --model map --grid 500 --out map.csv",
        "map evaluate": f"map evaluate {network} --kind default",
    }
    with rig_of(0) as rig:
        simulate(rig.folder, nodes, days)
        for name, line in lines.items():
            yield name, measure(rig.folder, line)


def cpu_seconds(folder, line):
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, "aqgate", *line.split()], cwd=folder)
    return float(printed.split()[-2])


def cost_of_repair(nodes=3, days=270):
    """The CPU time of `replay --reference` over that of a plain replay. The target is 5."""
    print(f"\nRepair in replay, {nodes} hourly nodes for {days} days")
    with rig_of(0) as rig:
        simulate(rig.folder, nodes, days, HOUR)
        until = format_time(START + 28 * DAY)
        measure(rig.folder, f"train nodes.csv --reference reference.csv --target pm25 --until {until} --out trained")
        for name, models in (("trained", "--models trained"), ("stock", "")):
            line = f"replay nodes.csv {models} --out /dev/null"
            plain = cpu_seconds(rig.folder, line)
            for place, option in (("beside", ""), ("nearby", "--remote")):
                repaired = cpu_seconds(rig.folder, f"{line} --reference reference.csv {option}")
                print(f"{f'{name}, station {place}':28}{repaired / plain:6.1f} times a plain replay", flush=True)


def on_a_store(nodes, days):
    with rig_of(nodes) as rig:
        fill(rig, days)
        rig.start_broker()
        rig.keep_sending(lambda: [port.send(AIR) for port in rig.ports], every=0.2)
        settings, ports = f"--env-file {env_file(rig)}", " ".join(str(port.path) for port in rig.ports)
        lines = {
            "--help": "--help",
            "schema": "schema",
            "status": f"status {settings}",
            "scan": f"scan {ports}",
            "check": f"check {settings}",
            "capture for 1 s": f"capture {settings} --seconds 1 --out capture.csv",
            "export": f"export {settings} --out /dev/null",
            "export --by hour": f"export {settings} --by hour --out /dev/null",
            "backup": f"backup copy {settings}",
            "models": f"models {settings}",
            "node report": f"node report n0 {settings} --out node.html",
        }
        for name, line in lines.items():
            yield name, measure(rig.folder, line)


def compare(title, part, small, large):
    print(f"\n{title:28}" + "".join(f"{f'{nodes} nodes, {days} days':>24}" for nodes, days in (small, large)))
    for (name, few), (_, many) in zip(part(*small), part(*large), strict=True):
        print(f"{name:28}" + "".join(f"{seconds:13.2f} s{mib:5.0f} MiB" for seconds, mib in (few, many)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    parser.add_argument("--store-days", type=int, default=30)
    options = parser.parse_args()
    cost_of_repair()
    compare("On a store", on_a_store, (5, 3), (50, options.store_days))
    compare("On files", on_files, (5, 14), (50, options.days))
