"""A file's stamps become UTC. Whatever they leave open is asked for, never guessed."""

from datetime import tzinfo
from zoneinfo import ZoneInfo

import numpy as np

from firmware_bridge.block import Ints, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.tables.exports import Export
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.spellings import Parts, take_apart, wall_clock
from firmware_bridge.tables.write import Coded
from firmware_bridge.tables.zones import offsets, parse_zone
from firmware_bridge.times import DAY

_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


class StampReader:
    """Reads one file's stamps. `zone`, `order` and `stamps` are what its kind or its header implies."""

    def __init__(
        self, options: ReadOptions, export: Export, zone: str | None, order: str | None, stamps: str | None
    ) -> None:
        self._options, self._export = options, export
        self._zone = parse_zone(name) if (name := options.timezone or zone) else None
        self._order = options.date_order or order
        self.stamps = options.stamps or stamps
        self._unordered = self.unzoned = self.overruled = False
        self._in_repeat: dict[int, tuple[int, bool]] = {}

    def describe(self) -> str:
        if self.overruled:
            zone = f"read as {self._zone} in place of the zone that they state"
        else:
            zone = f"in {self._zone}" if self.unzoned else "in the zone that they state"
        order = f", {_ORDERS[self._order]}" if self._unordered and self._order else ""
        return f"{zone}{order}, marking each interval's {self.stamps or 'start'}"

    def read(self, column: Coded, lines: Ints, series: Ints) -> tuple[Ints, Mask, Mask]:
        """Each row's time, whether it is one, and whether the row is to be left out as part of a repeated hour."""
        parts = take_apart(column.names)
        wall, sound = wall_clock(parts, self._settle_order(parts, column, lines))
        wall, unzoned = wall * sound, sound & ~parts["zoned"]
        left_out = np.zeros(len(lines), bool)
        if self._zone is None:
            self._refuse(unzoned, column, lines, "has no time zone; give it with {}timezone, as Europe/Paris or UTC-5")
        if not self.stamps:
            advice = (
                "suggests that stamps mark the end of each interval; say so with {0}stamps end, or give {0}stamps start"
            )
            self._refuse(unzoned & (parts["clock"] == DAY), column, lines, advice)
        if self._zone is None or not (self._options.timezone or unzoned.any()):
            return (wall - parts["offset"])[column.codes], sound[column.codes], left_out
        before, after = offsets(wall, self._zone)
        stated = parts["zoned"] & (
            (parts["offset"] == before) | (parts["offset"] == after) | (not self._options.timezone)
        )
        if self._export.name and isinstance(self._zone, ZoneInfo):
            # Here a place's name more likely says where the instrument stands than that a service's clock is wrong.
            moved = np.where(parts["zoned"], ~stated, bool(self._export.zone) & (before != 0))
            advice = "is in a known zone already; leave out {}timezone, or give it a fixed offset to overrule that zone"
            self._refuse(sound & moved, column, lines, advice)
        self.unzoned |= bool(unzoned.any())
        self.overruled |= bool((sound & parts["zoned"] & ~stated).any())
        self._refuse_skipped(sound & ~stated & (before < after), wall, self._zone, column, lines)
        time = (wall - np.where(stated, parts["offset"], before))[column.codes]
        if (repeated := sound & ~stated & (before > after)).any():
            if not self._options.repeated_hour:
                advice = (
                    f"comes twice in {self._zone}, as daylight saving ends; settle it with {{}}repeated-hour "
                    "order, first, second or drop, or give a fixed offset if the clock never changes"
                )
                self._refuse(repeated, column, lines, advice)
            rows = np.flatnonzero(repeated[column.codes])
            left_out[rows] = self._options.repeated_hour == "drop"
            time[rows] += (before - after)[column.codes[rows]] * self._second_pass(time[rows], series[rows])
        return time, sound[column.codes], left_out

    def _settle_order(self, parts: Parts, column: Coded, lines: Ints) -> str:
        unordered = parts["unordered"] & parts["read"]
        if not unordered.any():
            return "dmy"
        self._unordered = True
        orders = ("dmy", "mdy", "ymd") if parts["short"].any() else ("dmy", "mdy")
        fits = {order: wall_clock(parts, order)[1] & unordered for order in orders}
        possible = np.any(list(fits.values()), axis=0)
        if self._order is None:
            whole = [order for order, fit in fits.items() if (fit == possible).all()]
            if not whole:
                raise InputError("some of its dates have the day first and some the month; write them all one way")
            if len(whole) > 1:
                ways, choices = " or ".join(map(_ORDERS.__getitem__, whole)), " or ".join(whole)
                self._refuse(possible, column, lines, f"may be {ways}; say which with {{}}date-order {choices}")
            self._order = whole[0]
        advice = f"is no date when read {_ORDERS[self._order]}; give the right {{}}date-order"
        self._refuse(possible & ~fits.get(self._order, np.False_), column, lines, advice)
        return self._order

    def _refuse_skipped(self, skipped: Mask, wall: Ints, zone: tzinfo, column: Coded, lines: Ints) -> None:
        if skipped.any() and self.stamps == "end":  # an interval may end at the very moment of the change
            skipped = skipped & np.not_equal(*offsets(wall - 1, zone))
        advice = (
            f"does not exist in {zone}, as daylight saving begins; "
            "for a clock that never changes, give {}timezone a fixed offset such as UTC+1"
        )
        self._refuse(skipped, column, lines, advice)

    def _second_pass(self, time: Ints, series: Ints) -> Mask:
        """By order, the second pass begins where the stamps of a series stop rising."""
        if self._options.repeated_hour != "order":
            return np.full(len(time), self._options.repeated_hour == "second")
        second = []
        for moment, who in zip(time.tolist(), series.tolist(), strict=True):
            last, turned = self._in_repeat.get(who, (-1, False))
            turned &= moment - last < DAY  # else this is another year's change
            if turned and moment < last:
                raise InputError(f"its rows are not in time order, so use {self._options.prefix}repeated-hour drop")
            self._in_repeat[who] = moment, turned or moment <= last
            second.append(turned or moment <= last)
        return np.array(second)

    def _refuse(self, which: Mask, column: Coded, lines: Ints, problem: str) -> None:
        if which.any() and (rows := np.flatnonzero(which[column.codes])).size:
            stamp = column.names[column.codes[rows[0]]].strip()
            raise InputError(f"line {lines[rows[0]]}: {stamp!r} {problem.format(self._options.prefix)}")
