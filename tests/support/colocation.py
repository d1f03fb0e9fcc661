"""Simulated co-locations with a known truth, and the real core to serve them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from firmware_bridge.block import Block
from firmware_bridge.times import DAY, HOUR, parse_time
from models.calibration.registry import Registry
from models.core import Core
from models.training.data.preparing import checked_examples
from models.training.options import TrainOptions

START = parse_time("2026-06-01")


def block(time, name="a", **fields):
    shape = 1, len(time)
    rows = {field: np.array(values, float).reshape(shape) for field, values in fields.items()}
    return Block((name,), time, np.array([time[1] - time[0]]), np.ones(shape, int), rows)


def air(days, step, seed):
    """Times, a wandering concentration, temperature, humidity, and a source of noise."""
    random, time = np.random.default_rng(seed), START + np.arange(0, days * DAY, step)

    def wander(hours):
        keep = np.exp(-step / HOUR / hours)
        return lfilter([np.sqrt(1 - keep**2)], [1, -keep], random.normal(size=len(time)))

    sun = np.sin(2 * np.pi * time / DAY)
    level = 15 * np.exp(0.6 * wander(10))
    return time, level, 20 + 5 * sun + 2 * wander(30), np.clip(58 - 12 * sun + 8 * wander(20), 15, 92), random


def plantower(pm25, rh):
    return 1.6 * pm25 * (1 + 0.24 * rh / (100 - rh)) / 1.35


def dust(days=20, step=HOUR, seed=0):
    time, pm25, temp, rh, random = air(days, step, seed)
    signal = plantower(pm25, rh) * random.normal(1, 0.03, len(time))
    reference = block(time, "station", pm25=pm25 + random.normal(0, 0.5, len(time)))
    return block(time, pm25_cf1=signal, temp_c=temp, rh_pct=rh), reference


def gas(days=20, step=HOUR, seed=0):
    """An NO2-A43F of 0.2 mV/ppb, with electronic zeros of 290 and 280 mV."""
    time, no2, temp, rh, random = air(days, step, seed)
    auxiliary = 3 + 0.3 * temp + random.normal(0, 1, len(time))
    working = 0.2 * no2 / 1.9125 + np.interp(temp, [0, 10, 20, 30, 40], [1.2, 1.6, 1.8, 1.9, 2.5]) * auxiliary
    fields = {"no2_we_mv": 290 + working + random.normal(0, 0.03, len(time)), "no2_ae_mv": 280 + auxiliary}
    return block(time, **fields, temp_c=temp, rh_pct=rh), block(time, "station", no2=no2)


def changed(data, **fields):
    return replace(data, fields=data.fields | {name: np.reshape(values, data.shape) for name, values in fields.items()})


def days(data, first, last):
    return data.between(START + int(first * DAY), START + int(last * DAY))


def examples_of(nodes, reference, target, options=None):
    return checked_examples(nodes, reference, target, options or TrainOptions(), {})[0]


def serve(calibration, nodes):
    """The core's outcome, and its estimates of the calibration's target."""
    outcome = Core(Registry.serving(dict.fromkeys(nodes.nodes, calibration))).step(nodes)
    return outcome, outcome.estimates[calibration.manifest.target]


def write(folder, nodes, reference):
    """The two files, as a command takes them."""
    for name, data in (("nodes", nodes), ("reference", reference)):
        columns = {"time": np.tile(pd.to_datetime(data.time, unit="ms").strftime("%FT%TZ"), len(data.nodes))}
        columns |= {"node": np.repeat(data.nodes, len(data.time))} if name == "nodes" else {}
        columns |= {field: values.ravel() for field, values in data.fields.items()}
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", index=False, float_format="%.4f")
    return folder / "nodes.csv", "--reference", folder / "reference.csv"
