"""One node's part of the report: its charts, and one level down its daily means and its technical record."""

import math
from collections.abc import Iterator
from datetime import tzinfo

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.local_time import wall_clock
from firmware_bridge.times import parse_time
from gateway.reports import page
from gateway.reports.bars import BarChart
from gateway.reports.page import Html, date_text, time_text
from gateway.reports.period.findings import completeness_text, mean_text
from gateway.reports.period.sources import MOST_EVENTS, Record
from gateway.reports.period.summary import NodeSummary, PeriodDays, Pollutant
from gateway.reports.period.tally import Spell
from gateway.reports.text_table import TextTable, percent
from gateway.store.rows import DRIFT_STATES
from gateway.wording import BASES, LABELS, event_words, flag_words
from models.evaluation.limits import LIMITS, RangedMeans

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MOST_DATE_LABELS = 5  # what a phone has room for
DRIFT_WORDS = {"watch": "unusual conditions", "drifted": "outside its calibration"}


def node_section(node: NodeSummary, anchor: str, days: PeriodDays, record: Record) -> Iterator[Html]:
    yield page.heading(node.name, anchor)
    if not node.pollutants:
        yield page.paragraph("It gave no value of any pollutant in this period.")
    for pollutant in node.pollutants:
        yield from _pollutant_part(node, pollutant, days)
    if node.pollutants:
        yield page.folded(f"Daily means of {node.name}", [page.table(_daily_table(node, days))], is_printed=False)
    technical = [page.table(table) for table in _technical_tables(node, days, record) if table.rows]
    if technical:
        yield page.folded(f"Technical record of {node.name}", technical, is_printed=len(record.nodes) == 1)


def _pollutant_part(node: NodeSummary, pollutant: Pollutant, days: PeriodDays) -> Iterator[Html]:
    name = f"{LABELS[pollutant.target]} at {node.name}"
    yield page.subheading(name)
    yield page.paragraph(f"{completeness_text(node, pollutant, days.zone)} {_basis_text(node, pollutant)}")
    if math.isnan(pollutant.mean.value):
        return
    dates = _date_labels(days)
    if not np.isnan(pollutant.days.value).all():
        highest = int(np.nanargmax(pollutant.days.value))
        limits = LIMITS.get(pollutant.target, {})
        yield BarChart(
            title=f"{name}: daily means, in µg/m³.",
            caption=f"The highest was {pollutant.days.value[highest]:.1f}, on "
            f"{date_text(int(days.starts[highest]), days.zone)}. Grey marks the likely range of each, and orange a day "
            "above the lowest limit. A day with too few values is left empty.",
            values=pollutant.days.value,
            labels=dates,
            interval=(pollutant.days.low, pollutant.days.high),
            limits={authority: each.day for authority, each in limits.items() if each.day},
            height=190,
        ).as_html()
    if pollutant.completeness < 1:
        title = f"{name}: share of each day with valid values, in %."
        yield BarChart(title, "", 100 * pollutant.day_completeness, dates, height=40, grid_lines=1).as_html()
    yield page.side_by_side(chart.as_html() for chart in _patterns(name, pollutant))


def _basis_text(node: NodeSummary, pollutant: Pollutant) -> str:
    bases = dict.fromkeys(
        BASES.get(key.basis, key.basis) for key in node.tally.served if key.target == pollutant.target
    )
    return f"Its correction rests on {', and on '.join(bases)}." if bases else ""


def _date_labels(days: PeriodDays) -> dict[int, str]:
    count = len(days.starts)
    step = math.ceil(count / MOST_DATE_LABELS)
    labels = {}
    for day in range(step // 2, count, step):
        moment = wall_clock(int(days.starts[day]), days.zone)
        labels[day] = f"{moment:%b %Y}" if count > 400 else f"{moment.day} {moment:%b}"
    return labels


def _patterns(name: str, pollutant: Pollutant) -> Iterator[BarChart]:
    if pollutant.by_hour is not None and not np.isnan(pollutant.by_hour).all():
        hours = [f"{hour:02}:00" for hour in range(24)]
        labels = {hour: hours[hour] for hour in range(0, 24, 6)}
        caption = _extremes(pollutant.by_hour, [f"in the hour from {hour}" for hour in hours])
        yield BarChart(f"{name}: a typical day, in µg/m³.", caption, pollutant.by_hour, labels, height=110)
    if not np.isnan(pollutant.by_weekday).all():
        labels = {day: word[:3] for day, word in enumerate(WEEKDAYS)}
        caption = _extremes(pollutant.by_weekday, [f"on {word}s" for word in WEEKDAYS])
        yield BarChart(f"{name}: a typical week, in µg/m³.", caption, pollutant.by_weekday, labels, height=110)


def _extremes(means: Floats, names: list[str]) -> str:
    highest = int(np.nanargmax(means))
    lowest = int(np.nanargmin(means))
    if round(means[highest], 1) == round(means[lowest], 1):
        return f"The same throughout, {means[highest]:.1f}."
    return f"Highest {names[highest]} ({means[highest]:.1f}), and lowest {names[lowest]} ({means[lowest]:.1f})."


def _daily_table(node: NodeSummary, days: PeriodDays) -> TextTable:
    header = ["day"]
    for pollutant in node.pollutants:
        header += [LABELS[pollutant.target], "valid"]
    rows = []
    for day, start in enumerate(days.starts.tolist()):
        row = [f"{wall_clock(start, days.zone):%a} {date_text(start, days.zone)}"]
        for pollutant in node.pollutants:
            mean = RangedMeans(*(values[day] for values in pollutant.days))
            row += [mean_text(mean), percent(float(pollutant.day_completeness[day]))]
        rows.append(row)
    return TextTable("In µg/m³, with the likely range", header, rows)


def _technical_tables(node: NodeSummary, days: PeriodDays, record: Record) -> Iterator[TextTable]:
    tally = node.tally
    zone = days.zone
    when = ["first", "last", "of readings"]

    def spell_cells(spell: Spell) -> list[str]:
        return [time_text(spell.first, zone), time_text(spell.last, zone), percent(spell.windows / tally.heard.windows)]

    served = sorted(tally.served.items(), key=lambda item: (item[0].target, item[1].first))
    rows = [[LABELS[key.target], key.calibration, key.basis, *spell_cells(spell)] for key, spell in served]
    caption = "Calibrations that served; `aqgate models explain ID` tells more"
    yield TextTable(caption, ["pollutant", "id", "basis", *when], rows, label_columns=5)

    flags = sorted(tally.flags.items(), key=lambda item: -item[1].windows)
    rows = [[flag_words(flag), flag, *spell_cells(spell)] for flag, spell in flags]
    for (target, state), spell in tally.drift.items():
        code = DRIFT_STATES[state]
        rows.append([f"{LABELS[target]}: {DRIFT_WORDS[code]}.", code, *spell_cells(spell)])
    yield TextTable("Flags and drift states", ["meaning", "code", *when], rows, label_columns=4)

    lines = [line for line in record.log if line.node == node.name and line.entry.time < days.period.end]
    rows = [[time_text(line.entry.time, zone), str(line)] for line in sorted(lines, key=lambda line: line.entry.time)]
    yield TextTable("Its log, up to the end of the period", ["from", "entry"], rows, label_columns=2)
    yield _event_table(node, zone, record)


def _event_table(node: NodeSummary, zone: tzinfo, record: Record) -> TextTable:
    events = record.events.get(node.name, [])
    rows = [
        [time_text(parse_time(event["time"]), zone), event["state"].replace("_", " "), event_words(event)]
        for event in reversed(events)
    ]
    caption = f"The last {MOST_EVENTS} events" if len(events) == MOST_EVENTS else "Events"
    return TextTable(caption, ["time", "state", "message"], rows, label_columns=3)
