"""Simulated nodes beside a station, through the real core with a feed."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, HOUR
from gateway.offline.replay import FileFeed, Repairing
from models.calibration.registry import Registry
from models.core import Core
from models.deployment import DeploymentLog
from models.drift.states import STATES
from models.repair.rules import RepairRules
from models.training.fit import fit
from tests.support.colocation import START, changed, days, dust

LIGHT = RepairRules("light")


def day(number):
    return START + int(number * DAY)


@cache
def colocation(length=30, step=HOUR):
    """Nodes, the reference, and a calibration from the first week."""
    nodes, reference = dust(length, step)
    return nodes, reference, fit(days(nodes, 0, 7), days(reference, 0, 7), "pm25")["a"]


def scaled(data, field, factor, first, last=10**4):
    within = (data.time >= day(first)) & (data.time < day(last))
    return changed(data, **{field: data.fields[field] * np.where(within, factor, 1)})


def start(tmp_path, reference, calibration=None, rules=LIGHT, log=(), remote=False, delay=HOUR):
    if calibration and not (folder := tmp_path / "models" / "a" / calibration.manifest.target).exists():
        calibration.save(folder)
    registry = Registry(tmp_path / "models" if calibration else None, log=DeploymentLog(("a", entry) for entry in log))
    repairing = Repairing(Core(registry, repair=rules), FileFeed(reference, delay, remote, rules))
    repairing.place("a")
    registry.load(["a"])
    return repairing


def run(repairing, *blocks):
    """One node's windows as flat arrays."""
    outcomes = []
    for piece in (piece for block in blocks for piece in repairing.core.pieces(block)):
        repairing.prepare(piece)
        outcomes.append(repairing.core.step(piece))
    estimates = [next(o.estimates[target] for target in TARGETS if target in o.estimates) for o in outcomes]

    def joined(part):
        return np.concatenate([part(each)[0] for each in estimates])

    def flagged(name):
        return np.concatenate([o.flags.get(name, np.zeros(o.block.shape, bool))[0] for o in outcomes])

    return SimpleNamespace(
        **{name: joined(lambda e, name=name: getattr(e, name)) for name in ("value", "low", "high", "repair")},
        time=np.concatenate([outcome.block.time for outcome in outcomes]),
        cause=joined(lambda e: np.array([drift.cause for drift in STATES])[e.drift]),
        served=joined(lambda e: np.array([*(c.id for c in e.calibrations), ""])[e.served]),
        events=[event for outcome in outcomes for event in outcome.events],
        flagged=flagged,
    )


def within(result, first, last):
    return (result.time >= day(first)) & (result.time < day(last))


def error(result, reference, first, last):
    (truth,) = reference.fields.values()
    return np.abs(result.value - truth[0, np.searchsorted(reference.time, result.time)])[
        within(result, first, last)
    ].mean()


def drifting(nodes, field="pm25_cf1", first=7, each_day=0.015):
    """A sensor that loses some of its gain every day."""
    return replace(
        nodes,
        fields=nodes.fields
        | {field: nodes.fields[field] * (1 - each_day) ** ((nodes.time - day(first)) / DAY).clip(0)},
    )
