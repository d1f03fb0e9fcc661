"""The plain words, and the colours, in which `status`, the pages and the reports speak. Nothing here needs numpy."""

import re
from typing import TYPE_CHECKING

from firmware_bridge.fields import FIELDS, SECOND_CHANNEL
from firmware_bridge.flags import Flag
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, Duration

if TYPE_CHECKING:
    from gateway.payloads import EventPayload

LABELS = {"pm25": "PM2.5", "pm10": "PM10", "no2": "NO₂", "o3": "O₃", "co": "CO", "so2": "SO₂"}
# For the categories of the European index, from good to extremely poor. No fault is ever shown in one of them.
AIR_COLOURS = ("#9be3c0", "#b9e07a", "#f5d547", "#f28c33", "#cf2f2a", "#6f1d78")

# How far a value can be trusted, by its `basis`.
BASES = {
    "stock": "a general curve for this kind of sensor",
    "datasheet": "the cell's data sheet alone, which is rough",
    "nearby": "what it learnt from a station across town",
    "transfer": "days spent beside a calibrated node",
    "colocation": "days spent beside a reference station",
    "repaired": "the reference station beside it",
}
_OTHER_SUBSTANCES = {"pm1": "PM1", "no": "NO"}
_KINDS = {"temperature": "the temperature", "humidity": "the humidity", "pressure": "the pressure", "co2": "CO₂"}


def subject_words(subject: str) -> str:
    """A target or a field as people call it: `pm25_cf1_b` is "the second PM2.5 sensor"."""
    if subject not in FIELDS:
        return LABELS.get(subject, subject)
    kind = FIELDS[subject].kind
    if kind in _KINDS:
        return _KINDS[kind]
    substance = subject.partition("_")[0]
    name = (LABELS | _OTHER_SUBSTANCES)[substance]
    article = "the second" if subject.endswith(SECOND_CHANNEL) else "the"
    return f"{article} {name} {'sensor' if kind == 'pm' else 'signal'}"


def flag_words(flag: Flag) -> str:
    return sentence(flag.meaning.words.format(subject_words(flag.subject)))


def flag_advice(flag: Flag) -> str:
    """Empty for a flag that asks nothing of the user."""
    return sentence(flag.meaning.advice.format(subject_words(flag.subject)))


def sentence(text: str) -> str:
    if not text:
        return ""
    return text[0].upper() + text[1:].removesuffix(".") + "."


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def length_words(length: Duration) -> str:
    """Rounded down, in a unit of which it holds two or more, or exactly one."""
    for unit, name in ((DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")):
        if length >= 2 * unit or length == unit:
            return counted(length // unit, name)
    return counted(max(length, 0) // SECOND, "second")


def event_words(event: "EventPayload") -> str:
    """Its message, with the subject's plain name, and without the two boxes of a calibration."""
    subject = event["subject"]
    if event["kind"] == "drift" and event["state"] == "watch" and event["cause"] == "beyond_calibration":
        return f"{subject_words(subject)} has left the range that its calibration knows best. Nothing to do."
    if subject not in FIELDS and subject not in LABELS:
        return event["message"]
    return sentence(re.sub(rf"\b{subject}\b", subject_words(subject), event["message"]))
