"""An evaluation for the terminal."""

from collections.abc import Iterable

from gateway.offline.evaluating import AgainstReference, WithoutReference
from gateway.reports.evaluation import tables
from gateway.reports.evaluation.findings import NO_ACCURACY, SECOND_HAND, likeness_findings, node_findings, scope
from gateway.reports.page import Conclusion
from gateway.reports.text_table import TextTable
from gateway.terminal import as_line
from gateway.wording import LABELS
from models.evaluation.pairs import OUTPUTS

OUTPUT_NAMES = {output: output for output in OUTPUTS}


def as_text(result: AgainstReference | WithoutReference) -> str:
    if isinstance(result, WithoutReference):
        found = result.side_by_side
        top = [f"{LABELS[result.target]} side by side, {scope(found.nodes)}", NO_ACCURACY]
        between_units = tables.between_units(result.agreement, result.target, len(found.nodes), OUTPUT_NAMES)
        return _joined(top, likeness_findings(result, {}), [tables.likeness(found), between_units])

    evaluation = result.evaluation
    when = scope([node.pairs for node in evaluation.nodes])
    top = [f"{LABELS[evaluation.target]} on {evaluation.scored_on} time, {when}", *evaluation.cautions, SECOND_HAND]
    shown = [tables.accuracy(evaluation, OUTPUT_NAMES), *tables.against_standards(evaluation, OUTPUT_NAMES)]
    if result.comparison:
        shown.append(tables.compared(result.comparison))
    if result.by_length:
        shown.append(tables.by_length(result.by_length))
    return _joined(top, node_findings(result, {}), shown)


def _joined(top: list[str], findings: list[Conclusion], shown: Iterable[TextTable]) -> str:
    lines = [*top, ""]
    for finding in findings:
        lines.append(f"{finding.subject}: {finding.headline}")
        lines += [f"  {reason}" for reason in finding.reasons]
    for table in shown:
        lines += ["", *table.as_text().split("\n")]
    return "\n".join(map(as_line, lines))
