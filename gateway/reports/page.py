"""The parts of a report. Their markup is in templates/parts.html, which escapes all text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Literal

from firmware_bridge.local_time import wall_clock
from firmware_bridge.times import Time
from gateway.reports.rendering import render, render_macro
from gateway.reports.text_table import TextTable

Tone = Literal["good", "mixed", "bad", "doubt"]


class Html(str):
    """Text that a template has made, and that another one takes as it is."""

    def __html__(self) -> str:
        return self


@dataclass(frozen=True)
class Conclusion:
    """What a reader must take away about one subject."""

    subject: str
    anchor: str  # of the section with the evidence, if there is one
    tone: Tone
    headline: str
    reasons: Sequence[str] = ()


def page(title: str, subtitle: str, parts: Iterable[Html]) -> str:
    """One self-contained page without scripts, fit to print."""
    return render("report.html", title=title, subtitle=subtitle, parts=parts)


def part(macro: str, *values: object) -> Html:
    return Html(render_macro("parts.html", macro, *values))


def heading(text: str, anchor: str = "") -> Html:
    return part("heading", text, anchor)


def subheading(text: str) -> Html:
    return part("subheading", text)


def paragraph(text: str) -> Html:
    return part("paragraph", text)


def caution(text: str) -> Html:
    return part("caution", text)


def facts(items: Mapping[str, str]) -> Html:
    return part("facts", items)


def table(content: TextTable) -> Html:
    return part("table", content)


def findings(items: Sequence[Conclusion]) -> Html:
    return part("findings", items)


def contents(anchors: Mapping[str, str]) -> Html:
    """Links, by their text."""
    return part("contents", anchors)


def side_by_side(parts: Iterable[Html]) -> Html:
    """In two columns where there is room."""
    return part("side_by_side", parts)


def folded(summary: str, parts: Iterable[Html], is_printed: bool = True) -> Html:
    """One level down: the reader opens it."""
    return part("folded", summary, parts, is_printed)


def date_text(time: Time, zone: tzinfo) -> str:
    moment = wall_clock(time, zone)
    return f"{moment.day} {moment:%b %Y}"


def time_text(time: Time, zone: tzinfo) -> str:
    return f"{date_text(time, zone)}, {wall_clock(time, zone):%H:%M}"
