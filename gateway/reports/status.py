"""A gateway's overview as text for a terminal."""

from collections.abc import Iterator

from gateway.overview import GatewayView, NodeView, Problem, ValueView
from gateway.reports.text_table import TextTable
from gateway.terminal import as_line
from gateway.wording import length_words

HEADER = ("node", "air", "age", "pollutant", "µg/m³", "90 % interval", "model", "drift", "flags")


def as_text(gateway: GatewayView) -> str:
    caption = f"Gateway {gateway.name}. {gateway.silence}".strip()
    rows = [row for node in gateway.nodes for row in _rows(node)]
    lines = TextTable(caption, HEADER, rows, label_columns=len(HEADER)).as_text().split("\n")
    sections = {
        "The gateway": [_line("", problem) for problem in gateway.problems],
        "Needs a visit": [_line(f"{node.name}: ", problem) for node in gateway.nodes for problem in node.visits],
        "Needs a look": [_line(f"{node.name}: ", problem) for node in gateway.nodes for problem in node.checks],
        "Remarks": [f"  {node.name}: {remark}" for node in gateway.nodes for remark in node.remarks],
        "Learning from stations": [
            f"  {node.name}, {value.label}: {value.learning}"
            for node in gateway.nodes
            for value in node.values
            if value.learning
        ],
    }
    for title, section in sections.items():
        if section:
            lines += ["", title, *section]
    return "\n".join(map(as_line, lines))


def _line(prefix: str, problem: Problem) -> str:
    return f"  {prefix}{problem.words} {problem.advice}".rstrip()


def _rows(node: NodeView) -> Iterator[list[str]]:
    if node.age is None:
        yield [node.name, "unknown", "no reading yet", "", "", "", "", "", ""]
        return
    air = node.air.word if node.air else "unknown"
    about_node = [air, length_words(node.age)]
    flags = " ".join(node.flags)
    for cells in [_cells(value, node.is_current) for value in node.values] or [["", "", "", "", ""]]:
        yield [node.name, *about_node, *cells, flags]
        about_node = ["", ""]
        flags = ""


def _cells(value: ValueView, is_current: bool) -> list[str]:
    estimate = value.estimate
    if estimate["value"] is None:
        return [value.label, "none", "", "", ""]
    number = str(estimate["value"])
    if not value.is_valid:
        number += " (invalid)"
    elif not is_current:
        number += " (old)"
    elif value.is_lower_bound:
        number += " or more"
    model = f"{estimate['by']} {estimate['basis']} {estimate['calibration']}"
    drift = f"{estimate['drift']} {estimate.get('cause', '')}".strip()
    return [value.label, number, f"{estimate['low']} to {estimate['high']}", model, drift]
