"""What repair adds to `replay` on a real site: its time over that of a plain replay, the best of some runs each."""

import sys
import tempfile
from pathlib import Path

from benchmarks.colocations import spec_of
from benchmarks.commands import measure
from benchmarks.public_data import DATA

SITE = "denver-globeville"
RUNS = 5
MOST_TIMES = 5
FEEDS = {
    "no station": "",
    "station beside": "--reference reference.csv",
    "the same, --repair light": "--reference reference.csv --repair light",
    "station across town": "--reference reference.csv --remote",
}


def main(folder):
    for name in ("nodes.csv", "reference.csv"):
        (folder / name).symlink_to(DATA.resolve() / "sites" / SITE / name)
    until = spec_of(SITE)["train_until"]
    measure(folder, f"train nodes.csv --reference reference.csv --target pm25 --until {until} --out trained")
    most = 0
    for kind, models in (("trained", "--models trained"), ("stock", "")):
        lines = [f"replay nodes.csv {models} {feed} --out /dev/null" for feed in FEEDS.values()]
        runs = [[measure(folder, line)[0] for line in lines] for _ in range(RUNS)]
        best = [min(times) for times in zip(*runs, strict=True)]
        for name, seconds in zip(FEEDS, best, strict=True):
            print(f"{f'{kind}, {name}':36}{seconds:6.2f} s{seconds / best[0]:6.1f} times", flush=True)
        most = max(most, max(best) / best[0])
    print(f"The most: {most:.1f} times (target: {MOST_TIMES})")
    return int(most > MOST_TIMES)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
