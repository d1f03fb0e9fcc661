"""An evaluation as tables of text, which the terminal and the report share, and as JSON."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from firmware_bridge.times import DAY, HOUR, duration_text, format_time
from gateway.reports.page import TextTable
from models.evaluation.scoring import HELD_OUT, Evaluation, NodeResult, Scores
from models.evaluation.standards import EPA, EU, LABELS, EuResult

_MISSED = {"r2": "R²", "rmse": "error"}


def means_of(period: int) -> str:
    return {HOUR: "hourly", DAY: "daily"}.get(period, duration_text(period)) + " means"


def number(value: float, decimals: int = 1, sign: str = "") -> str:
    return f"{value:{sign}z.{decimals}f}" if math.isfinite(value) else "-"


def moment(time: int) -> str:
    return format_time(time)[:16].replace("T", " ")


def scope(evaluation: Evaluation) -> str:
    start = min(int(node.pairs.time[0]) for node in evaluation.nodes)
    end = max(int(node.pairs.time[-1]) for node in evaluation.nodes) + evaluation.period
    return f"{evaluation.scored_on} time, {moment(start)} to {moment(end)} UTC"


def accuracy(evaluation: Evaluation, outputs: Sequence[str]) -> TextTable:
    rows = [
        [
            *label,
            f"{scores.n:,}",
            number(scores.r, 3),
            *(number(value, 2) for value in (scores.mae, scores.rmse)),
            number(scores.mape),
            number(scores.bias, 2, "+"),
            number(scores.coverage),
        ]
        for label, scores in _each(evaluation, outputs)
    ]
    header = ["node", "output", "n", "R", "MAE", "RMSE", "MAPE %", "bias", "% in 90 % interval"]
    return TextTable(f"Accuracy of {means_of(evaluation.period)}, in µg/m³", header, rows, labels=2)


def against_standards(evaluation: Evaluation, outputs: Sequence[str]) -> Iterator[TextTable]:
    if targets := EPA.get(evaluation.target):
        rows = [
            [
                *label,
                f"{epa.n:,}",
                *(number(value, 2) for value in (epa.slope, epa.intercept, epa.r2, epa.rmse)),
                number(epa.nrmse),
                verdict(epa.verdict, ", ".join(_MISSED.get(name, name) for name in epa.missed)),
            ]
            for label, scores in _each(evaluation, outputs)
            if (epa := scores.epa)
        ]
        error = f"RMSE ≤ {targets.rmse:g}" + (f" or NRMSE ≤ {targets.nrmse:g} %" if targets.nrmse else "")
        caption = (
            f"US EPA targets for {means_of(targets.period)}, in {targets.unit}: slope 1 ± {targets.slope:g}, "
            f"intercept ± {targets.intercept:g}, R² ≥ {targets.r2:g}, {error}"
        )
        yield TextTable(
            caption, ["node", "output", "n", "slope", "intercept", "R²", "RMSE", "NRMSE %", "verdict"], rows, 2
        )
    for index, objective in enumerate(EU.get(evaluation.target, ())):
        rows = [[*label, *_eu_cells(scores.eu[index])] for label, scores in _each(evaluation, outputs) if scores.eu]
        caption = (
            f"EU {objective.directive}, indicative measurements: relative expanded uncertainty (REU) of "
            f"{means_of(objective.period)} ≤ {objective.limit:g} % at {objective.level:g} µg/m³"
        )
        header = ["node", "output", "n", "slope", "intercept", "REU %", "within limit, µg/m³", "verdict"]
        yield TextTable(caption, header, rows, 2)


def agreement(evaluation: Evaluation) -> Iterator[TextTable]:
    if evaluation.agreement:
        targets = EPA.get(evaluation.target)
        caption = f"Agreement between the {len(evaluation.nodes)} units' {means_of(evaluation.agreement_period)}"
        caption += f", in {targets.unit}: US EPA target SD ≤ {targets.sd:g} or CV ≤ {targets.cv:g} %" if targets else ""
        rows = [
            [output, f"{found.n:,}", number(found.sd, 2), number(found.cv), verdict(found.verdict) if targets else "-"]
            for output, found in evaluation.agreement.items()
        ]
        yield TextTable(caption, ["output", "n", "SD", "CV %", "verdict"], rows)


def verdict(word: str | None, remark: str = "") -> str:
    return f"{word} ({remark})" if word and remark else word or "too few"


def node_label(node: NodeResult) -> str:
    return node.pairs.node + ("" if node.scored_on == HELD_OUT else f" ({node.scored_on})")


def as_text(evaluation: Evaluation) -> str:
    outputs = list(evaluation.nodes[0].scores)
    grids = [accuracy(evaluation, outputs), *against_standards(evaluation, outputs), *agreement(evaluation)]
    top = [f"{LABELS[evaluation.target]} on {scope(evaluation)}", *evaluation.cautions]
    return "\n\n".join(["\n".join(top), *(grid.as_text() for grid in grids)])


def as_json(evaluation: Evaluation) -> Any:
    return _plain(
        {
            "target": evaluation.target,
            "scored_on": evaluation.scored_on,
            "averaging_s": evaluation.period // 1000,
            "reference_uncertainty": evaluation.reference_uncertainty,
            "cautions": evaluation.cautions,
            "epa_targets": asdict(EPA[evaluation.target]) if evaluation.target in EPA else None,
            "nodes": {node.pairs.node: _node_json(node) for node in evaluation.nodes},
            "agreement": {output: asdict(found) for output, found in evaluation.agreement.items()},
        }
    )


def _node_json(node: NodeResult) -> dict[str, Any]:
    pairs = node.pairs
    return {
        "scored_on": node.scored_on,
        "from": format_time(int(pairs.time[0])),
        "until": format_time(int(pairs.time[-1]) + pairs.period),
        "answered": node.answered,
        "raw_field": pairs.raw_field,
        "calibrations": [
            {
                "id": calibration.id,
                **calibration.manifest.model_dump(include={"basis", "trained_from", "trained_until"}),
            }
            for calibration in pairs.calibrations
        ],
        "outputs": {output: asdict(scores) for output, scores in node.scores.items()},
    }


def _plain(value: Any) -> Any:
    """JSON has no NaN, and our other JSON counts time in seconds."""
    if isinstance(value, dict):
        return dict(("averaging_s", v // 1000) if k == "period" else (k, _plain(v)) for k, v in value.items())
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value


def _each(evaluation: Evaluation, outputs: Sequence[str]) -> Iterator[tuple[list[str], Scores]]:
    return (([node_label(node), output], node.scores[output]) for node in evaluation.nodes for output in outputs)


def _eu_cells(result: EuResult) -> list[str]:
    within = (
        "-" if math.isnan(result.reu) else "nowhere" if math.isnan(result.crossing) else f"from {result.crossing:.1f}"
    )
    return [
        f"{result.n:,}",
        number(result.fit.slope, 2),
        number(result.fit.intercept, 2),
        number(result.reu),
        within + (f" to {result.within_until:.1f}" if math.isfinite(result.within_until) else ""),
        verdict(result.verdict, "extrapolated" if result.extrapolated else ""),
    ]
