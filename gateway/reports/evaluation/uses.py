"""What each node's data may be used for, and why not for more. The terminal, the JSON and the report all say this."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from firmware_bridge.times import DAY, HOUR, Duration, duration_text
from gateway.reports.text_table import number
from gateway.wording import counted, flag_words, length_words, sentence
from models.evaluation.held_out import HELD_OUT
from models.evaluation.pairs import Fault, Pairs
from models.evaluation.scoring import Evaluation, NodeResult
from models.evaluation.standards import CEN, CEN_SLOPES, EPA, FEWEST_MEANS, CenResult, EpaResult, EuResult, Verdict

LEAST_COVERAGE = 80  # percent; an interval that holds less often misleads
CEN_USES = {1: "indicative measurements", 2: "objective estimation", 3: "research and education"}


@dataclass(frozen=True)
class Use:
    """The names of the fields are keys of the JSON."""

    purpose: str
    standard: str
    verdict: Verdict
    why_not: str = ""


class NodeUses(NamedTuple):
    node: NodeResult
    uses: list[Use]
    doubts: list[str]  # what else weakens the verdicts

    @property
    def headline(self) -> str:
        standards_of: dict[str, list[str]] = {}
        for use in self.uses:
            if use.verdict == "PASS":
                standards_of.setdefault(use.purpose, []).append(use.standard)
        if standards_of:
            purposes = [f"{purpose} ({', '.join(standards)})" for purpose, standards in standards_of.items()]
            return f"Fit for {'; '.join(purposes)}."
        if any(use.verdict for use in self.uses):
            return "Fit for none of the uses that the standards name."
        return "Too few means to say what it is fit for."

    @property
    def reasons(self) -> list[str]:
        """One line for each use that is refused, then the faults and the doubts."""
        whys: dict[str, list[str]] = {}
        for use in self.uses:
            if use.verdict == "FAIL" and use.purpose in self.purposes:
                whys[f"Short of {use.standard}"] = [use.why_not]
            elif use.verdict != "PASS":
                opening = f"{'Not' if use.verdict else 'Not judged'} for {use.purpose}"
                whys.setdefault(opening, []).append(f"{use.why_not} ({use.standard})")
        lines = [f"{opening}: {'; '.join(each)}." for opening, each in whys.items()]
        if not any(use.verdict for use in self.uses):
            lines = [sentence(self.uses[0].why_not)]
        return [*lines, *faults_text(self.node.faults, self.node.pairs), *self.doubts]

    @property
    def purposes(self) -> list[str]:
        return list(dict.fromkeys(use.purpose for use in self.uses if use.verdict == "PASS"))

    @property
    def share_passed(self) -> float:
        return sum(use.verdict == "PASS" for use in self.uses) / len(self.uses)


def worst_first(evaluation: Evaluation) -> list[NodeUses]:
    found = [NodeUses(node, list(_uses(evaluation, node)), list(_doubts(node))) for node in evaluation.nodes]
    return sorted(found, key=lambda each: (each.share_passed, not each.node.faults, -each.node.scores["switched"].mae))


def means_of(period: Duration) -> str:
    return {HOUR: "hourly", DAY: "daily"}.get(period, duration_text(period)) + " means"


def distinct_faults(faults: list[Fault]) -> dict[str, Fault]:
    """By their words, since one sensor's fault raises a flag on each of its fields."""
    distinct: dict[str, Fault] = {}
    for fault in faults:
        distinct.setdefault(flag_words(fault.flag).removesuffix("."), fault)
    return distinct


def faults_text(faults: list[Fault], pairs: Pairs) -> list[str]:
    """One line, or none."""
    each = [
        f"{words} (for {length_words(fault.means * pairs.period)})." for words, fault in distinct_faults(faults).items()
    ]
    return [f"Faults found: {' '.join(each)}"] if each else []


def _uses(evaluation: Evaluation, node: NodeResult) -> Iterator[Use]:
    served = node.scores["switched"]
    for result in served.eu:
        yield _eu_use(result)
    if served.cen:
        yield from _cen_uses(evaluation.target, served.cen)
    if served.epa:
        yield _epa_use(evaluation, served.epa)


def _too_few(count: int, period: Duration) -> str:
    return f"a verdict needs {FEWEST_MEANS} {means_of(period)}, and it has {count}"


def _eu_use(result: EuResult) -> Use:
    objective = result.objective
    why_not = ""
    if not result.verdict:
        why_not = _too_few(result.n, objective.period)
    elif result.verdict == "FAIL":
        why_not = (
            f"its uncertainty at {objective.level:g} µg/m³ is {number(result.reu, 0)} %, "
            f"and {objective.limit:g} % is allowed"
        )
    return Use("indicative measurements", f"EU {objective.directive}", result.verdict, why_not)


def _cen_uses(target: str, result: CenResult) -> Iterator[Use]:
    """The class that it meets, and the next better one."""
    classes = CEN[target]
    if not result.verdict:
        yield Use("a sensor class", "CEN/TS 17660", None, _too_few(result.n, classes.period))
        return
    if result.sensor_class:
        yield Use(CEN_USES[result.sensor_class], f"CEN/TS 17660 class {result.sensor_class}", "PASS")
    missed = result.sensor_class - 1 if result.sensor_class else len(CEN_USES)
    if not missed:
        return
    limit = classes.limits[missed - 1]
    least, most = CEN_SLOPES[missed - 1]
    why_not = f"its slope is {number(result.slope, 2)}, outside {least:g} to {most:g}"
    if result.uncertainty > limit:
        why_not = f"its uncertainty at {classes.level:g} µg/m³ is {result.uncertainty:.0f}, and {limit:g} is allowed"
    yield Use(CEN_USES[missed], f"CEN/TS 17660 class {missed}", "FAIL", why_not)


def _epa_use(evaluation: Evaluation, result: EpaResult) -> Use:
    """The target between units is one of the EPA's, so where that fails no unit passes."""
    targets = EPA[evaluation.target]
    unit = targets.unit
    explanations = {
        "slope": f"its slope is {number(result.slope, 2)}, outside 1 ± {targets.slope:g}",
        "intercept": f"its offset is {result.intercept:.3g} {unit}, outside ± {targets.intercept:g}",
        "r2": f"it follows the reference too loosely (R² {number(result.r2, 2)}, under {targets.r2:g})",
        "rmse": f"its error is {result.rmse:.3g} {unit} (RMSE), and {targets.rmse:g} is allowed",
    }
    reasons = [explanations[name] for name in result.missed]
    agreement = evaluation.agreement.get("switched")
    if agreement and agreement.verdict == "FAIL":
        culprits = f", chiefly {' and '.join(evaluation.odd_ones)}," if evaluation.odd_ones else ""
        reasons.append(
            f"the {counted(len(evaluation.nodes), 'unit')} disagree{culprits} "
            f"by an SD of {agreement.sd:.3g} {unit} or {agreement.cv:.0f} %, "
            f"and {targets.sd:g} or {targets.cv:g} % is allowed"
        )
    if reasons:
        return Use("informational monitoring", "US EPA targets", "FAIL", "; ".join(reasons))
    if agreement and not agreement.verdict:
        why_not = f"the units share {agreement.n} {means_of(targets.period)}, too few to judge their agreement"
        return Use("informational monitoring", "US EPA targets", None, why_not)
    why_not = "" if result.verdict else _too_few(result.n, targets.period)
    return Use("informational monitoring", "US EPA targets", result.verdict, why_not)


def _doubts(node: NodeResult) -> Iterator[str]:
    served = node.scores["switched"]
    if node.scored_on != HELD_OUT:
        yield "It was scored on time that its calibration was fitted on, which flatters it."
    if node.lag_hours:
        yield f"Its clock and the reference's seem {abs(node.lag_hours)} h apart, which spoils every score."
    if served.coverage < LEAST_COVERAGE:
        yield f"Its 90 % interval held only {served.coverage:.0f} % of the reference's means."
    levels = {result.objective.level for result in served.eu if result.extrapolated and result.verdict}
    if levels:
        yield f"The air never reached {min(levels):g} µg/m³, so European verdicts from there up are extrapolated."
