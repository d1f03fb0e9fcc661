"""Pairs become scores, on held-out time wherever there is some."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.times import DAY, Duration
from models.calibration.manifest import Manifest
from models.evaluation import held_out, metrics
from models.evaluation.agreement import between_units, share_a_reference, side_by_side
from models.evaluation.held_out import BOTH, HELD_OUT
from models.evaluation.pairs import OUTPUTS, Fault, Pairs
from models.evaluation.standards import (
    CEN,
    EPA,
    EU,
    Agreement,
    CenResult,
    EpaResult,
    EuResult,
    judge_cen,
    judge_epa,
    judge_eu,
)
from models.training.data.overlap import lag_hours

MAPE_FLOOR = 1.0  # µg/m³: nearer to zero, a percentage says nothing
ADVISED_DAYS = 30
OWN_OUTPUT_MAE = 0.03  # µg/m³: what rounding to a tenth leaves; no two instruments agree so well


@dataclass(frozen=True)
class Scores:
    """The names of the fields are keys of the JSON. A signal that is no concentration has only the first two."""

    n: int
    r: float
    mae: float = math.nan
    rmse: float = math.nan
    mape: float = math.nan
    bias: float = math.nan
    coverage: float = math.nan
    epa: EpaResult | None = None
    eu: list[EuResult] = field(default_factory=list)
    cen: CenResult | None = None


@dataclass(frozen=True)
class NodeResult:
    pairs: Pairs  # those that were scored
    scored_on: str
    answered: float  # percent of the periods with data
    faults: list[Fault]  # in the periods with data
    lag_hours: int  # how far the reference's stamps seem ahead
    scores: dict[str, Scores]  # by output

    @property
    def name(self) -> str:
        return self.pairs.node

    @property
    def is_short(self) -> bool:
        return len(self.pairs) * self.pairs.period < COMPLETE_SHARE * ADVISED_DAYS * DAY


@dataclass(frozen=True)
class Evaluation:
    target: str
    reference_uncertainty: float
    nodes: list[NodeResult]
    unscored: dict[str, str]  # by node: why not
    agreement: dict[str, Agreement]  # by output; empty unless several nodes share a reference
    odd_ones: list[str]  # of those nodes
    cautions: list[str]

    @property
    def period(self) -> Duration:
        return self.nodes[0].pairs.period

    @property
    def scored_on(self) -> str:
        kinds = {node.scored_on for node in self.nodes}
        return kinds.pop() if len(kinds) == 1 else BOTH


def evaluate(
    everyone: Sequence[Pairs], target: str, on: str | None, reference_uncertainty: float, cautions: Sequence[str] = ()
) -> Evaluation:
    """`on` is as `held_out.chosen` takes it."""
    nodes = []
    unscored = {}
    for pairs in everyone:
        chosen = held_out.chosen(pairs, on)
        scored = chosen.having("switched")
        if len(scored) < 2:
            unscored[pairs.node] = _why_not(pairs, chosen, target, on)
            continue
        _check_not_its_own_output(scored)
        nodes.append(
            NodeResult(
                pairs=scored,
                scored_on=held_out.kind_of_time(scored),
                answered=100 * len(scored) / len(chosen),
                faults=chosen.faults,
                lag_hours=lag_hours(scored.time, scored.period, scored["reference"], [scored["switched"]]),
                scores={output: score(scored, output, target, reference_uncertainty) for output in OUTPUTS},
            )
        )
    left_out = [f"{node} is not scored: {why}." for node, why in unscored.items()]
    if not nodes:
        raise InputError(" ".join(left_out[:3]).removesuffix("."))

    agreement = {}
    odd_ones = []
    units = [node.pairs for node in nodes]
    if len(units) > 1 and share_a_reference(units):
        agreement = between_units(units, target)
        with suppress(InputError):  # they were never there together
            odd_ones = side_by_side(units, target).odd_ones
    all_cautions = [*_cautions(nodes), *cautions, *left_out]
    return Evaluation(target, reference_uncertainty, nodes, unscored, agreement, odd_ones, all_cautions)


def score(pairs: Pairs, output: str, target: str, reference_uncertainty: float) -> Scores:
    pairs = pairs.having(output)
    reference = pairs["reference"]
    values = pairs[output]
    scores = Scores(len(pairs), metrics.correlation(reference, values))
    if output == "raw" and not pairs.raw_is_concentration:
        return scores

    def over(period: Duration) -> tuple[Floats, Floats]:
        means = pairs.over(period)
        return means["reference"], means[output]

    classes = CEN.get(target)
    return replace(
        scores,
        mae=metrics.mae(reference, values),
        rmse=metrics.rmse(reference, values),
        mape=metrics.mape(reference, values, MAPE_FLOOR),
        bias=metrics.bias(reference, values),
        coverage=metrics.coverage(reference, pairs["low"], pairs["high"]) if output == "switched" else math.nan,
        epa=judge_epa(EPA[target], *over(EPA[target].period)),
        eu=[judge_eu(objective, *over(objective.period), reference_uncertainty) for objective in EU.get(target, ())],
        cen=judge_cen(classes, *over(classes.period), reference_uncertainty) if classes else None,
    )


def _check_not_its_own_output(pairs: Pairs) -> None:
    if len(pairs) >= held_out.FEWEST_HELD_OUT and metrics.mae(pairs["reference"], pairs["switched"]) < OWN_OUTPUT_MAE:
        raise InputError(
            f"the reference equals the corrected values of {pairs.node}, so it is aqgate's own output and no "
            "reference; to compare nodes with one another, leave out --reference"
        )


def _why_not(pairs: Pairs, chosen: Pairs, target: str, on: str | None) -> str:
    if len(pairs) < 2:
        return "it shares fewer than two complete periods with the reference; check --from, --until and --averaging"
    if not pairs.calibrations:
        return f"no calibration gives {target} from its fields; make one with `aqgate train`, and pass --models"
    if len(chosen) < 2:
        return f"it has no {on or HELD_OUT} time"
    return "its calibration gave no values in that time"


def _cautions(nodes: list[NodeResult]) -> Iterator[str]:
    def who(holds: Callable[[NodeResult], bool]) -> str:
        names = [node.name for node in nodes if holds(node)]
        return "every node" if 1 < len(names) == len(nodes) else ", ".join(names)

    def served_by(holds: Callable[[Manifest], bool]) -> str:
        return who(lambda node: any(holds(calibration.manifest) for calibration in node.pairs.calibrations))

    if names := who(lambda node: node.scored_on != HELD_OUT):
        yield (
            f"Scored on the TRAINING PERIOD ({names}): the calibration has seen these reference values, so the "
            "scores flatter it. For a fair test, train with --until and evaluate on the time after that."
        )
    for lag in sorted({node.lag_hours for node in nodes} - {0}):
        names = ", ".join(node.name for node in nodes if node.lag_hours == lag)
        yield (
            f"The reference's stamps seem {abs(lag)} h {'behind' if lag < 0 else 'ahead of'} the node's ({names}), "
            "which spoils every score. Check --reference-timezone, --reference-stamps and --timezone."
        )
    if names := who(lambda node: node.is_short):
        yield f"The test is short ({names}): verdicts from less than about {ADVISED_DAYS} days are only a guide."
    if names := served_by(lambda manifest: manifest.basis == "stock"):
        yield f"A stock calibration served ({names}), not one fitted at this site."
    if names := served_by(lambda manifest: manifest.basis == "colocation" and not manifest.trained_period):
        yield f"The calibration ({names}) does not state its training period, so this time may not be held out."
