"""Each node's newest reading as `latest` shows it: completed with the values of its slower sensors.

A value is carried forward with its own time, for two of its sensor's intervals at most. After that its sensor counts as
silent, which is flagged. The readings themselves are never changed.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from pydantic_core import from_json

from firmware_bridge.fields import TARGETS, senses
from firmware_bridge.flags import Cause, Effect, Flag
from firmware_bridge.times import MINUTE, SECOND, Duration, Time, parse_time
from gateway.daemon.pace import LONGEST_PAUSE, first_patience
from gateway.payloads import Index, Reading, encode, estimates_of
from gateway.store import queries
from models.indices import US_SCALES, us_aqi

INTERVALS_TO_CARRY = 2
GAPS_REMEMBERED = 6
ASSUMED_INTERVAL = 5 * MINUTE  # at one-minute windows, until a sensor has spoken twice; it is Tasmota's
_NO_INPUT = {target: Flag.of(Cause.NO_INPUT, target) for target in TARGETS}
_OF_ANY_ESTIMATE = (Cause.FOG, Cause.MISSING)


@dataclass(slots=True)
class _LastValue:
    """Of one raw field or target."""

    reading: Reading
    time: Time
    gaps: tuple[Duration, ...] = ()

    def interval(self, window: Duration) -> Duration:
        """Short gaps come from a message that straddles two windows, and the longest may be an outage."""
        gaps = sorted(self.gaps)
        if not gaps:
            return max(window, min(ASSUMED_INTERVAL, ASSUMED_INTERVAL * window // MINUTE))
        return gaps[-2] if len(gaps) > GAPS_REMEMBERED // 2 else gaps[-1]


class _NodeValues:
    def __init__(self, reading: Reading, time: Time) -> None:
        self.newest = reading
        self._time = time
        self._first_time = time
        self._last: dict[str, _LastValue] = {}

    def completed(self, reading: Reading, time: Time, silent_ports: Iterable[str]) -> Reading:
        """Gives the reading itself where there is nothing to add."""
        self.newest = reading
        if time < self._time:  # the clock has stepped back, so no value's age is known
            self._last.clear()
            self._first_time = time
        self._time = time
        window = reading["seconds"] * SECOND
        targets = [target for target in TARGETS if target in reading]
        lacking = [target for target in targets if _NO_INPUT[target] in reading["flags"]]
        present = [*reading["raw"], *(target for target in targets if target not in lacking)]
        self._remember(present, time, window)
        silent = list(silent_ports)
        if len(present) == len(self._last) and not lacking and not silent:
            return reading

        latest = reading.copy()
        latest["raw"] = reading["raw"].copy()
        latest["flags"] = reading["flags"].copy()
        for name, last in self._last.items():
            if name in present:
                continue
            if time + window - last.time > INTERVALS_TO_CARRY * last.interval(window):
                continue
            if name in TARGETS:
                _carry_estimate(name, last.reading, latest)
            else:
                _carry_field(name, last.reading, latest)
        silent += [target for target in lacking if _NO_INPUT[target] in latest["flags"] and self._is_late(target, time)]
        _add_flags(latest, (Flag.of(Cause.SILENT, subject) for subject in silent))
        return latest

    def _remember(self, names: list[str], time: Time, window: Duration) -> None:
        for name in names:
            last = self._last.get(name)
            if not last:
                self._last[name] = _LastValue(self.newest, time)
                continue
            if 0 < time - last.time <= max(LONGEST_PAUSE, window):
                last.gaps = (*last.gaps, time - last.time)[-GAPS_REMEMBERED:]
            last.reading = self.newest
            last.time = time

    def _is_late(self, target: str, time: Time) -> bool:
        """A sensor whose interval is not known yet may just be slow."""
        last = self._last.get(target)
        if last and last.gaps:
            return True
        since = last.time if last else self._first_time
        return time - since >= first_patience(self.newest["seconds"] * SECOND)


class LatestReadings:
    def __init__(self) -> None:
        self.by_node: dict[str, Reading] = {}
        self._values: dict[str, _NodeValues] = {}

    def add(self, reading: Reading, time: Time, silent_ports: Iterable[str] = ()) -> None:
        node = reading["node"]
        if node not in self._values:
            self._values[node] = _NodeValues(reading, time)
        self.by_node[node] = self._values[node].completed(reading, time, silent_ports)

    def clear(self) -> None:
        self.by_node.clear()
        self._values.clear()

    def payload(self, node: str, stored: str) -> str:
        """`stored` is the node's newest reading, to which the store may have given flags or another time."""
        latest = self.by_node[node].copy()
        made = self._values[node].newest
        if latest == made:
            return stored
        as_stored = from_json(stored)
        taken_away = set(made["flags"]) - set(as_stored["flags"])
        latest["time"] = as_stored["time"]
        latest["flags"] = [flag for flag in latest["flags"] if flag not in taken_away]
        _add_flags(latest, (flag for flag in as_stored["flags"] if flag not in made["flags"]))
        return encode(latest)


def stored_latest(database: sqlite3.Connection) -> dict[str, Reading]:
    """What `latest` shows, by node, for a command that has only the store."""
    found = queries.latest(database)
    for node, newest in found.items():
        if any(flag in newest["flags"] for flag in _NO_INPUT.values()):
            time = parse_time(newest["time"])
            latest = LatestReadings()
            for earlier_time, earlier in queries.readings(
                database, [node], time - GAPS_REMEMBERED * LONGEST_PAUSE, time
            ):
                latest.add(earlier, earlier_time)
            latest.add(newest, time)
            found[node] = latest.by_node[node]
    return found


def _carry_field(name: str, source: Reading, latest: Reading) -> None:
    latest["raw"][name] = source["raw"][name]
    latest.setdefault("raw_times", {})[name] = source["time"]
    _add_flags(latest, (flag for flag in _flags(source) if flag.subject == name))


def _carry_estimate(target: str, source: Reading, latest: Reading) -> None:
    """What was doubtful about it stays so."""
    estimate = estimates_of(source)[target].copy()
    estimate["time"] = source["time"]
    cast(dict[str, Any], latest)[target] = estimate
    own_flags = [flag for flag in _flags(source) if flag.subject == target or senses(target, flag.subject)]
    latest["flags"] = [flag for flag in latest["flags"] if flag != _NO_INPUT[target]]
    _add_flags(latest, [*own_flags, *(flag for flag in _flags(source) if flag.cause in _OF_ANY_ESTIMATE)])

    is_valid = not any(flag.has(Effect.INVALIDATES) for flag in own_flags)
    counts = is_valid and target in US_SCALES and estimate["basis"] != "datasheet"
    if "index" not in latest and "index" in source:
        latest["index"] = source["index"].copy()
        latest["index"]["time"] = source["time"]
    elif "index" in latest and counts and estimate["value"] is not None:
        latest["index"] = _with_instant(latest["index"], target, estimate["value"])


def _with_instant(index: Index, target: str, ugm3: float) -> Index:
    """The hourly indices count a slow sensor already."""
    instant = int(us_aqi(target, np.array(ugm3)))
    index = index.copy()
    if instant > (index["us_aqi_instant"] or 0):
        index["us_aqi_instant"] = instant
        index["us_aqi_instant_pollutant"] = target
    return index


def _flags(reading: Reading) -> Iterator[Flag]:
    return map(Flag, reading["flags"])


def _add_flags(latest: Reading, flags: Iterable[str]) -> None:
    latest["flags"] = list(dict.fromkeys([*latest["flags"], *flags]))
