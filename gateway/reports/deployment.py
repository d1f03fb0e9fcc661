"""The deployment report: what a node delivered in a period, and what was wrong with it, without a reference."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from firmware_bridge.errors import InputError
from firmware_bridge.means import COMPLETE_SHARE
from firmware_bridge.times import DAY, EVER, HOUR, format_time, parse_time
from gateway.calibrations import node_log
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.outputs import output_file
from gateway.payloads import EventPayload
from gateway.reports import page
from gateway.reports.page import Html, TextTable
from gateway.reports.tally import NO_ESTIMATE, Spell, Tally
from gateway.store import queries
from gateway.store.schema import FILE_NAME

MOST_EVENTS = 300
LONGEST_PERIOD = 30 * 366 * DAY
LIMITS = (
    "No reference was used for this report, so it says nothing of accuracy. A sensor can lose sensitivity or gain an "
    "offset slowly without raising any flag. Only a station or two other nodes at the same site can show that."
)


def write_report(settings: Settings, node: str, start: int | None, end: int | None, out: Path) -> None:
    tally, asked = Tally(), (-EVER if start is None else start, EVER if end is None else end)
    with queries.opened(settings.state_dir) as database:
        for time, reading in queries.readings(database, [node], *asked):
            tally.add(time, reading)
        tally.close_day()
        if not tally.whole:
            nodes = ", ".join(queries.latest(database)) or "none"
            raise InputError(f"the store has no reading of {node} in that period; its nodes are {nodes}")
        events = [e for e in queries.events(database, node, asked[0], -1)[::-1] if parse_time(e["time"]) < asked[1]]
    start = tally.whole.first if start is None else start
    end = tally.whole.last if end is None else max(min(end, Clock().now()), tally.whole.last)
    if end - start > LONGEST_PERIOD:
        raise InputError("the period is over 30 years long; set it with --from and --until")
    log_file = settings.state_dir / node_log.FILE_NAME
    lines = [line for line in node_log.read_lines(log_file) if line.node == node and line.entry.time < end]
    parts = [*_overview(tally, tally.whole, start, end), *_details(tally, tally.whole, events, lines)]
    subtitle = f"Gateway {settings.id}, from {_shown(start)} to {_shown(end)}. Times and days are in UTC."
    with output_file(out, [settings.state_dir / FILE_NAME, log_file]) as file:
        file.write(page.page(f"Deployment of {node}", subtitle, parts))


def _overview(tally: Tally, whole: Spell, start: int, end: int) -> Iterator[Html]:
    gap, since = max(tally.longest_gap, (whole.first - start, start), (end - whole.last, whole.last))
    days, complete = (
        range(start // DAY, (end - 1) // DAY + 1),
        sum(n >= COMPLETE_SHARE * DAY for n in tally.heard.values()),
    )
    yield page.caution(LIMITS)
    yield page.heading("Completeness")
    yield page.facts(
        {
            "Readings": f"{_percent(whole.length, end - start)} of the period",
            "Complete days": f"{complete} of {len(days)}; a day needs 75 % of its readings",
            "Longest gap": f"{gap / HOUR:.1f} h, from {_shown(since)}" if gap > 0 else "none",
        }
    )
    rows = []
    for target, states in tally.states.items():
        daily = tally.days[target].values()
        length = sum(day.length for day in daily)
        total = sum(day.length * day.value for day in daily)
        means = [day.value for day in daily if day.length >= COMPLETE_SHARE * DAY]
        figures = f"{total / length:.1f}" if length else "", f"{max(means):.1f}" if means else ""
        shares = (_percent(states[state], states.total()) for state in ("ok", "watch", "drifted", "no value"))
        rows.append([target, _percent(length, end - start), *figures, *shares])
    header = ["target", "of the period", "mean", "highest day", "ok", "watch", "drifted", "no value"]
    yield page.table(TextTable("Values in µg/m³, flagged ones included, and the readings by drift state", header, rows))
    if find_spec("matplotlib"):
        yield _chart(tally, days)


def _details(tally: Tally, whole: Spell, events: list[EventPayload], lines: list[node_log.LogLine]) -> Iterator[Html]:
    def spell(one: Spell) -> list[str]:
        return [_shown(one.first), _shown(one.last), _percent(one.length, whole.length)]

    def section(title: str, caption: str, header: list[str], rows: list[list[str]], labels: int) -> Iterator[Html]:
        yield page.heading(title)
        yield page.table(TextTable(caption, header, rows, labels)) if rows else page.paragraph("None.")

    span = ["first", "last", "of readings"]
    rows = [[*key, *spell(one)] for key, one in sorted(tally.calibrations.items(), key=lambda i: (i[0][0], i[1].first))]
    yield from section(
        "Calibrations", "The command aqgate models explain ID tells more", ["target", "id", "basis", *span], rows, 5
    )
    rows = [[flag, *spell(one)] for flag, one in sorted(tally.flags.items(), key=lambda item: -item[1].length)]
    yield from section("Flags", "The most frequent first", ["flag", *span], rows, 3)
    rows = [[_shown(line.entry.time), str(line)] for line in sorted(lines, key=lambda line: line.entry.time)]
    yield from section("Log", "Up to the end of the period", ["from", "entry"], rows, 2)
    rows = [[_shown(parse_time(e["time"])), e["state"], e["message"]] for e in events[-MOST_EVENTS:]]
    rows = [[when, state.replace("_", " "), message] for when, state, message in rows]
    yield from section("Events", f"The last {len(rows)} of {len(events)}", ["time", "state", "message"], rows, 3)


def _chart(tally: Tally, days: range) -> Html:
    from matplotlib.figure import Figure

    dates, targets = np.array(days, "datetime64[D]"), [target for target in tally.days if tally.days[target]]
    with page.plot_style():
        drawing = Figure((9, 1.4 + 2 * len(targets)), layout="constrained")
        *above, last = drawing.subplots(
            len(targets) + 1, sharex=True, squeeze=False, height_ratios=[2] * len(targets) + [1]
        )[:, 0]
        for axes, target in zip(above, targets, strict=True):
            length, *means = np.array([tally.days[target].get(day, NO_ESTIMATE) for day in days]).T
            value, low, high = np.where(length >= COMPLETE_SHARE * DAY, means, np.nan)
            axes.fill_between(dates, low, high, color="#1f5fa8", alpha=0.15, linewidth=0)
            axes.plot(dates, value, ".-", color="#1f5fa8", linewidth=1, markersize=3)
            axes.set(title=target, ylabel="µg/m³", ylim=(0, None))
        last.bar(dates, [100 * tally.heard[day] / DAY for day in days], width=np.timedelta64(1, "D"), color="#8893a2")
        last.set(title="Readings", ylabel="%", ylim=(0, 100))
        return page.figure(drawing, "Daily means of complete days. The band is the day's mean 90 % interval.")


def _percent(part: float, whole: float) -> str:
    """Nearly none is not 0, and nearly all is not 100."""
    share = 100 * part / whole
    return "under 0.1 %" if 0 < share < 0.05 else f"{min(share, 99.9) if part < whole else share:.1f} %"


def _shown(time: int) -> str:
    """With no place for a line to break."""
    return format_time(time)[:16].replace("T", "\N{NO-BREAK SPACE}").replace("-", "\N{NON-BREAKING HYPHEN}")
