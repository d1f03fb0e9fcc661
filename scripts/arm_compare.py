"""Feeds simulated nodes to the daemon that the arguments start, and replays its readings on this machine."""

import sys
import tempfile
from itertools import count
from pathlib import Path

import numpy as np

from firmware_bridge.protocols import plantower
from firmware_bridge.times import DAY, MINUTE, parse_time
from gateway.calibrations.archive import gateway_registry
from gateway.config.environment import parse_settings
from gateway.demo import air
from gateway.pipeline import Pipeline
from gateway.readings import readings
from gateway.store.windows import blocks
from models.training.fit import fit
from tests.support.rig import Rig

CELL = {"no2_cell": "no2-a43f", "no2_we_zero_mv": 200, "no2_ae_zero_mv": 210, "no2_mv_per_ppb": 0.25}
READINGS = 20
FIGURES = ("value", "low", "high", "white", "black")
ROUNDING = 0.1001


def train(models, noise):
    time = np.arange(0, 4 * DAY, MINUTE)
    truth = air.weather_and_pollution(time)
    for target, sensor in (("pm25", air.plantower), ("no2", air.nucleo)):
        reference = air.as_block("reference", {target: truth[target] * noise.normal(1, 0.2, len(time))}, time)
        fit(air.as_block("trained", sensor(truth, noise), time), reference, target)["trained"].save(
            models / "trained" / target
        )


def collect(rig, command, noise):
    rig.start_broker()
    ports = {
        "frames": rig.node("frames", format="pms5003t"),
        "sheet": rig.node("sheet", **CELL),
        "trained": rig.node("trained"),
    }
    rig.spawn(command, rig.env)
    rig.until(lambda: rig.last("status") == "online", seconds=400)
    ticks = count()

    def send():
        tick = next(ticks)
        now = air.weather_and_pollution(np.array([tick * MINUTE]), air.smoke_share(tick, 60, 120))
        frame, line = (
            {name: float(v[0]) for name, v in sensor(now, noise).items()} for sensor in (air.plantower, air.nucleo)
        )
        ports["frames"].write(plantower.encode("pms5003t", frame | {"pm25_atm": frame["pm25_cf1"]}))
        ports["sheet"].send(line)
        ports["trained"].send(frame | line)

    rig.keep_sending(send, every=0.2)
    rig.until(lambda: all(len(rig.readings(node)) >= READINGS for node in ports), seconds=200)
    return {(reading["time"], node): reading for node in ports for reading in rig.readings(node)[:READINGS]}


def main():
    noise = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, Rig(Path(folder)) as rig:
        train(rig.state / "models", noise)
        theirs = collect(rig, sys.argv[1:], noise)
        settings = parse_settings(rig.env)
        pipeline = Pipeline(gateway_registry(settings, settings.node_names))
    gaps, bases = [], set()
    for block in blocks((parse_time(time), theirs[time, node]) for time, node in sorted(theirs)):
        for column in range(len(block.time)):
            for ours in readings("test", next(pipeline.feed(block.windows([column])))):
                for target in ours.keys() & {"pm25", "no2"}:
                    here, there = ours[target], theirs[ours["time"], ours["node"]][target]
                    assert (here["by"], here["calibration"]) == (there["by"], there["calibration"]), (here, there)
                    gaps += [abs(here[figure] - there[figure]) for figure in FIGURES]
                    bases.add(here["basis"])
    assert bases == {"stock", "datasheet", "colocation"}
    print(f"Cortex-A53 against this machine: {len(gaps)} figures, the largest gap {max(gaps):.1f} µg/m³")
    sys.exit(max(gaps) > ROUNDING)


if __name__ == "__main__":
    main()
