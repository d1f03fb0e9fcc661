"""CPU time and peak memory of the live page, the reports and the map, on 10 simulated nodes for 36 days and for a year.

Filling the year's store takes some minutes. `--only files` or `--only store` runs one half.
"""

import argparse
import subprocess
import sys
import urllib.request

import psutil

from benchmarks.commands import MOST_MIB, simulate
from benchmarks.daemon import fill, rig_of
from benchmarks.files import MEASURE, START
from firmware_bridge.times import DAY, format_time
from tests.support.web import serve_page

NODES = 10
DAYS = (36, 365)
VISITS = 10


def measure(folder, line):
    """CPU seconds, and peak MiB."""
    printed = subprocess.check_output([sys.executable, "-c", MEASURE, "aqgate", *line.split()], cwd=folder)
    seconds, mib = map(float, printed.split()[-2:])
    return seconds, mib


def on_files(days):
    pair = "nodes.csv --reference reference.csv --target pm25"
    network = "nodes.csv --reference stations.csv --locations locations.csv"
    lines = {
        "report, raw file": "report nodes.csv --out report.html",
        "report, corrected file": "report corrected.csv --out report.html",
        "evaluate --report": f"evaluate {pair} --models trained --report report.html",
        "evaluate --by-length": f"evaluate {pair} --models trained --by-length",
        "evaluate, no reference": "evaluate nodes.csv --target pm25 --report report.html",
        "map train": f"map train {network} --out city.map",
        "map predict, HTML": f"map predict {network} --model city.map --out map.html",
        "map evaluate": f"map evaluate {network} --kind default",
    }
    with rig_of(0) as rig:
        simulate(rig.folder, NODES, days)
        measure(rig.folder, f"train {pair} --until {format_time(START + 14 * DAY)} --out trained")
        measure(rig.folder, "replay nodes.csv --out corrected.csv")
        for name, line in lines.items():
            yield name, *measure(rig.folder, line)


def on_a_store(days):
    with rig_of(NODES) as rig:
        fill(rig, days)
        settings = rig.folder / "aqgate.env"
        settings.write_text("".join(f"{name}={value}\n" for name, value in rig.env.items()))
        yield "status", *measure(rig.folder, f"status --env-file {settings}")
        yield "report", *measure(rig.folder, f"report --env-file {settings} --out report.html")
        url = serve_page(rig)
        daemon = psutil.Process(rig.start(settle=2).pid)
        for path in ("api/nodes", *(f"api/series?node=n1&span={span}" for span in ("hour", "day", "month", "year"))):
            before = sum(daemon.cpu_times()[:2])
            for _ in range(VISITS):
                urllib.request.urlopen(url + path).read()
            seconds = (sum(daemon.cpu_times()[:2]) - before) / VISITS
            yield f"page, {path.rpartition('=')[2]}", seconds, daemon.memory_info().rss / 2**20


def main():
    parts = {"files": on_files, "store": on_a_store}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    most = 0
    for part in [parts[only]] if only else parts.values():
        for days in DAYS:
            for name, seconds, mib in part(days):
                print(f"{days:3} days  {name:26}{seconds:8.2f} s{mib:6.0f} MiB", flush=True)
                most = max(most, mib)
    print(f"The most memory: {most:.0f} MiB (target: under {MOST_MIB})")
    return int(most >= MOST_MIB)


if __name__ == "__main__":
    sys.exit(main())
