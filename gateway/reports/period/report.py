"""The report as a whole: the findings first, then the limits, then each node, then the method."""

from collections.abc import Iterator
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.progress import counting
from firmware_bridge.times import DAY, EVER, Period
from gateway.reports import page
from gateway.reports.page import Conclusion, Html, time_text
from gateway.reports.period.findings import air_findings, by_target, count_text, data_findings, mean_text
from gateway.reports.period.node_section import node_section
from gateway.reports.period.sources import Record, ReportRequest
from gateway.reports.period.summary import PeriodDays, Pollutant, summarise
from gateway.reports.text_table import TextTable, percent
from gateway.terminal import show_progress
from gateway.version import version
from gateway.wording import LABELS, length_words
from models.evaluation.limits import LIMITS, Limits, exceedances

YEAR = 365 * DAY
LONGEST_PERIOD = 30 * YEAR


class PeriodReport(NamedTuple):
    html: str
    scope: str
    findings: list[Conclusion]


def period_report(record: Record, request: ReportRequest) -> PeriodReport:
    zone = request.zone
    days = PeriodDays(_settled_period(record, request), zone)
    nodes = summarise(record.tally, record.nodes, days)
    anchors = {node.name: f"node-{number}" for number, node in enumerate(nodes, 1)}
    findings = [*air_findings(nodes), *data_findings(nodes, anchors, zone)]
    parts = [page.paragraph(line) for line in request.about.splitlines() if line]
    parts += [page.findings(findings), *map(page.caution, _cautions(record, request, days))]
    parts.append(page.contents(anchors | {"How to read this": "method"}))
    for target, pollutants in by_target(nodes).items():
        parts += _against_limits(target, pollutants, anchors, days)
    for node in counting("drawing", nodes, show_progress):
        parts += node_section(node, anchors[node.name], days, record)
    show_progress("", 1)
    parts += [page.heading("How to read this", "method"), page.facts(_method(record, request))]

    subject = record.nodes[0] if len(record.nodes) == 1 else f"{len(record.nodes)} places"
    scope = f"From {time_text(days.period.start, zone)} to {time_text(days.period.end, zone)}, {zone} time."
    return PeriodReport(page.page(request.title or f"Air quality at {subject}", scope, parts), scope, findings)


def _settled_period(record: Record, request: ReportRequest) -> Period:
    """An open end is the source's last sign of life, and not the node's: a node that has died must show as that."""
    start, end = request.period
    heard = [record.tally.nodes[node].heard for node in record.nodes]
    last_reading = max((spell.last for spell in heard), default=-EVER)
    if end == EVER:
        end = record.known_until if record.known_until and record.known_until > start else request.now
    elif start < request.now < end:
        end = max(request.now, last_reading)
    if start == -EVER:
        start = min((spell.first for spell in heard if spell.windows), default=end - DAY)
    if start >= end:
        raise InputError("--from lies in the future")
    if end - start > LONGEST_PERIOD:
        raise InputError(f"the period is over {LONGEST_PERIOD // YEAR} years long; set it with --from and --until")
    return Period(start, end)


def _cautions(record: Record, request: ReportRequest, days: PeriodDays) -> Iterator[str]:
    since_the_end = request.now - days.period.end
    if record.is_of_a_store and request.period.end == EVER and since_the_end > DAY:
        yield f"The gateway has stored nothing for the last {length_words(since_the_end)}, so the period ends before."


def _against_limits(
    target: str, pollutants: list[Pollutant], anchors: dict[str, str], days: PeriodDays
) -> Iterator[Html]:
    label = LABELS[target]
    limits = LIMITS.get(target, {})
    yield page.heading(f"{label} against the limits" if limits else label, target)
    if limits:
        yield page.table(_exceedance_table(pollutants, limits, anchors))

    header = ["node", "mean", *(f"{authority} ({each.year:g})" for authority, each in limits.items()), "valid values"]
    rows = [
        [
            pollutant.node,
            mean_text(pollutant.mean),
            *(_standing(pollutant, each.year) for each in limits.values()),
            percent(pollutant.completeness),
        ]
        for pollutant in pollutants
    ]
    caption = "The mean of the period in µg/m³, with its likely range"
    if limits:
        caption += ", against the limits for a year's mean"
    if limits and days.period.end - days.period.start < COMPLETE_SHARE * YEAR:
        caption += ". The period is shorter than a year, so this is only a guide"
    yield page.table(TextTable(caption, header, rows, anchors=anchors))


def _exceedance_table(pollutants: list[Pollutant], limits: dict[str, Limits], anchors: dict[str, str]) -> TextTable:
    daily = {authority: each for authority, each in limits.items() if each.day}
    hourly = sorted({each.hour for each in limits.values() if each.hour})
    header = ["node", "days judged"]
    for authority, each in daily.items():
        allowed = f"; {each.days_allowed} days a year allowed" if each.days_allowed else ""
        header.append(f"days above the {authority} ({each.day:g}{allowed})")
    header += [f"hours above the EU limit ({level:g})" for level in hourly]
    rows = []
    for pollutant in pollutants:
        by_day = [exceedances(pollutant.days, each.day or 0) for each in daily.values()]
        by_hour = [
            count_text(exceedances(pollutant.hours, level)) if pollutant.hours else "unknown" for level in hourly
        ]
        rows.append([pollutant.node, f"{by_day[0].out_of:,}", *map(count_text, by_day), *by_hour])
    caption = "How often the limits in µg/m³ were exceeded, with the range that the sensor's uncertainty allows"
    return TextTable(caption, header, rows, anchors=anchors)


def _standing(pollutant: Pollutant, limit: float) -> str:
    found = exceedances(pollutant.mean, limit)
    if not found.out_of or pollutant.completeness < COMPLETE_SHARE:
        return "too few values"
    if found.above:
        return "above" if found.least else "probably above"
    return "probably below" if found.most else "below"


def _method(record: Record, request: ReportRequest) -> dict[str, str]:
    return {
        "The pollutants": "PM2.5 is fine dust, mostly from burning and traffic, and PM10 includes coarser dust. NO₂ is "
        "a gas, mostly from engines. A µg/m³ is a millionth of a gram in a cubic metre of air.",
        "The values": "They come from low-cost sensors, corrected by aqgate. They can show where and when the air is "
        "poor, but they are no legal test of a limit. A sensor can lose sensitivity slowly without any sign; only a "
        "reference station or two other nodes beside it can show that.",
        "Valid values": "Impossible values, and those of a stuck or failed sensor, are left out. Smoke and other peaks "
        f"are kept. A day or an hour is judged only if valid values cover {COMPLETE_SHARE:.0%} of it. A node that "
        "reports every few minutes is judged by its own pace.",
        "Likely range": "Each reading has an interval that should hold the true value 9 times in 10. A mean's range is "
        "the mean of those intervals, since a sensor's errors last for days and do not cancel. A count's range runs "
        "from the days whose whole range is above the limit to those whose range reaches above it.",
        "Typical": "A typical day or week is the median at each hour or weekday, so one fire does not make a pattern.",
        "The limits": "The WHO's guidelines of 2021, and the EU's directives 2008/50/EC and 2024/2881. They were taken "
        "from summaries, not from the legal texts. The EU's hold outdoors. A few days or hours above most of them are "
        "allowed in a year.",
        "Source": f"{record.origin}.",
        "Made": f"{time_text(request.now, request.zone)}, by aqgate {version()}.",
    }
