"""`manifest.json`: what a calibration's two graphs take, what they have seen, and how well they did."""

from datetime import date
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

from firmware_bridge.errors import InputError
from firmware_bridge.times import Period, parse_time

FORMAT = 2
LONGEST_HISTORY_S = 14 * 86400
PREDICTION = "prediction"
WORKING_DAY = "working_day"

Basis = Literal["stock", "datasheet", "transfer", "colocation", "repaired"]
Percentiles = Annotated[list[float], Field(min_length=101, max_length=101)]  # 0 to 100
Seconds = Annotated[int, Field(ge=0, le=LONGEST_HISTORY_S)]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Calendar(_Part):
    """Makes an input 1 on working days and 0 on the others."""

    zone: str
    weekdays: tuple[Annotated[int, Field(ge=1, le=7)], ...] = (1, 2, 3, 4, 5)  # Monday is 1
    holidays: Annotated[tuple[date, ...], Field(max_length=5000)] = ()

    @field_validator("zone")
    @classmethod
    def _zone_is_known(cls, zone: str) -> str:
        try:
            ZoneInfo(zone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{zone!r} is not a time zone; write it like Europe/Paris") from None
        return zone


class Input(_Part):
    """One named input of the graphs.

    Without a span it is the field in the current window. With one it is the field's mean over `span_s`, ending
    `lag_s` before the current window. With `steps` it is that many such means, one after another, oldest first.
    """

    name: str
    field: str
    lag_s: Seconds = 0
    span_s: Seconds = 0
    steps: int | None = Field(default=None, ge=1)
    optional: bool = False  # the graphs take NaN for it
    calendar: Calendar | None = None  # the value comes from the window's date, not from the node

    @property
    def look_back_s(self) -> int:
        return self.lag_s + self.span_s * (self.steps or 1)

    @model_validator(mode="after")
    def _history_is_bounded(self) -> "Input":
        if (self.lag_s or self.steps) and not self.span_s:
            raise ValueError("a lag or steps need a span")
        if self.calendar and self.span_s:
            raise ValueError("a calendar has no history")
        if self.lag_s % 600 or self.span_s % 600 or self.look_back_s > LONGEST_HISTORY_S:
            raise ValueError("lag and span are multiples of 600 s and reach back 14 days at most")
        return self


class KeyInput(_Part):
    """The white box's strongest field, which Algorithm 1 watches."""

    field: str
    seen: tuple[float, float]  # beyond this range in the current window, the white box serves
    quantiles: Percentiles  # of its means over `averaging_s`


class Box(_Part):
    kind: str
    sha256: str
    details: dict[str, JsonValue] = {}  # such as coefficients: for people, not for serving


class Parent(_Part):
    """A node whose corrected values stood in for a reference."""

    node: str
    calibration: str
    basis: Basis


class Manifest(_Part):
    format: Literal[1, 2] = 2
    target: Literal["pm25", "no2", "pm10", "o3", "co", "so2"]
    basis: Basis
    inputs: Annotated[list[Input], Field(min_length=1, max_length=200)]
    white: Box
    black: Box
    key: KeyInput
    residual_limit: float = Field(gt=0)  # Algorithm 1's T1, µg/m³
    gain_drift: float = Field(default=0, ge=0)  # the standard deviation of the gain, long after the training
    upward: float = Field(default=1, ge=1)  # how many times as far the interval reaches above the value as below
    is_validated: bool = True  # against a reference, somewhere
    is_for_unknown_sensor: bool = False
    needs_station: bool = False  # it is only a start for self-calibration, and is not published without that
    averaging_s: int = Field(default=3600, ge=1, le=86400)
    # Of the training data's means over `averaging_s`, by field and for PREDICTION.
    quantiles: dict[str, Percentiles] = {}
    scores: dict[str, float] = {}  # on held-out time, of the served value: mae, rmse, bias, coverage, ...
    node: str | None = None
    trained_from: str | None = None
    trained_until: str | None = None
    excluded: tuple[tuple[str, str], ...] = ()  # from and until: what `train --exclude` kept out of that time
    parents: tuple[Parent, ...] = ()
    sources: dict[str, str] = {}  # the SHA-256 of each file that it was trained on, by the file's name
    made_by: str = ""  # aqgate's version
    note: str = ""

    @property
    def is_fitted(self) -> bool:
        """Whether it was fitted to its node, rather than being a formula for all of that kind."""
        return self.basis not in ("stock", "datasheet")

    @property
    def is_anchored(self) -> bool:
        """Whether it goes back to a reference instrument, rather than to nodes that only agree with one another."""
        return self.is_fitted and self.is_validated

    @property
    def trained_period(self) -> Period | None:
        if not self.trained_from or not self.trained_until:
            return None
        try:
            return Period(parse_time(self.trained_from), parse_time(self.trained_until))
        except InputError:  # a user's own manifest may say anything
            return None

    @property
    def excluded_periods(self) -> list[Period]:
        return [Period(parse_time(start), parse_time(end)) for start, end in self.excluded]
