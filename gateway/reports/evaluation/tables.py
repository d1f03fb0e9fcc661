"""An evaluation's figures as tables, which the terminal and the report share."""

import math
from collections.abc import Iterator, Mapping

from gateway.offline.colocation_length import ByLength
from gateway.reports.evaluation.uses import means_of
from gateway.reports.text_table import TextTable, number
from models.evaluation.agreement import SideBySide
from models.evaluation.comparing import Comparison
from models.evaluation.held_out import HELD_OUT
from models.evaluation.scoring import Evaluation, NodeResult, Scores
from models.evaluation.standards import CEN, EPA, EU, Agreement, CenResult, EpaResult, EuResult, Verdict

_MISSED = {"r2": "R²", "rmse": "error"}
_ACCURACY = ["n", "R", "MAE", "RMSE", "MAPE %", "bias", "% in 90 % interval"]

# What the rows call each output that they show.
OutputNames = Mapping[str, str]


def node_label(node: NodeResult) -> str:
    return node.name if node.scored_on == HELD_OUT else f"{node.name} ({node.scored_on})"


def accuracy(evaluation: Evaluation, outputs: OutputNames) -> TextTable:
    rows = [[*labels, *_accuracy_cells(scores)] for labels, _, scores in _each(evaluation, outputs)]
    caption = f"Accuracy of {means_of(evaluation.period)}, in µg/m³"
    return TextTable(caption, ["node", "output", *_ACCURACY], rows, label_columns=2)


def against_standards(evaluation: Evaluation, outputs: OutputNames) -> Iterator[TextTable]:
    yield _epa(evaluation, outputs)
    if evaluation.agreement:
        yield between_units(evaluation.agreement, evaluation.target, len(evaluation.nodes), outputs)
    for index, objective in enumerate(EU.get(evaluation.target, ())):
        caption = (
            f"EU {objective.directive}, indicative measurements: relative expanded uncertainty (REU) of "
            f"{means_of(objective.period)} ≤ {objective.limit:g} % at {objective.level:g} µg/m³"
        )
        header = ["node", "output", "n", "slope", "intercept", "REU %", "within limit, µg/m³", "verdict"]
        rows = [
            [*labels, *_eu_cells(scores.eu[index])] for labels, _, scores in _each(evaluation, outputs) if scores.eu
        ]
        yield TextTable(caption, header, rows, label_columns=2)
    if classes := CEN.get(evaluation.target):
        limits = ", ".join(f"{limit:g}" for limit in classes.limits)
        caption = (
            f"CEN/TS 17660, classes 1, 2 and 3: expanded uncertainty of {means_of(classes.period)} "
            f"≤ {limits} µg/m³ at {classes.level:g}"
        )
        rows = [[*labels, *_cen_cells(scores.cen)] for labels, _, scores in _each(evaluation, outputs) if scores.cen]
        yield TextTable(caption, ["node", "output", "n", "slope", "uncertainty", "verdict"], rows, label_columns=2)


def between_units(agreement: Mapping[str, Agreement], target: str, units: int, outputs: OutputNames) -> TextTable:
    targets = EPA[target]
    caption = (
        f"Agreement between the {units} units' {means_of(targets.period)}, in {targets.unit}: "
        f"US EPA target SD ≤ {targets.sd:g} or CV ≤ {targets.cv:g} %"
    )
    rows = [
        [outputs[output], f"{found.n:,}", number(found.sd, 2), number(found.cv), _verdict(found.verdict)]
        for output, found in agreement.items()
        if output in outputs
    ]
    return TextTable(caption, ["output", "n", "SD", "CV %", "verdict"], rows)


def likeness(found: SideBySide) -> TextTable:
    rows = [
        [
            node,
            f"{each.n:,}",
            number(each.r, 3),
            number(each.slope, 2),
            number(each.bias, 2, "+"),
            number(each.mae, 2),
            "odd one out" if each.is_odd else "",
        ]
        for node, each in found.likeness.items()
    ]
    caption = f"Each node's {means_of(found.nodes[0].period)} against the median of all, in µg/m³"
    return TextTable(caption, ["node", "n", "R", "slope", "bias", "mean difference", "verdict"], rows)


def compared(comparison: Comparison) -> TextTable:
    rows = []
    for node, by_name in comparison.items():
        least = min(scores.mae for scores in by_name.values())
        for name, scores in by_name.items():
            rows.append([node, name, *_accuracy_cells(scores), "least error" if scores.mae == least else ""])
    caption = "The calibrations compared on the means that all of them share, in µg/m³"
    return TextTable(caption, ["node", "calibrations", *_ACCURACY, "verdict"], rows, label_columns=2)


def by_length(found: ByLength) -> TextTable:
    header = ["node", *(f"{days} d" if days else "none" for days in found.days)]
    rows = [
        [node, *(number(by_days.get(days, math.nan), 2) for days in found.days)] for node, by_days in found.mae.items()
    ]
    return TextTable(
        "MAE in µg/m³ after a co-location of so many days, all tested on the same later time", header, rows
    )


def _each(evaluation: Evaluation, outputs: OutputNames) -> Iterator[tuple[list[str], str, Scores]]:
    for node in evaluation.nodes:
        for output, name in outputs.items():
            yield [node_label(node), name], output, node.scores[output]


def _verdict(verdict: Verdict, *remarks: str) -> str:
    if not verdict:
        return "too few"
    return f"{verdict} ({', '.join(remarks)})" if remarks else verdict


def _accuracy_cells(scores: Scores) -> list[str]:
    return [
        f"{scores.n:,}",
        number(scores.r, 3),
        number(scores.mae, 2),
        number(scores.rmse, 2),
        number(scores.mape),
        number(scores.bias, 2, "+"),
        number(scores.coverage),
    ]


def _epa(evaluation: Evaluation, outputs: OutputNames) -> TextTable:
    targets = EPA[evaluation.target]
    error = f"RMSE ≤ {targets.rmse:g}"
    if targets.nrmse:
        error += f" or NRMSE ≤ {targets.nrmse:g} %"
    caption = (
        f"US EPA targets for {means_of(targets.period)}, in {targets.unit}: slope 1 ± {targets.slope:g}, "
        f"intercept ± {targets.intercept:g}, R² ≥ {targets.r2:g}, {error}"
    )
    rows = [
        [*labels, *_epa_cells(scores.epa, evaluation.agreement.get(output))]
        for labels, output, scores in _each(evaluation, outputs)
        if scores.epa
    ]
    header = ["node", "output", "n", "slope", "intercept", "R²", "RMSE", "NRMSE %", "verdict"]
    return TextTable(caption, header, rows, label_columns=2)


def _epa_cells(result: EpaResult, agreement: Agreement | None) -> list[str]:
    missed = [_MISSED.get(name, name) for name in result.missed]
    if agreement and agreement.verdict == "FAIL":
        missed.append("between units")
    verdict = _verdict("FAIL", *missed) if missed else _verdict(result.verdict)
    if agreement and not agreement.verdict and verdict == "PASS":
        verdict = "PASS (alone)"
    figures = [number(value, 2) for value in (result.slope, result.intercept, result.r2, result.rmse)]
    return [f"{result.n:,}", *figures, number(result.nrmse), verdict]


def _eu_cells(result: EuResult) -> list[str]:
    if math.isnan(result.reu):
        within = "-"
    elif math.isnan(result.crossing):
        within = "nowhere"
    elif math.isinf(result.within_until):
        within = f"from {result.crossing:.1f}"
    else:
        within = f"from {result.crossing:.1f} to {result.within_until:.1f}"
    remarks = ["extrapolated"] if result.extrapolated else []
    figures = [number(result.fit.slope, 2), number(result.fit.intercept, 2), number(result.reu)]
    return [f"{result.n:,}", *figures, within, _verdict(result.verdict, *remarks)]


def _cen_cells(result: CenResult) -> list[str]:
    remarks = [f"class {result.sensor_class}" if result.sensor_class else "no class"]
    if result.extrapolated:
        remarks.append("extrapolated")
    return [f"{result.n:,}", number(result.slope, 2), number(result.uncertainty), _verdict(result.verdict, *remarks)]
