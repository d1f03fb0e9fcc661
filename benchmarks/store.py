"""The store's size, its migration from format 1, and the commands that read much of it, on simulated noisy readings."""

import argparse
import logging
import math
import random
import resource
import time
from dataclasses import replace

import numpy as np

from benchmarks.commands import measure
from benchmarks.daemon import LINE, rig_of
from firmware_bridge.block import Block
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.resample import resample
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND
from gateway.config.environment import parse_settings
from gateway.daemon.recorder import Recorder
from gateway.store import hours, queries, references
from gateway.store.store import Store
from tests.e2e.test_operator import env_file
from tests.support.stores import START, fill_format_1, reading, size_of, tend

TWO_YEARS = 730


def noisy_window(nodes, start, noise) -> Block:
    """Means of six samples that scatter by a twentieth, so that all six digits of each field are noise."""
    node = np.repeat(np.arange(len(nodes)), 6)
    times = start + np.tile(np.arange(6) * 10 * SECOND, len(nodes))
    swing = 1 + 0.05 * np.sin(start / HOUR / 4)
    fields = {name: noise.normal(mean * swing, mean / 20, len(node)) for name, mean in LINE.items()}
    block = resample(nodes, node, times, fields, MINUTE)
    return replace(block, samples=noise.integers(55, 61, block.shape))


def size():
    with rig_of(10) as rig:
        rig.state.mkdir()
        recorder = Recorder(parse_settings(rig.env | {"AQGATE_WINDOW_SECONDS": "60"}))
        noise = np.random.default_rng(1)
        for start in range(START, START + 2 * DAY, MINUTE):
            recorder.record(start, noisy_window(recorder.settings.node_names, start, noise), [], {})
            if recorder.checkpoint_is_due:
                recorder.checkpoint()
                tend(recorder.store)
        blocks = sum(path.stat().st_blocks for path in rig.state.glob("history/*"))
        print(f"two years of 10 nodes take {blocks * 512 / 2 * TWO_YEARS / 1e9:.2f} GB, from two days' growth")


def children_s_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def entries(nodes, days):
    chance = random.Random(1)
    for minute in range(days * 1440):
        for node in range(nodes):
            entry = reading(f"n{node}", minute, chance)
            raw = entry.content["raw"]
            for name in ("pm25_cf1", "pm25_atm"):
                raw[name] = float(f"{raw[name] * (1.2 + math.sin(minute / 300)):.6g}")
            yield entry


def migration_and_reading(nodes, days):
    with rig_of(nodes) as rig:
        count = nodes * days * 1440
        fill_format_1(rig.state, entries(nodes, days), is_delivered=True)
        before = size_of(rig.state)
        began, longest_step = time.process_time(), 0
        store = Store(rig.state, 10**11)
        has_more = True
        while has_more:
            step_began = time.process_time()
            has_more = store.tend()
            longest_step = max(longest_step, time.process_time() - step_began)
        store.close()
        print(f"\n{nodes} nodes, {days} days: {before / 1e6:.0f} MB become {size_of(rig.state) / 1e6:.0f} MB", end=" ")
        print(f"in {time.process_time() - began:.0f} s of CPU, in steps of {longest_step:.2f} s at most")

        with queries.opened(rig.state) as database:
            began = time.process_time()
            points = hours.series(database, "n1", START, START + days * DAY, HOUR)["pm25"]
            print(f"a chart of it all: {time.process_time() - began:.2f} s")
        values = [ReferenceValue("hall", "pm25", start, start + HOUR, point.raw / 2) for start, point in points]
        references.save(rig.state / "store.sqlite", values)
        settings = f"--env-file {env_file(rig)}"
        for name, line in {
            "export": f"export {settings} --out /dev/null",
            "export --by hour": f"export {settings} --by hour --out /dev/null",
            "export --by day": f"export {settings} --by day --out /dev/null",
            "backup": f"backup copy {settings}",
            "train": f"train {rig.state} --station hall --target pm25 --out trained",
        }.items():
            before = children_s_seconds()
            _, mib = measure(rig.folder, line)
            seconds = children_s_seconds() - before
            print(f"{name}: {seconds:.1f} s of CPU, {count / seconds:,.0f} readings a second, {mib:.0f} MiB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365, help="of 10 nodes; a year needs 4 GB of disk")
    days = parser.parse_args().days
    logging.disable()
    size()
    migration_and_reading(50, 30)
    migration_and_reading(10, days)
