"""The signal checks on real faults, and the neighbour check on gain changes injected into real series."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.colocations import read, show
from benchmarks.public_data import DATA
from firmware_bridge.block import join
from firmware_bridge.fields import senses
from firmware_bridge.means import coarsen
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.read import Reader
from firmware_bridge.times import DAY, HOUR, MINUTE, WEEK, format_time, parse_time
from models.calibration.registry import Registry
from models.core import Core
from models.deployment import NodeProfile
from models.drift.states import STATES
from models.training.fit import fit

TRIALS = 60
FLEETS = ("virginia", "denver-globeville", "ispra")


def nodes_in(path):
    return join(list(Reader([DATA / path], ReadOptions(), say=lambda _: None).blocks(MINUTE)))


def outcome_of(block, calibrations=None, site=None):
    profile = NodeProfile(site=site)
    registry = Registry(None, dict.fromkeys(block.nodes, profile))
    if calibrations:
        registry = Registry.serving(calibrations, profile)
    registry.load(block.nodes)
    return Core(registry).step(block)


def faulty(outcome):
    """Whether each window has a fault flag, as a table of time by node."""
    flagged = sum(raised for name, raised in outcome.flags.items() if name.startswith("fault_")) > 0
    block = outcome.block
    return pd.DataFrame(
        np.where(block.samples > 0, flagged, np.nan).T, pd.to_datetime(block.time, unit="ms"), block.nodes
    )


def real_faults():
    flags = faulty(outcome_of(nodes_in("faults/providence-other-nodes.csv")))
    print(f"dpw: first flagged after its failure on 2026-02-18 at {flags.dpw['2026-02-18':].idxmax()}")
    print(f"dpw: {flags.dpw[:'2026-02-17'].mean():.1%} of hours before, {flags.dpw['2026-04'].mean():.1%} of April")
    print(f"pema {flags.pema.mean():.2%}, pha {flags.pha.mean():.2%} of all hours")
    cs7 = nodes_in("faults/denver-cs7.csv")
    stuck = outcome_of(cs7).flags["fault_stuck:pm25_raw"][0]
    pinned = (cs7.fields["pm25_raw"][0] > 1500) & (cs7.time < cs7.time[0] + WEEK)
    delay = (cs7.time[stuck][0] - cs7.time[0]) / HOUR
    print(f"cs7: flagged {delay:.0f} h after its first row, in {stuck[pinned].mean():.0%} of its stuck hours")
    outcome = outcome_of(nodes_in("sites/denver-globeville/nodes.csv"), site="one")
    row, column = np.unravel_index(np.nanargmax(outcome.block.fields["pm25_raw"]), outcome.block.shape)
    names = [name for name, raised in outcome.flags.items() if raised[row, column]]
    print(f"{outcome.block.nodes[row]}'s spike at {format_time(int(outcome.block.time[column]))}: {', '.join(names)}\n")


def is_drifted(estimates):
    return np.array([drift.state == "drifted" for drift in STATES])[estimates.drift] & (estimates.served >= 0)


def gain_trials(site):
    spec, (nodes, reference) = json.loads((DATA / "sites" / site / "site.json").read_text()), read(f"sites/{site}")
    (target,), until, chance = spec["targets"], parse_time(spec["train_until"]), np.random.default_rng(0)
    calibrations = fit(nodes.between(0, until), reference.between(0, until), target)
    nodes, hours = coarsen(nodes, HOUR), coarsen(reference, HOUR)
    truth = pd.Series(hours.fields[target][0], hours.time).reindex(nodes.time).to_numpy()
    caught, sound_weeks = [], []
    while len(caught) < TRIALS:
        three = nodes.for_nodes(sorted(chance.choice(nodes.nodes, 3, replace=False)))
        row, start = (
            chance.integers(3),
            chance.choice(nodes.time[(nodes.time >= until) & (nodes.time < nodes.time[-1] - 3 * DAY)]),
        )
        watched = (three.time >= start) & (three.time < start + 3 * DAY)
        if (three.samples[:, watched] > 0).all(axis=0).sum() < 0.75 * 72:
            continue  # without its two neighbours there is no trial
        gain = np.where((np.arange(3)[:, None] == row) & (three.time >= start), chance.choice([0.7, 1.3]), 1)
        fields = {name: values * gain if senses(target, name) else values for name, values in three.fields.items()}
        changed = replace(three, fields=fields).between(0, start + 3 * DAY)
        before, after = (is_drifted(outcome_of(b, calibrations, "one").estimates[target]) for b in (three, changed))
        span = watched[: after.shape[1]]
        caught.append((after[row, span] & ~before[row, watched]).any())
    for first in range(0, len(nodes.nodes) - 2, 3):
        outcome = outcome_of(nodes.for_nodes(nodes.nodes[first : first + 3]), calibrations, "one")
        estimates = outcome.estimates[target]
        for node, value, drifted in zip(outcome.block.nodes, estimates.value, is_drifted(estimates), strict=True):
            table = pd.DataFrame({"error": np.abs(value - truth), "drifted": drifted})[nodes.time >= until]
            weeks = table.groupby((nodes.time[nodes.time >= until] - until) // WEEK).agg(
                {"error": "mean", "drifted": "any"}
            )
            sound_weeks += weeks.drifted[weeks.error <= 1.5 * calibrations[node].manifest.scores["mae"]].tolist()
    return {
        "site": site,
        "trials": TRIALS,
        "caught": sum(caught),
        "sound weeks": len(sound_weeks),
        "drifted": sum(sound_weeks),
    }


if __name__ == "__main__":
    real_faults()
    rows = [gain_trials(site) for site in FLEETS]
    show([*rows, {**pd.DataFrame(rows).sum(), "site": "all"}])
