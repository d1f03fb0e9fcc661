"""An evaluation for someone who must defend the data: what each node is fit for, then the evidence, then the method."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.progress import counting
from gateway.offline.colocation_length import ByLength
from gateway.offline.evaluating import AgainstReference, WithoutReference
from gateway.reports import page
from gateway.reports.evaluation import figures, tables
from gateway.reports.evaluation.findings import NO_ACCURACY, SECOND_HAND, likeness_findings, node_findings, scope
from gateway.reports.evaluation.plotting import NAMES, plot_style
from gateway.reports.evaluation.uses import NodeUses, distinct_faults, means_of, worst_first
from gateway.reports.page import Html, date_text, time_text
from gateway.reports.text_table import TextTable, number
from gateway.terminal import show_progress
from gateway.wording import BASES, LABELS, sentence
from models.calibration.folder import Calibration
from models.evaluation.agreement import ODD_FACTOR, ODD_SHARE
from models.evaluation.pairs import Fault, Pairs
from models.evaluation.scoring import MAPE_FLOOR, Evaluation
from models.evaluation.standards import FEWEST_MEANS

MOST_FINDINGS_A_SCREEN = 3
PLAIN_OUTPUTS = {name: NAMES[name] for name in ("raw", "switched")}
BOXES = {name: NAMES[name] for name in ("white", "black")}
CONDITIONS = {"Reference": ("reference", "µg/m³"), "Temperature": ("temp_c", "°C"), "Humidity": ("rh_pct", "%")}


def report(result: AgainstReference | WithoutReference, sources: Mapping[str, str], about: str) -> str:
    """`sources` says where the data came from and what made the report."""
    parts = [page.paragraph(line) for line in about.splitlines() if line]
    with plot_style():
        if isinstance(result, WithoutReference):
            title = f"Do the {LABELS[result.target]} nodes agree?"
            subtitle = f"Side by side from {scope(result.side_by_side.nodes)}."
            parts += _without_reference(result)
        else:
            evaluation = result.evaluation
            title = f"What the {LABELS[evaluation.target]} data is fit for"
            when = scope([node.pairs for node in evaluation.nodes])
            subtitle = f"Compared with a reference instrument on {evaluation.scored_on} time, {when}."
            parts += _against_reference(result)
    show_progress("", 1)
    return page.page(title, subtitle, [*parts, page.heading("Sources"), page.facts(sources)])


def _anchors(nodes: Iterable[str]) -> dict[str, str]:
    return {node: f"node-{place}" for place, node in enumerate(nodes, 1)}


def _against_reference(result: AgainstReference) -> Iterator[Html]:
    evaluation = result.evaluation
    label = LABELS[evaluation.target]
    nodes = worst_first(evaluation)
    evaluation = replace(evaluation, nodes=[each.node for each in nodes])
    anchors = _anchors(node.name for node in evaluation.nodes)
    labelled_anchors = {tables.node_label(node): anchors[node.name] for node in evaluation.nodes}

    def linked(table: TextTable) -> Html:
        return page.table(replace(table, anchors=anchors | labelled_anchors))

    findings = page.findings(node_findings(result, anchors))
    cautions = [page.caution(text) for text in (*evaluation.cautions, SECOND_HAND)]
    if len(nodes) > MOST_FINDINGS_A_SCREEN:
        yield from [linked(_at_a_glance(nodes, evaluation.unscored)), *cautions, findings]
    else:
        yield from [findings, *cautions]
    yield page.heading("Scores")
    yield page.paragraph("Raw is the sensor's own value, and corrected is the one that the gateway publishes.")
    yield linked(tables.accuracy(evaluation, PLAIN_OUTPUTS))
    yield from map(linked, tables.against_standards(evaluation, PLAIN_OUTPUTS))
    explanation = page.paragraph(
        "A calibration has two models. The black box is learnt from data, and serves in air that it knows. The white "
        "box is a plain formula, and takes over in other air, such as smoke. Here each is scored alone."
    )
    yield page.folded("The two models of each calibration", [explanation, linked(tables.accuracy(evaluation, BOXES))])
    if result.comparison:
        yield page.heading("Calibrations compared")
        yield page.paragraph("The verdicts above are those of the first.")
        yield linked(tables.compared(result.comparison))
    if result.by_length:
        yield from _by_length(result.by_length, evaluation)
    for uses in counting("drawing", nodes, show_progress):
        yield from _node_section(uses, anchors[uses.node.name], label)
    yield page.heading("Method")
    yield page.facts(_method(evaluation))


def _at_a_glance(nodes: list[NodeUses], unscored: Mapping[str, str]) -> TextTable:
    rows = [[node, "not scored", sentence(why)] for node, why in unscored.items()]
    for uses in nodes:
        obstacles = list(distinct_faults(uses.node.faults))[:1]
        obstacles += [use.why_not for use in uses.uses if use.why_not][:1]
        caveat = " ".join(map(sentence, obstacles or uses.doubts[:1]))
        rows.append([uses.node.name, ", ".join(uses.purposes) or "nothing", caveat])
    return TextTable("At a glance, the worst first", ["node", "fit for", "chief caveat"], rows, label_columns=3)


def _by_length(found: ByLength, evaluation: Evaluation) -> Iterator[Html]:
    zone = evaluation.nodes[0].pairs.zone
    yield page.heading("How long a co-location is enough")
    yield page.paragraph(
        f"Each node was calibrated anew on the last days before {date_text(found.tested.start, zone)}, and tested "
        f"from then to {date_text(found.tested.end - 1, zone)}. “None” is the stock calibration, where there is one."
    )
    yield figures.error_by_length(found, LABELS[evaluation.target])
    yield page.table(tables.by_length(found))


def _node_section(uses: NodeUses, anchor: str, label: str) -> Iterator[Html]:
    node = uses.node
    pairs = node.pairs
    yield page.heading(f"Node “{node.name}”", anchor)
    yield from map(page.caution, uses.doubts)
    rows = [[use.purpose, use.standard, use.verdict or "too few", sentence(use.why_not)] for use in uses.uses]
    yield page.table(TextTable(f"What {node.name} is fit for", ["use", "standard", "verdict", "why not"], rows, 4))
    if node.faults:
        yield page.table(_faults(node.faults, pairs))
    served = node.scores["switched"]
    facts = {
        "Scored on": f"{len(pairs):,} {means_of(pairs.period)} of {node.scored_on} time, {scope([pairs])}",
        "Usual error": f"{number(served.mae)} µg/m³ (MAE), with a bias of {number(served.bias, sign='+')}",
        "Answered": f"{node.answered:.1f} % of the periods with data",
    }
    for name, (series, unit) in CONDITIONS.items():
        values = pairs.having(series)[series]
        if values.size:
            facts[name] = f"mean {values.mean():.1f}, from {values.min():.1f} to {values.max():.1f} {unit}"
    yield page.facts(facts)
    yield figures.over_time(node, label)
    yield page.side_by_side(figures.diagnostics(node))
    details = [_raw_and_boxes(pairs)]
    for calibration in pairs.calibrations:
        details += _calibration(calibration)
    yield page.folded(f"The calibration of {node.name}", details)


def _faults(faults: list[Fault], pairs: Pairs) -> TextTable:
    rows = [
        [words, *(time_text(time, pairs.zone) for time in fault.period), f"{fault.means:,}"]
        for words, fault in distinct_faults(faults).items()
    ]
    caption = "Faults that aqgate detected. The values of that time stay in the scores"
    return TextTable(caption, ["fault", "first", "last", means_of(pairs.period)], rows, label_columns=3)


def _raw_and_boxes(pairs: Pairs) -> Html:
    if pairs.raw_field.startswith("pm"):
        unit = "in µg/m³"
    elif pairs.raw_is_concentration:
        unit = "taken as µg/m³"
    else:
        unit = "a signal, so only its correlation is scored"
    share = 100 * np.nanmean(pairs["by_white"])
    return page.facts(
        {"Raw field": f"{pairs.raw_field or 'none'}, {unit}", "White box served": f"{share:.1f} % of the time"}
    )


def _calibration(calibration: Calibration) -> Iterator[Html]:
    manifest = calibration.manifest
    facts = {
        "Calibration": f"{calibration.id}, resting on {BASES[manifest.basis]}",
        "White and black box": f"{manifest.white.kind}; {manifest.black.kind if calibration.has_black_box else 'none'}",
        "Inputs": ", ".join(dict.fromkeys(spec.field for spec in manifest.inputs)),
    }
    if manifest.trained_period:
        facts["Trained"] = f"{manifest.trained_from} to {manifest.trained_until}"
    if manifest.excluded:
        facts["Without"] = "; ".join(f"{start} to {end}" for start, end in manifest.excluded)
    if "level" in manifest.white.details:
        facts["In the terms below"] = f"level = {manifest.white.details['level']}"
    if manifest.note:
        facts["Note"] = manifest.note
    yield page.facts(facts)
    coefficients = manifest.white.details.get("coefficients")
    if isinstance(coefficients, dict):
        numbers = {term: value for term, value in coefficients.items() if isinstance(value, int | float)}
        rows = [[term.replace("*", " × "), f"{value:.5g}"] for term, value in numbers.items()]
        predicts = manifest.white.details.get("predicts", f"{manifest.target} in µg/m³")
        yield page.table(TextTable(f"The white box's coefficients, for {predicts}", ["term", "coefficient"], rows))


def _method(evaluation: Evaluation) -> dict[str, str]:
    return {
        "Values": "The nodes' data went through the same code as on the gateway, in order of time. No outlier or "
        "flagged value was removed from what it gave, and the reference did not adjust it after training.",
        "Means": f"A mean needs {COMPLETE_SHARE:.0%} of its period, from both node and reference. Daily means are of "
        f"paired hours, by days in {evaluation.nodes[0].pairs.zone} time. Held-out time is all time that the "
        "calibration was not fitted on.",
        "Scores": "MAE is the mean absolute error, RMSE the root mean square error, and R Pearson's correlation. Bias "
        f"is node minus reference. MAPE leaves out reference values of {MAPE_FLOOR:g} µg/m³ or less. The interval is "
        "meant to hold 90 % of the reference's hourly means.",
        "US EPA targets": "They are for informational, not regulatory, monitoring. Slope and intercept are ordinary "
        "least squares of the node on the reference. NRMSE is RMSE over the reference's mean. SD and CV are taken over "
        "the periods that all units share, and cannot be judged with one unit. Gases convert at 20 °C and 1013 hPa.",
        "EU uncertainty": "Indicative measurements may supplement a reference network. As in the Guide to the "
        "Demonstration of Equivalence, by orthogonal regression with slope b, intercept a and residual sum of squares "
        "RSS: REU(L) = 2 √(max(RSS / (n − 2) − u², 0) + (a + (b − 1) L)²) / L. The reference's own uncertainty u is "
        f"taken as {evaluation.reference_uncertainty:g} µg/m³. Extrapolated means that the reference never reached L.",
        "CEN/TS 17660": "The same uncertainty in µg/m³, by ordinary least squares, with a limit on the slope for each "
        "class. Objective estimation means a rough assessment. The standard also asks for laboratory tests and several "
        "sites, so this is not its classification.",
        "Verdicts": f"A verdict needs {FEWEST_MEANS} means.",
    }


def _without_reference(result: WithoutReference) -> Iterator[Html]:
    found = result.side_by_side
    anchors = _anchors(found.likeness)
    yield page.findings(likeness_findings(result, anchors))
    yield page.caution(NO_ACCURACY)
    yield page.heading("Scores")
    yield page.table(replace(tables.likeness(found), anchors=anchors))
    yield page.table(tables.between_units(result.agreement, result.target, len(found.nodes), PLAIN_OUTPUTS))
    pairs_of = {pairs.node: pairs for pairs in found.nodes}
    for node, anchor in counting("drawing", anchors.items(), show_progress):
        yield page.heading(f"Node “{node}”", anchor)
        yield figures.against_the_median(found, pairs_of[node], LABELS[result.target])
    yield page.heading("Method")
    yield page.paragraph(
        f"The nodes' {NAMES[found.output]} values are compared. A node is odd if it differs from the median of all by "
        f"over {ODD_FACTOR} times what the nodes usually do, and by over {ODD_SHARE:.0%} of the mean level. "
        "The EPA's target was taken from its sensortoolkit, not from the official text."
    )
