"""An evaluation as a report for someone who was not there: verdicts first, then the evidence, then the method."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.times import DAY
from gateway.reports import figures, page
from gateway.reports.page import Html, TextTable
from gateway.reports.scores import (
    accuracy,
    against_standards,
    agreement,
    means_of,
    moment,
    node_label,
    number,
    scope,
    verdict,
)
from models.calibration.folder import Calibration
from models.evaluation.pairs import OUTPUTS
from models.evaluation.scoring import HELD_OUT, MAPE_FLOOR, Evaluation, NodeResult
from models.evaluation.standards import EPA, EU, FEWEST_MEANS, LABELS


def report(
    evaluation: Evaluation, sources: Mapping[str, str], progress: Callable[[str, float], None], about: str = ""
) -> str:
    """`sources` says where the data came from and what made the report."""
    label = LABELS[evaluation.target]
    parts = [
        *map(page.paragraph, filter(None, about.splitlines())),
        *map(page.caution, evaluation.cautions),
        page.heading("Summary"),
        page.paragraph(
            f"Each node's {label} is compared with a reference instrument beside it. Raw is the sensor's own value. "
            "The white box is a formula and the black box a learnt model; switched is the value that the gateway "
            "publishes, from the black box in air that it knows and from the white box otherwise."
        ),
        page.table(_overview(evaluation)),
        page.heading("Scores"),
        page.table(accuracy(evaluation, OUTPUTS)),
        *map(page.table, [*against_standards(evaluation, ("raw", "switched")), *agreement(evaluation)]),
    ]
    with page.plot_style():
        for index, node in enumerate(evaluation.nodes):
            progress("drawing", index / len(evaluation.nodes))
            parts += _node_section(node, label)
    parts += [page.heading("Method"), page.facts(_method(evaluation)), page.heading("Sources"), page.facts(sources)]
    return page.page(f"{label} sensor performance report", f"Scored on {scope(evaluation)}", parts)


def _overview(evaluation: Evaluation) -> TextTable:
    standards = ["US EPA targets"] * (evaluation.target in EPA) + [
        f"EU {o.directive}" for o in EU.get(evaluation.target, ())
    ]
    rows = []
    for node in evaluation.nodes:
        served = node.scores["switched"]
        verdicts = [verdict(served.epa.verdict)] if served.epa else []
        verdicts += [verdict(result.verdict, "extrapolated" * result.extrapolated) for result in served.eu]
        errors = (number(scores.mae, 2) for scores in (node.scores["raw"], served))
        days = number(len(node.pairs) * node.pairs.period / DAY)
        rows.append([node_label(node), days, *errors, number(served.r, 3), number(served.coverage), *verdicts])
    header = ["node", "days", "raw MAE", "MAE", "R", "% in 90 % interval", *standards]
    return TextTable(f"The switched output, from {means_of(evaluation.period)} in µg/m³", header, rows)


def _node_section(node: NodeResult, label: str) -> Iterator[Html]:
    pairs, means = node.pairs, means_of(node.pairs.period)
    yield page.heading(
        f"Node “{node.pairs.node}”" + ("" if node.scored_on == HELD_OUT else f", on {node.scored_on} time")
    )
    conditions = {"Reference": ("reference", "µg/m³"), "Temperature": ("temp_c", "°C"), "Humidity": ("rh_pct", "%")}
    yield page.facts(
        {
            "Scored on": f"{len(pairs):,} {means} of {node.scored_on} time, {moment(int(pairs.time[0]))} to "
            f"{moment(int(pairs.time[-1]) + pairs.period)} UTC",
            "Answered": f"{node.answered:.1f} % of the periods with data; the white box served "
            f"{100 * np.nanmean(pairs['by_white']):.1f} % of the time",
            "Raw field": (pairs.raw_field or "none")
            + (
                ", in µg/m³"
                if pairs.raw_field.startswith("pm")
                else ", taken as µg/m³"
                if pairs.raw_is_concentration
                else ", a signal: only its correlation is scored"
            ),
            **{name: _range(pairs[field], unit) for name, (field, unit) in conditions.items() if _has(pairs[field])},
        }
    )
    yield page.figure(
        figures.over_time(node, label), f"{label} and residuals over time, as {means}. Gaps are not bridged."
    )
    yield page.figure(
        figures.diagnostics(node),
        "Scatter, uncertainty, Taylor diagram and residuals against humidity. The scatter's lines are least squares. "
        "The REU is judged at the dotted level. In the Taylor diagram, nearer the star is better, and dotted arcs join "
        "points of equal centred RMSE.",
    )
    for calibration in pairs.calibrations:
        yield from _calibration(calibration)


def _has(values: Floats) -> bool:
    return not np.isnan(values).all()


def _range(values: Floats, unit: str) -> str:
    return f"mean {np.nanmean(values):.1f}, from {np.nanmin(values):.1f} to {np.nanmax(values):.1f} {unit}"


def _calibration(calibration: Calibration) -> Iterator[Html]:
    manifest = calibration.manifest
    facts = {
        "Calibration": f"{calibration.id} ({manifest.basis})",
        "White and black box": f"{manifest.white.kind}; {manifest.black.kind if calibration.has_black_box else 'none'}",
        "Inputs": ", ".join(dict.fromkeys(spec.field for spec in manifest.inputs)),
        "Trained": manifest.trained_from and f"{manifest.trained_from} to {manifest.trained_until}",
        "Note": manifest.note,
    }
    yield page.facts({name: text for name, text in facts.items() if text})
    if isinstance(coefficients := manifest.white.details.get("coefficients"), dict):
        rows = [
            [name.replace("*", " × "), f"{v:.5g}"] for name, v in coefficients.items() if isinstance(v, int | float)
        ]
        predicts = manifest.white.details.get("predicts", f"{manifest.target} in µg/m³")
        yield page.table(TextTable(f"The white box's coefficients, for {predicts}", ["term", "coefficient"], rows))


def _method(evaluation: Evaluation) -> dict[str, str]:
    return {
        "Values": "The nodes' data went through the same code as on the gateway, in order of time. No outlier or "
        "flagged value was removed from what it gave, and the reference did not adjust it after training.",
        "Means": f"A mean needs {100 * COMPLETE_SHARE:.0f} % of its period, from both node and reference. Daily means "
        "are of paired hours, by UTC days. Held-out time is all time outside the calibration's training period.",
        "Scores": "R is Pearson's correlation. Bias is node minus reference. MAPE leaves out reference values of "
        f"{MAPE_FLOOR:g} µg/m³ or less. The interval is meant to hold 90 % of the reference's hourly means.",
        "US EPA targets": "Slope and intercept are ordinary least squares of the node on the reference. NRMSE is RMSE "
        "over the reference's mean. SD and CV are taken over the periods that all units share. Gases convert to ppb at "
        "20 °C and 1013 hPa.",
        "EU uncertainty": "As in the Guide to the Demonstration of Equivalence, by orthogonal regression with slope b, "
        "intercept a and residual sum of squares RSS: REU(L) = 2 √(max(RSS / (n − 2) − u², 0) + (a + (b − 1) L)²) / L. "
        f"The reference's own uncertainty u is taken as {evaluation.reference_uncertainty:g} µg/m³. Extrapolated means "
        "that the reference never reached the level L at which the verdict is given.",
        "Verdicts": f"A verdict needs {FEWEST_MEANS} means. It describes this site and period only, and is neither a "
        "certification nor a demonstration of equivalence.",
    }
