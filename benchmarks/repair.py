"""Repair under strain, on hourly means of the public sites. Name parts to run only those; `--help` lists them."""

import argparse
import json
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.colocations import read, show
from benchmarks.public_data import DATA
from firmware_bridge.block import Block
from firmware_bridge.fields import senses
from firmware_bridge.means import coarsen
from firmware_bridge.times import DAY, HOUR, WEEK, parse_time
from gateway.offline.file_feed import FileFeed, FileRepair
from gateway.pipeline import Pipeline
from models.calibration.folder import Calibration
from models.calibration.registry import Registry
from models.drift.states import STATES
from models.repair.rules import RepairRules
from models.training.drift_paper.policy import rules_for
from models.training.fit import fit

SITES = sorted(path.name for path in (DATA / "sites").iterdir())
LONG_SITES = ("denver-globeville", "denver-njh", "nanjing-no2", "nanjing-pm25", "ontario", "providence")
IS_DRIFTED = np.array([drift.state == "drifted" for drift in STATES])
LIGHT, WATCHING = RepairRules("light"), RepairRules("frozen")


class Replaying(NamedTuple):
    repair: FileRepair
    pipeline: Pipeline


@dataclass(frozen=True)
class Site:
    target: str
    until: int
    nodes: Block
    reference: Block
    calibrations: dict

    def start(self, reference=None, rules=LIGHT, remote=False, delay=DAY, method="default"):
        registry = Registry.serving(self.calibrations)
        repair = FileRepair(FileFeed(reference or self.reference, delay, remote, rules, method), registry)
        for node in self.nodes.nodes:
            repair.place(node)
        return Replaying(repair, Pipeline(registry, None, repair.rules, repair.refitter))

    def run(self, replaying, nodes):
        """A row for each node and hour."""
        parts = []
        for outcome in replaying.repair.run(replaying.pipeline, nodes):
            block = outcome.block
            if estimates := outcome.estimates.get(self.target):
                halted = outcome.flags.get(f"repair_halted:{self.target}", np.zeros(block.shape, bool))
                columns = {"value": estimates.value, "drifted": IS_DRIFTED[estimates.drift], "halted": halted}
                columns |= {"low": estimates.low, "high": estimates.high}
                columns["node"], columns["time"] = np.meshgrid(block.nodes, block.time, indexing="ij")
                parts.append({name: values.ravel() for name, values in columns.items()})
        table = pd.DataFrame({name: np.concatenate([part[name] for part in parts]) for name in parts[0]})
        truth = pd.Series(self.reference.fields[self.target][0], self.reference.time)
        # As in the yardstick: one failed reading would outweigh a month.
        return table.assign(error=(table.value - table.time.map(truth)).abs()).query("value < 500")

    def replay(self, nodes=None, **how):
        return self.run(self.start(**how), nodes or self.nodes)

    def frozen(self, nodes=None):
        return self.replay(nodes, rules=RepairRules("off"))

    def with_gain(self, gain, start):
        factor = np.where(self.nodes.time >= start, gain, 1)
        fields = {name: v * factor if senses(self.target, name) else v for name, v in self.nodes.fields.items()}
        return replace(self.nodes, fields=fields)


@cache
def site(name, most_nodes=3):
    spec, (nodes, reference) = json.loads((DATA / "sites" / name / "site.json").read_text()), read(f"sites/{name}")
    (target,), until, nodes = (
        spec["targets"],
        parse_time(spec["train_until"]),
        nodes.for_nodes(nodes.nodes[:most_nodes]),
    )
    calibrations = fit(nodes.between(0, until), reference.between(0, until), target)
    reference = replace(reference, fields={target: reference.fields[target]})
    return Site(target, until, coarsen(nodes, HOUR), coarsen(reference, HOUR), calibrations)


def mae(table, start, end=2**60):
    return table.error[(table.time >= start) & (table.time < end)].mean()


def parts():
    """What each part of repair adds: the MAE over the frozen calibration's."""
    rows = []
    for name in SITES:
        one = site(name, 1)
        later, end = one.reference.between(one.until, 2**60), (one.until + one.nodes.time[-1]) // 2
        frozen, light = one.frozen(), one.replay()
        runs = {
            "light": light,
            "with refits": one.replay(rules=rules_for("on", "default", "schedule", None)),
            "1 h late": one.replay(delay=HOUR),
        }
        runs["from deployment"] = one.replay(one.nodes.between(one.until, 2**60), reference=later)
        row = {"site": name} | {part: mae(run, one.until) / mae(frozen, one.until) for part, run in runs.items()}
        row["after the feed ends"] = mae(one.replay(reference=one.reference.between(0, end)), end) / mae(frozen, end)
        rows.append(row | {"halted %": 100 * light.halted.mean()})
    show(rows)


def remote():
    """Each Denver site with only the other's station: as it is, and with the gain halved on some dates."""
    rows = []
    for name, other in (("denver-globeville", "denver-njh"), ("denver-njh", "denver-globeville")):
        one = site(name)
        feed, frozen = {"reference": site(other).reference, "remote": True}, one.frozen()
        row = {"site": name, "MAE / frozen": mae(one.replay(**feed), one.until) / mae(frozen, one.until)}
        plain = one.replay(**feed, rules=rules_for("on", "moments", None, None))
        row["plain moments"] = mae(plain, one.until) / mae(frozen, one.until)
        for date in ("2018-09-18", "2018-10-01", "2018-11-01", "2018-12-01", "2019-01-01", "2019-02-01", "2019-03-01"):
            halved = one.with_gain(0.5, start := parse_time(date))
            sound, harmed, repaired = (
                mae(run, start) for run in (frozen, one.frozen(halved), one.replay(halved, **feed))
            )
            row[f"recovered {date[2:]}"] = (harmed - repaired) / (harmed - sound)
        rows.append(row)
    show(rows)


def garbage():
    """A week of garbage in the feed: the MAE over a sound feed's, in it and the next, and over the whole test."""
    rows = []
    for name in LONG_SITES:
        one, chance = site(name, 1), np.random.default_rng(0)
        start, values, sound = one.until + 3 * WEEK, one.reference.fields[one.target], one.replay()
        week, level = (one.reference.time >= start) & (one.reference.time < start + WEEK), np.nanmean(values)
        kinds = {
            "noise": chance.uniform(0, 500, values.shape),
            "mild noise": chance.uniform(0, 3 * level, values.shape),
            "shuffled": chance.permuted(values, axis=1),
            "another week": np.roll(values, 500),
            "stuck": np.full(values.shape, 2 * level),
            "missing": np.nan * values,
            "zero": 0 * values,
            "x 1000": 1000 * values,
            "x 2": 2 * values,
        }
        for kind, wrong in kinds.items():
            run = one.replay(reference=replace(one.reference, fields={one.target: np.where(week, wrong, values)}))
            near, whole = (mae(run, *span) / mae(sound, *span) for span in ((start, start + 2 * WEEK), (one.until,)))
            rows.append({"site": name, "garbage": kind, "two weeks": near, "whole test": whole})
    table = pd.DataFrame(rows).groupby("garbage", sort=False)[["two weeks", "whole test"]].agg(["median", "max"])
    print(table.round(2), end="\n\n")


def watch():
    """A gain change of 30 % either way, begun in each week, against a reference that is an hour late.

    One that is not caught is harmless if the third day's error is within 1.5 times the validated one."""
    rows = []
    for rules in (WATCHING, LIGHT):
        for name in SITES:
            one = site(name, 1)
            replaying, limit = (
                one.start(rules=rules, delay=HOUR),
                1.5 * one.calibrations[one.nodes.nodes[0]].manifest.scores["mae"],
            )
            was_drifted = one.run(replaying, one.nodes.between(0, one.until)).drifted.iloc[-1]
            for start in range(one.until, one.nodes.time[-1] - 3 * DAY, WEEK):
                if len((week := one.nodes.between(start, start + WEEK)).time) < 48:
                    continue
                changed = [one.with_gain(gain, start).between(start, start + 3 * DAY) for gain in (0.7, 1.3)]
                trials = [one.run(_copy(one, replaying), block) for block in changed if len(block.time) >= 54]
                table = one.run(replaying, week)
                declared = (table.drifted & ~table.drifted.shift(fill_value=was_drifted)).any()
                trials = [trial for trial in trials if trial.error.count() >= 54 and not was_drifted]
                caught = [trial.drifted.any() for trial in trials]
                mended = sum(not c and t.error[-24:].mean() <= limit for c, t in zip(caught, trials, strict=True))
                is_sound, was_drifted = (
                    table.error.count() >= 84 and table.error.mean() <= limit,
                    table.drifted.iloc[-1],
                )
                row = {
                    "repair": rules.mode,
                    "site": name,
                    "trials": len(trials),
                    "caught": sum(caught),
                    "harmless": mended,
                }
                rows.append(row | {"sound weeks": int(is_sound), "declared": int(is_sound and declared)})
    table = pd.DataFrame(rows)
    show(table.groupby(["repair", "site"], as_index=False).sum())
    show(table.drop(columns="site").groupby("repair", as_index=False).sum())


def _copy(one, replaying):
    """Another with the same past. Calibrations hold open graphs, which cannot be copied."""
    with mock.patch.object(Calibration, "__deepcopy__", lambda calibration, _: calibration, create=True):
        return deepcopy(replaying, {id(one.reference): one.reference})


if __name__ == "__main__":
    known = {part.__name__: part for part in (parts, remote, garbage, watch)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="*", help=", ".join(known))
    for chosen in parser.parse_args().part or known:
        print(known[chosen].__doc__, flush=True)
        known[chosen]()
