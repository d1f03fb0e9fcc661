"""`manifest.json`: what a calibration's two graphs take, what they have seen, and how well they did."""

from datetime import date
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

FORMAT = 1
LONGEST_HISTORY_S = 14 * 86400
PREDICTION = "prediction"
WORKING_DAY = "working_day"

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
    def reach_s(self) -> int:
        return self.lag_s + self.span_s * (self.steps or 1)

    @model_validator(mode="after")
    def _history_is_bounded(self) -> "Input":
        if (self.lag_s or self.steps) and not self.span_s:
            raise ValueError("a lag or steps need a span")
        if self.calendar and self.span_s:
            raise ValueError("a calendar has no history")
        if self.lag_s % 600 or self.span_s % 600 or self.reach_s > LONGEST_HISTORY_S:
            raise ValueError("lag and span are multiples of 600 s and reach back 14 days at most")
        return self


class KeyInput(_Part):
    """The white box's strongest field, which Algorithm 1 watches."""

    field: str
    seen: tuple[float, float]  # beyond this range in the current window, the white box serves
    quantiles: Annotated[list[float], Field(min_length=101, max_length=101)]  # of its means over `averaging_s`


class Box(_Part):
    kind: str
    sha256: str
    details: dict[str, JsonValue] = {}  # such as coefficients: for people, not for serving


class Manifest(_Part):
    format: Literal[1] = 1
    target: Literal["pm25", "no2", "pm10", "o3", "co", "so2"]
    basis: Literal["stock", "datasheet", "colocation", "repaired"]
    inputs: Annotated[list[Input], Field(min_length=1, max_length=200)]
    white: Box
    black: Box
    key: KeyInput
    residual_limit: float = Field(gt=0)  # Algorithm 1's T1, µg/m³
    averaging_s: int = Field(default=3600, ge=1, le=86400)
    # Percentiles 0 to 100 of the training data's means over `averaging_s`, by field and for PREDICTION.
    quantiles: dict[str, Annotated[list[float], Field(min_length=101, max_length=101)]] = {}
    scores: dict[str, float] = {}  # on held-out time, of the served value: mae, rmse, bias, coverage, ...
    node: str | None = None
    trained_from: str | None = None
    trained_until: str | None = None
    note: str = ""
