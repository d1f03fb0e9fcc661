"""Pairs become scores, on held-out time wherever there is some."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, parse_time
from models.calibration.manifest import Input
from models.evaluation import metrics
from models.evaluation.pairs import OUTPUTS, Pairs
from models.evaluation.standards import (
    EPA,
    EU,
    Agreement,
    EpaResult,
    EuResult,
    judge_agreement,
    judge_epa,
    judge_eu,
)
from models.training.data.overlap import lag_hours
from models.training.data.table import Examples

HELD_OUT, TRAINING, BOTH = "held-out", "training", "training and held-out"
MAPE_FLOOR = 1.0  # µg/m³: nearer to zero, a percentage says nothing
ADVISED_DAYS = 30
_FEWEST_HELD_OUT = 12  # a few stray hours at the ends of the training period are no test


@dataclass(frozen=True)
class Scores:
    n: int
    r: float
    mae: float
    rmse: float
    mape: float
    bias: float
    coverage: float
    epa: EpaResult | None
    eu: list[EuResult]


@dataclass(frozen=True)
class NodeResult:
    pairs: Pairs  # those that were scored
    scored_on: str
    answered: float  # percent of the periods with data
    scores: dict[str, Scores]  # by output


@dataclass(frozen=True)
class Evaluation:
    target: str
    reference_uncertainty: float
    nodes: list[NodeResult]
    agreement: dict[str, Agreement]  # by output; empty for one node
    cautions: list[str]

    @property
    def period(self) -> int:
        return self.nodes[0].pairs.period

    @property
    def agreement_period(self) -> int:
        return EPA[self.target].period if self.target in EPA else self.period

    @property
    def scored_on(self) -> str:
        kinds = {node.scored_on for node in self.nodes}
        return kinds.pop() if len(kinds) == 1 else BOTH


def evaluate(
    everyone: Sequence[Pairs], target: str, on: str | None, reference_uncertainty: float, cautions: Sequence[str] = ()
) -> Evaluation:
    """`on` is HELD_OUT, TRAINING or "all"; without it, a node that has no held-out time is scored on the rest."""
    nodes, left_out = [], []
    for pairs in everyone:
        chosen = pairs.where(_chosen(pairs, on))
        scored = chosen.where(~np.isnan(chosen["switched"]))
        if len(scored) < 2:
            left_out.append(f"{pairs.node} is not scored: {_why_not(pairs, chosen, target, on)}.")
            continue
        trained = _in_training(scored)
        kind = TRAINING if trained.all() else BOTH if trained.any() else HELD_OUT
        scores = {name: _score(scored, name, target, reference_uncertainty) for name in OUTPUTS}
        nodes.append(NodeResult(scored, kind, 100 * len(scored) / len(chosen), scores))
    if not nodes:
        raise InputError(" ".join(left_out[:3]).removesuffix("."))
    agreement = _agreement([node.pairs for node in nodes], target) if len(nodes) > 1 else {}
    return Evaluation(
        target, reference_uncertainty, nodes, agreement, [*_cautions(nodes, target), *cautions, *left_out]
    )


def _in_training(pairs: Pairs) -> Mask:
    trained = np.zeros(len(pairs), bool)
    for manifest in (calibration.manifest for calibration in pairs.calibrations):
        if manifest.trained_from and manifest.trained_until:
            start, end = parse_time(manifest.trained_from), parse_time(manifest.trained_until)
            trained |= (pairs.time + pairs.period > start) & (pairs.time < end)
    return trained


def _chosen(pairs: Pairs, on: str | None) -> Mask:
    trained = _in_training(pairs)
    held_out = ~trained
    if trained.any() and trained.argmax() < _FEWEST_HELD_OUT:
        held_out[: trained.argmax()] = False
    if on is None:
        answered = np.count_nonzero(held_out & ~np.isnan(pairs["switched"]))
        on = TRAINING if answered < min(_FEWEST_HELD_OUT, trained.sum()) else HELD_OUT
    return {TRAINING: trained, HELD_OUT: held_out}.get(on, np.ones(len(pairs), bool))


def _why_not(pairs: Pairs, chosen: Pairs, target: str, on: str | None) -> str:
    if len(pairs) < 2:
        return "it shares fewer than two complete periods with the reference; check --from, --until and --averaging"
    if not pairs.calibrations:
        return f"no calibration gives {target} from its fields; make one with `aqgate train`, and pass --models"
    return f"it has no {on} time" if len(chosen) < 2 else "its calibration gave no values in that time"


def _score(pairs: Pairs, output: str, target: str, reference_uncertainty: float) -> Scores:
    x, y = pairs["reference"], pairs[output]
    n, r = len(metrics.paired(x, y)[0]), metrics.correlation(x, y)
    if output == "raw" and not pairs.raw_is_concentration:
        return Scores(n, r, math.nan, math.nan, math.nan, math.nan, math.nan, None, [])

    def over(period: int) -> tuple[Floats, Floats]:
        means = pairs.where(~np.isnan(y)).over(period)
        return means["reference"], means[output]

    return Scores(
        n,
        r,
        metrics.mae(x, y),
        metrics.rmse(x, y),
        metrics.mape(x, y, MAPE_FLOOR),
        metrics.bias(x, y),
        metrics.coverage(x, pairs["low"], pairs["high"]) if output == "switched" else math.nan,
        judge_epa(EPA[target], *over(EPA[target].period)) if target in EPA else None,
        [judge_eu(objective, *over(objective.period), reference_uncertainty) for objective in EU.get(target, ())],
    )


def _agreement(everyone: list[Pairs], target: str) -> dict[str, Agreement]:
    targets = EPA.get(target)
    # Means of different hours of a day would differ even between perfect units.
    common = reduce(np.intersect1d, [pairs.time for pairs in everyone])
    means = [
        pairs.where(np.isin(pairs.time, common)).over(targets.period if targets else pairs.period) for pairs in everyone
    ]
    if not all(np.allclose(pairs["reference"], means[0]["reference"]) for pairs in means):
        return {}  # each has a station of its own, so they do not breathe the same air
    outputs = OUTPUTS if all(pairs.raw_is_concentration for pairs in everyone) else OUTPUTS[1:]
    return {output: judge_agreement(targets, np.array([pairs[output] for pairs in means])) for output in outputs}


def _cautions(nodes: list[NodeResult], target: str) -> Iterator[str]:
    def names(which: list[bool]) -> str:
        listed = [node.pairs.node for node, holds in zip(nodes, which, strict=True) if holds]
        return "" if not listed else f" ({'every node' if 1 < len(listed) == len(nodes) else ', '.join(listed)})"

    if who := names([node.scored_on != HELD_OUT for node in nodes]):
        yield (
            f"Scored on the TRAINING PERIOD{who}: the calibration has seen these reference values, so the "
            "scores flatter it. For a fair test, train with --until and evaluate on the time after that."
        )
    lags = [_lag(node.pairs, target) for node in nodes]
    for lag in sorted(set(lags) - {0}):
        yield (
            f"The reference's stamps seem {abs(lag)} h {'behind' if lag < 0 else 'ahead of'} the node's"
            f"{names([each == lag for each in lags])}, which spoils every score. Check --reference-timezone, "
            "--reference-stamps and --timezone."
        )
    if who := names([len(node.pairs) * node.pairs.period < 0.75 * ADVISED_DAYS * DAY for node in nodes]):
        yield f"The test is short{who}: verdicts from less than about {ADVISED_DAYS} days are only a guide."
    manifests = [[calibration.manifest for calibration in node.pairs.calibrations] for node in nodes]
    if who := names([any(m.basis == "stock" for m in served) for served in manifests]):
        yield f"A stock calibration served{who}, not one fitted at this site."
    if who := names([any(m.basis == "colocation" and not m.trained_until for m in served) for served in manifests]):
        yield f"The calibration{who} does not state its training period, so this time may not be held out."


def _lag(pairs: Pairs, target: str) -> int:
    ones, value = np.ones(len(pairs)), pairs["switched"]
    plain, x = (Input(name=target, field=target),), {target: value}
    return lag_hours(
        Examples(
            pairs.node, target, pairs.period, plain, (), pairs.time, x, pairs["reference"], ones, ones > 0, value, value
        )
    )
