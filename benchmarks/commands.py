"""Time and peak memory of the commands, on simulated inputs of a usual size and of ten times that.

`benchmarks.pages` has the reports and the map.
"""

import argparse
import os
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
from tests.support.services import AirNowServer, this_hour

STATIONS = 5
FIELDS = ("pm25_cf1", "pm25_atm", "pm10_cf1", "no2_we_mv", "no2_ae_mv", "o3_we_mv", "o3_ae_mv", "temp_c", "rh_pct")
AIRNOW_SITES = 4000  # about as many as its hourly files list
MOST_MIB = 300  # for ten nodes


def signals(time, noise):
    """Of a node with a Plantower, an NO₂ cell and an O₃ cell."""
    truth = air.weather_and_pollution(time)
    seen = air.plantower(truth, noise) | air.nucleo(truth, noise)
    seen["pm25_atm"] = 0.9 * seen["pm25_cf1"]
    seen["pm10_cf1"] = seen["pm25_cf1"] * noise.normal(1.3, 0.05, len(time))
    for electrode in ("we", "ae"):
        seen[f"o3_{electrode}_mv"] = seen[f"no2_{electrode}_mv"] + noise.normal(20, 1, len(time))
    return [seen[name].round(2) for name in FIELDS]


def simulate(folder, nodes, days):
    """Minutes of nodes in one air, hourly stations, and where they stand."""
    noise, names = np.random.default_rng(1), [f"n{number}" for number in range(nodes)]
    with (folder / "nodes.csv").open("w") as out:
        write_header(out, ["node", *FIELDS])
        for day in range(days):
            minutes = np.repeat(np.arange(START + day * DAY, START + (day + 1) * DAY, MINUTE), nodes)
            node = np.arange(len(minutes)) % nodes
            write_rows(out, minutes, [Categorical(node, names), *signals(minutes, noise)])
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


def measure(folder, line, env=None):
    """Seconds by the clock, and peak MiB."""
    began = time.perf_counter()
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, "aqgate", *line.split()], cwd=folder, env=env)
    return time.perf_counter() - began, float(printed.split()[-1])


def on_files(nodes, days):
    train = "train nodes.csv --target pm25"
    replay = "replay nodes.csv --out /dev/null"
    until = format_time(START + 14 * DAY)
    lines = {
        "import": "import nodes.csv --out /dev/null",
        "train on two weeks": f"{train} --reference reference.csv --until {until} --out trained",
        "train on all": f"{train} --reference reference.csv --out all",
        "train --reference-node": f"{train} --reference-node n0 --models trained --out transferred",
        "train --harmonise": f"{train} --harmonise --out harmonised",
        "replay, stock": replay,
        "replay, trained": f"{replay} --models trained",
        "replay --reference, stock": f"{replay} --reference reference.csv",
        "replay --reference, trained": f"{replay} --reference reference.csv --models trained",
        "replay --remote, stock": f"{replay} --reference stations.csv --remote",
    }
    with rig_of(0) as rig:
        simulate(rig.folder, nodes, days)
        for name, line in lines.items():
            yield name, measure(rig.folder, line)


def on_airnow(stations, days):
    """A local server stands in for it, so the times leave the network out."""
    places = np.random.default_rng(1).uniform((25, -125), (49, -67), (stations, 2)).round(4)
    sites = {
        f"{number:09}": {"SiteName": f"Site {number}", "Latitude": latitude, "Longitude": longitude, "PM25": 5}
        for number, (latitude, longitude) in enumerate(places)
    }
    lines = {
        "stations": "stations 39.74,-104.99 --radius 500",
        "stations --out": f"stations airnow://000000001 --from {format_time(this_hour() - days * DAY)} --out city.csv",
    }
    with rig_of(0) as rig:
        server = AirNowServer(rig, sites, this_hour() - HOUR)
        for name, line in lines.items():
            yield name, measure(rig.folder, line, os.environ | {"AQGATE_AIRNOW_URL": server.url})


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


def compare(title, part, *sizes):
    """Prints a column for each size, which is a count and a number of days. Returns the most MiB of each."""
    print(f"\n{title:28}" + "".join(f"{f'{count}, {days} days':>24}" for count, days in sizes))
    rows = []
    for results in zip(*(part(*size) for size in sizes), strict=True):
        names, costs = zip(*results, strict=True)
        print(f"{names[0]:28}" + "".join(f"{seconds:13.2f} s{mib:5.0f} MiB" for seconds, mib in costs), flush=True)
        rows.append([mib for _, mib in costs])
    return np.max(rows, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("store", "airnow", "files"))
    only = parser.parse_args().only
    if only in (None, "store"):
        compare("Nodes in a store", on_a_store, (5, 3), (50, 30))
    if only in (None, "airnow"):
        compare("Stations at AirNow", on_airnow, (AIRNOW_SITES, 2), (AIRNOW_SITES, 20))
    if only in (None, "files"):
        _, of_a_year, _ = compare("Nodes in files", on_files, (10, 36), (10, 365), (100, 36))
        print(f"The most memory on ten nodes: {of_a_year:.0f} MiB (target: under {MOST_MIB})")
        return int(of_a_year >= MOST_MIB)
    return 0


if __name__ == "__main__":
    sys.exit(main())
