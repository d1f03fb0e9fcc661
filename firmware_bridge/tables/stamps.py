"""A file's stamps become UTC. Whatever they leave open is asked for, never guessed."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from firmware_bridge.block import Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.tables.exports import Export
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.questions import Answer, Question
from firmware_bridge.tables.spellings import Parts, take_apart, wall_clock
from firmware_bridge.tables.write import Categorical
from firmware_bridge.tables.zones import offsets, parse_zone
from firmware_bridge.times import DAY, Time

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class RowTimes(NamedTuple):
    time: Ints
    is_readable: Mask
    is_dropped: Mask  # it lies in a repeated hour, which the user asked to drop


class _RepeatedHour(NamedTuple):
    """How far one series has come through the hour that comes twice."""

    last: Time = -1
    is_second_pass: bool = False


@dataclass(frozen=True)
class _StampColumn:
    """Stamps are parsed once for each distinct text. `per_row` spreads the results over the rows."""

    cells: Categorical
    lines: Ints

    def per_row(self, which: Mask) -> Mask:
        return which[self.cells.codes]

    def refuse(self, which: Mask, problem: str, *answers: Answer) -> None:
        """Raise for the first row that has one of those distinct stamps, if any has."""
        if not which.any():
            return
        rows = np.flatnonzero(self.per_row(which))
        if rows.size:
            stamp = self.cells.names[self.cells.codes[rows[0]]].strip()
            raise Question(f"line {self.lines[rows[0]]}: {stamp!r} {problem}", *answers)


class StampReader:
    """Reads one file's stamps. `zone`, `order` and `stamps` are what its kind or its header implies."""

    def __init__(
        self, options: ReadOptions, export: Export, zone: str | None, order: str | None, stamps: str | None
    ) -> None:
        self._options = options
        self._prefix = options.prefix
        self._export = export
        stated = parse_zone(zone) if zone else None
        self._zone = parse_zone(options.timezone) if options.timezone else stated
        self.contradicts_header = stated is not None and self._zone != stated
        self._order = options.date_order or order
        self.stamps = options.stamps or stamps
        self.unzoned = False  # some stamp had no zone of its own
        self.overruled = False  # some stamp's own zone was replaced
        self._needed_order = False
        self._shown: Ints = np.zeros(0, np.int64)  # by the last rows' stamps, less any offset that they state
        self._repeated_hours: dict[int, _RepeatedHour] = {}  # by series

    def describe(self) -> str:
        if self.overruled:
            zone = f"read as {self._zone} in place of the zone that they state"
        elif self.unzoned:
            zone = f"in {self._zone}"
        else:
            zone = "in the zone that they state"
        order = f", {_ORDERS[self._order]}" if self._needed_order and self._order else ""
        return f"{zone}{order}, marking each interval's {self.stamps or 'start'}"

    def read(self, cells: Categorical, lines: Ints, series: Ints) -> RowTimes:
        """Read the next rows. Those with one number in `series` follow one another in time."""
        column = _StampColumn(cells, lines)
        parts = take_apart(cells.names)
        wall, readable = wall_clock(parts, self._settle_order(parts, column))
        wall = np.where(readable, wall, 0)
        self._shown = (wall - parts["offset"])[cells.codes]
        unzoned = readable & ~parts["zoned"]
        self._refuse_unsettled(unzoned, parts, column)
        dropped = np.zeros(len(lines), bool)
        if self._zone is None or not (self._options.timezone or unzoned.any()):
            return RowTimes(self._shown, column.per_row(readable), dropped)

        before, after = offsets(wall, self._zone)
        keeps_offset = parts["zoned"]
        if self._options.timezone:
            keeps_offset = keeps_offset & ((parts["offset"] == before) | (parts["offset"] == after))
        if self._export.name and isinstance(self._zone, ZoneInfo):
            # Here a place's name more likely says where the instrument stands than that a service's clock is wrong.
            moved = np.where(parts["zoned"], ~keeps_offset, bool(self._export.zone) & (before != 0))
            column.refuse(
                readable & moved,
                f"is in a known zone already; leave out {self._prefix}timezone, "
                "or give it a fixed offset to overrule that zone",
            )
        local = readable & ~keeps_offset
        self.unzoned |= bool(unzoned.any())
        self.overruled |= bool((local & parts["zoned"]).any())
        self._refuse_skipped(local & (before < after), wall, self._zone, column)

        time = (wall - np.where(keeps_offset, parts["offset"], before))[cells.codes]
        repeated = local & (before > after)
        if repeated.any():
            self._refuse_repeated(repeated, column)
            rows = np.flatnonzero(column.per_row(repeated))
            dropped[rows] = self._options.repeated_hour == "drop"
            later = rows[self._is_second_pass(time[rows], series[rows])]
            time[later] += (before - after)[cells.codes[later]]
        return RowTimes(time, column.per_row(readable), dropped)

    def lengths(self, ends: Categorical) -> Ints:
        """Return the time from each stamp that was just read to its end, as the clock showed it, or else 0."""
        parts = take_apart(ends.names)
        wall, readable = wall_clock(parts, self._order or "dmy")
        return np.where(readable[ends.codes], (wall - parts["offset"])[ends.codes] - self._shown, 0)

    def _settle_order(self, parts: Parts, column: _StampColumn) -> str:
        """Decide how to read a date such as 01/02/03. The first chunk that has one decides for the file."""
        unordered = parts["unordered"] & parts["read"]
        if not unordered.any():
            return "dmy"
        self._needed_order = True
        orders = ("dmy", "mdy", "ymd") if parts["short"].any() else ("dmy", "mdy")
        fits = {order: wall_clock(parts, order).exists & unordered for order in orders}
        fits_any = np.any(list(fits.values()), axis=0)
        if self._order is None:
            candidates = [order for order, fit in fits.items() if (fit == fits_any).all()]
            if not candidates:
                raise InputError("some of its dates have the day first and some the month; write them all one way")
            if len(candidates) > 1:
                ways = " or ".join(_ORDERS[order] for order in candidates)
                choices = " or ".join(candidates)
                problem = f"may be {ways}; say which with {self._prefix}date-order {choices}"
                column.refuse(fits_any, problem, Answer("date-order", "ORDER", candidates[0]))
            self._order = candidates[0]
        misread = fits_any & ~fits.get(self._order, np.False_)
        column.refuse(misread, f"is no date when read {_ORDERS[self._order]}; give the right {self._prefix}date-order")
        return self._order

    def _refuse_unsettled(self, unzoned: Mask, parts: Parts, column: _StampColumn) -> None:
        if self._zone is None:
            problem = f"has no time zone; give it with {self._prefix}timezone, as Europe/Paris or UTC-5"
            column.refuse(unzoned, problem, Answer("timezone", "ZONE", "UTC"))
        if not self.stamps:
            column.refuse(
                unzoned & (parts["clock"] == DAY),  # 24:00
                "suggests that stamps mark the end of each interval; "
                f"say so with {self._prefix}stamps end, or give {self._prefix}stamps start",
                Answer("stamps", "end"),
            )

    def _refuse_skipped(self, skipped: Mask, wall: Ints, zone: tzinfo, column: _StampColumn) -> None:
        if skipped.any() and self.stamps == "end":  # an interval may end at the very moment of the change
            skipped = skipped & np.not_equal(*offsets(wall - 1, zone))
        column.refuse(
            skipped,
            f"does not exist in {zone}, as daylight saving begins; "
            f"for a clock that never changes, give {self._prefix}timezone a fixed offset such as UTC+1",
        )

    def _refuse_repeated(self, repeated: Mask, column: _StampColumn) -> None:
        if not self._options.repeated_hour:
            column.refuse(
                repeated,
                f"comes twice in {self._zone}, as daylight saving ends; settle it with {self._prefix}repeated-hour "
                "order, first, second or drop, or give a fixed offset if the clock never changes",
                Answer("repeated-hour", "WAY", "drop"),
            )

    def _is_second_pass(self, times: Ints, series: Ints) -> Mask:
        """By order, the second pass through a repeated hour begins where the stamps of a series stop rising."""
        if self._options.repeated_hour != "order":
            return np.full(len(times), self._options.repeated_hour == "second")
        answers = []
        for time, number in zip(times.tolist(), series.tolist(), strict=True):
            last, is_second = self._repeated_hours.get(number, _RepeatedHour())
            if time - last >= DAY:  # this is another year's change
                is_second = False
            if is_second and time < last:
                raise InputError(f"its rows are not in time order, so use {self._prefix}repeated-hour drop")
            is_second = is_second or time <= last
            self._repeated_hours[number] = _RepeatedHour(time, is_second)
            answers.append(is_second)
        return np.array(answers, bool)
