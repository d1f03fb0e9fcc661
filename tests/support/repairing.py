"""Simulated nodes beside a station, through the real core with a feed."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import DAY, HOUR
from gateway.offline.file_feed import FileFeed, FileRepair
from gateway.pipeline import Pipeline
from models.calibration.registry import Registry
from models.deployment import DeploymentLog, NodeProfile
from models.drift.states import STATES
from models.outcome import Outcome
from models.repair.rules import RepairRules
from models.training.drift_paper.policy import rules_for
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


class Replaying:
    """The pipeline with a file's feed, for one node called `a`."""

    def __init__(self, registry, feed):
        self.repair = FileRepair(feed, registry)
        self.pipeline = Pipeline(registry, None, self.repair.rules, self.repair.refitter)
        self.repair.place("a")

    def learnt(self, target):
        return self.pipeline.snapshot().repairs["a", target]


def start(
    tmp_path, reference, calibration=None, rules=LIGHT, log=(), remote=False, delay=HOUR, method="default", **profile
):
    models = tmp_path / "models"
    if calibration and not (models / "a" / calibration.manifest.target).exists():
        calibration.save(models / "a" / calibration.manifest.target)
    entries = DeploymentLog(("a", entry) for entry in log)
    registry = Registry(models if calibration else None, {"a": NodeProfile(**profile)}, entries)
    if method != "default":
        rules = rules_for("on", method, "schedule", None)
    return Replaying(registry, FileFeed(reference, delay, remote, rules, method))


def run(replaying, *blocks):
    """One node's windows as flat arrays."""
    outcome = Outcome.joined([part for block in blocks for part in replaying.repair.run(replaying.pipeline, block)])
    estimates = next(outcome.estimates[target] for target in TARGETS if target in outcome.estimates)
    return SimpleNamespace(
        **{name: getattr(estimates, name)[0] for name in ("value", "low", "high", "repair", "correction")},
        time=outcome.block.time,
        cause=np.array([drift.cause for drift in STATES])[estimates.drift[0]],
        served=np.array([*(calibration.id for calibration in estimates.calibrations), ""])[estimates.served[0]],
        events=outcome.events,
        standings=outcome.repair,
        flagged=lambda name: outcome.flags.get(name, np.zeros(outcome.block.shape, bool))[0],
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
