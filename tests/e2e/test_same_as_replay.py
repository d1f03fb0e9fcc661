"""Real co-locations, sent as bytes through the daemon on an injected clock, give what `replay` gives.

Windows around the end of training are sent; with WHOLE_SITES=1 all are, which takes some minutes.
"""

import asyncio
import csv
import json
import os
from itertools import groupby

import pytest

from firmware_bridge.times import parse_time
from gateway.config.environment import parse_settings
from gateway.daemon.clock import FastClock
from gateway.daemon.loop import Daemon


class Script(FastClock):
    """Plays a window's rows into the ports, and lets the window pass once the daemon has read them."""

    def __init__(self, rows, ports, length):
        self.windows = [(time, list(group)) for time, group in groupby(rows, lambda row: parse_time(row.pop("time")))][
            ::-1
        ]
        self.time, self.ports, self.length, self.daemon = self.windows[-1][0], ports, length, None
        self.sent, self.is_played = 0, False

    def boot_time(self):
        return 0

    def uptime(self):
        return self.time

    async def sleep(self, duration):
        while not all(port.is_open for port in self.daemon.ports):
            await asyncio.sleep(0.01)
        await self.daemon.worker(int)
        if sum(port.samples for port in self.daemon.ports) < self.sent:
            return
        if self.is_played:
            self.time, self.is_played = self.time + self.length, False
        elif not self.windows:
            while self.daemon.recorder.store.outbox.backlog:
                await asyncio.sleep(0.05)
            self.daemon.stopping.set()
        elif self.time < self.windows[-1][0]:
            self.time = self.windows[-1][0]
        else:
            for row in self.windows.pop()[1]:
                self.ports[row.pop("node")].send({name: float(value) for name, value in row.items() if value})
                self.sent, self.is_played = self.sent + 1, True


@pytest.mark.parametrize(("site", "seconds"), [("virginia", 600), ("ispra", 60)])
def test_the_daemon_and_replay_agree(public_data, rig, aqgate, site, seconds):
    folder, models = public_data / "sites" / site, rig.state / "models"
    spec = json.loads((folder / "site.json").read_text())
    (target,) = spec["targets"]
    with (folder / "nodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    if not os.environ.get("WHOLE_SITES"):
        rows = [
            row
            for row in rows
            if -600 <= (parse_time(row["time"]) - parse_time(spec["train_until"])) / 1000 / seconds < 900
        ]
    with (sent := rig.folder / "sent.csv").open("w") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    ports = {node: rig.node(node) for node in {row["node"] for row in rows}}
    aqgate(
        "train",
        folder / "nodes.csv",
        "--reference",
        folder / "reference.csv",
        "--target",
        target,
        "--out",
        models,
        "--until",
        spec["train_until"],
    )
    replayed = list(csv.DictReader(aqgate("replay", sent, "--models", models, "--out", "-").out.splitlines()))
    rig.start_broker()
    script = Script(rows, ports, seconds * 1000)

    async def run():
        script.daemon = Daemon(parse_settings(rig.env | {"AQGATE_WINDOW_SECONDS": str(seconds)}), script)
        await script.daemon.run()

    asyncio.run(run())
    rig.until(lambda: rig.last("status") == "offline")
    published = {(reading["time"], node): reading for node in ports for reading in rig.readings(node)}
    assert len(published) == len(replayed)
    for row in replayed:
        reading = published[row["time"], row["node"]]
        estimate = reading.get(target, {})
        for key in ("value", "low", "high", "white", "black"):
            cell = row[f"{target}_{key}".removesuffix("_value")]
            # Graphs compute in float32, whose last bit depends on the size of the batch; that can tip a rounding.
            assert abs(estimate[key] - float(cell)) < 0.11 if cell else estimate.get(key) is None
        assert [estimate.get(key) or "" for key in ("by", "drift", "calibration")] == [
            row[f"{target}_{key}"] for key in ("by", "drift", "calibration")
        ]
        assert ";".join(reading["flags"]) == row["flags"]
