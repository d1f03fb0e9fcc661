"""The one table of flags: what each does to a value, and what a user should do about it.

A flag is written `cause` or `cause:subject`, where the subject is a field or a target. This module needs no numpy, so
that quick commands can explain a flag too.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import Self


class Cause(StrEnum):
    RANGE = "fault_range"
    STUCK = "fault_stuck"
    CELL = "fault_cell"
    IMPLAUSIBLE = "fault_implausible"
    DEAD = "fault_dead"
    SILENT = "fault_silent"
    CHANNEL = "fault_channel"
    NEIGHBOURS = "fault_neighbours"
    WARM_UP = "warm_up"
    SATURATED = "saturated"
    FOG = "fog"
    MISSING = "missing"
    NO_INPUT = "no_input"
    NO_CALIBRATION = "no_calibration"
    UNKNOWN_SENSOR = "unknown_sensor"
    FALLBACK = "calibration_fallback"
    REPAIR_HALTED = "repair_halted"
    REMOTE_REPAIR = "remote_repair"
    REFERENCE_SILENT = "reference_silent"
    REFERENCE_SHIFTED = "reference_shifted"
    SEEMS_INDOORS = "seems_indoors"
    PARTIAL = "partial"
    UNSYNCHRONISED = "clock_unsynchronised"
    RESTAMPED = "clock_restamped"
    REPEATED = "clock_repeated"
    NOT_STORED = "not_stored"
    NOT_CORRECTED = "not_corrected"


class Effect(Enum):
    WIDENS = auto()  # the interval of a value that rests on the subject
    SPOILS_LEARNING = auto()  # neither training nor repair learns from the window
    INVALIDATES = auto()  # the value is published, but stays out of means and indices


@dataclass(frozen=True)
class Meaning:
    """`{}` in a text stands for the flag's subject."""

    words: str
    effects: tuple[Effect, ...] = ()
    advice: str = ""  # a flag with advice is announced by an event


_DOUBTFUL = (Effect.WIDENS,)
_UNFIT_TO_LEARN_FROM = (Effect.WIDENS, Effect.SPOILS_LEARNING)
_INVALID = (Effect.WIDENS, Effect.SPOILS_LEARNING, Effect.INVALIDATES)

MEANINGS: Mapping[Cause, Meaning] = {
    # It has no effect of its own, because the impossible values themselves are left out.
    Cause.RANGE: Meaning(
        "{} gave impossible values",
        advice="{} gave values that no working sensor can. They are left out. Check the wiring, and the scale in the "
        "node's settings.",
    ),
    Cause.STUCK: Meaning(
        "{} is stuck",
        _INVALID,
        "{} has stopped moving. Power-cycle the node; if it stays stuck, clean or replace the sensor.",
    ),
    Cause.CELL: Meaning(
        "the cell behind {} has failed",
        _INVALID,
        "{} is far outside all that this cell has shown, so it has probably failed. Check its seat and replace it; "
        "then record that with `aqgate node`.",
    ),
    Cause.IMPLAUSIBLE: Meaning(
        "{} cannot be the air's",
        _INVALID,
        "{} gives values that cannot be the air's, so it is set aside. A humidity of zero means a dead sensor, and a "
        "temperature that jumped usually means that the node now sends °F.",
    ),
    Cause.DEAD: Meaning(
        "the {} sensor reads nothing in air that is not clean",
        _INVALID,
        "The {} sensor reads next to nothing, while its station shows that the air is not clean. Its fan or laser has "
        "probably failed, or its inlet is blocked.",
    ),
    # Only `latest` has it. Its subject is a target or a port.
    Cause.SILENT: Meaning("{} has fallen silent"),
    Cause.CHANNEL: Meaning(
        "{} disagrees with the other channel",
        _DOUBTFUL,
        "{} disagrees with the other channel, which is used alone. Clean or replace that sensor.",
    ),
    Cause.NEIGHBOURS: Meaning(
        "{} differs from the other nodes at this site",
        _DOUBTFUL,
        "{} has parted from the other nodes at this site. If nothing is burning beside this node, check its inlet "
        "and sensor.",
    ),
    Cause.WARM_UP: Meaning("{} is warming up", _UNFIT_TO_LEARN_FROM),
    Cause.SATURATED: Meaning("{} is at the top of the sensor's range", _UNFIT_TO_LEARN_FROM),
    Cause.FOG: Meaning("the sensor may be counting fog droplets", _DOUBTFUL),
    Cause.MISSING: Meaning("{} is missing or set aside"),
    Cause.NO_INPUT: Meaning("the {} sensor gave nothing"),
    Cause.NO_CALIBRATION: Meaning(
        "nothing can correct {}",
        advice="There is no calibration for {}, so only raw fields go out. Give the cell's constants in the settings, "
        "or run `aqgate train`.",
    ),
    Cause.UNKNOWN_SENSOR: Meaning("the kind of sensor is unknown, so {} gets a cautious correction"),
    Cause.FALLBACK: Meaning(
        "the usual calibration for {} cannot answer",
        advice="The calibration for {} cannot answer, so the next one in line serves. `aqgate check` says why.",
    ),
    Cause.REPAIR_HALTED: Meaning(
        "{} does not follow its station",
        advice="{} has stopped following its station, or suddenly differs from it by a large factor, so repair learns "
        "nothing for now. Check the feed, its unit and the sensor. If the node was moved, record that with `aqgate "
        "node place`.",
    ),
    Cause.REMOTE_REPAIR: Meaning(
        "{} is corrected from a nearby station",
        advice="The response of {} has changed against the nearby station by more than the air explains, and is "
        "being corrected roughly. Check the inlet and the sensor, then recalibrate.",
    ),
    Cause.REFERENCE_SILENT: Meaning(
        "the station has given no {} for days",
        advice="The station has given no value of {} for days, so repair learns nothing, and what it has learnt grows "
        "old. Check the feed with `aqgate check`.",
    ),
    Cause.REFERENCE_SHIFTED: Meaning(
        "the station's {} is an hour or more out of step",
        advice="The station's {} agrees far better with this node when it is shifted in time, which costs accuracy. "
        "Check the feed's TIMEZONE and STAMPS, daylight saving, and the gateway's clock.",
    ),
    Cause.SEEMS_INDOORS: Meaning(
        "the node seems to be indoors, so {} is not matched to a station",
        advice="This node's temperature is as steady as a room's, so {} learns nothing from the stations. If it is "
        "indoors, record that with `aqgate node place --indoors`.",
    ),
    Cause.PARTIAL: Meaning("only part of the window was heard"),
    Cause.UNSYNCHRONISED: Meaning("the gateway's clock was not synchronised"),
    Cause.RESTAMPED: Meaning("its time was corrected after the clock stepped"),
    Cause.REPEATED: Meaning("the clock gave this time twice"),
    Cause.NOT_STORED: Meaning("the disk could not be written"),
    Cause.NOT_CORRECTED: Meaning("a fault in aqgate kept it from being corrected"),
}


class Flag(str):
    """It is its own published text, so it sorts, compares and is written as that."""

    __slots__ = ()

    @classmethod
    def of(cls, cause: Cause, subject: str = "") -> Self:
        return cls(f"{cause}:{subject}" if subject else cause.value)

    @property
    def cause(self) -> str:
        """Equal to a Cause, unless the flag was read from a later release's output."""
        return self.partition(":")[0]

    @property
    def subject(self) -> str:
        return self.partition(":")[2]

    @property
    def meaning(self) -> Meaning:
        return _BY_TEXT.get(self.cause, _UNKNOWN)

    @property
    def is_fault(self) -> bool:
        """Whether it blames the hardware."""
        return self.startswith("fault_")

    def has(self, effect: Effect) -> bool:
        return effect in self.meaning.effects


_BY_TEXT = {cause.value: meaning for cause, meaning in MEANINGS.items()}
_UNKNOWN = Meaning("a flag that this release does not know")
