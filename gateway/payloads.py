"""What goes out on the topics. These types are the contract, and `aqgate schema` is made from them.

Nothing here needs numpy, so that quick commands can use them too.
"""

from typing import Literal, NotRequired, cast

from pydantic_core import to_json
from typing_extensions import TypedDict  # pydantic reads typing's only from Python 3.12

from firmware_bridge.fields import TARGETS


class Estimate(TypedDict):
    """A corrected value in µg/m³. Where no honest value exists all is null, and a flag says why."""

    value: float | None
    low: float | None
    high: float | None
    by: Literal["white", "black"] | None
    white: float | None
    black: float | None
    drift: Literal["ok", "watch", "drifted"] | None
    cause: NotRequired[str]
    time: NotRequired[str]  # on `latest`, of a value that is carried forward from an earlier window
    repair: NotRequired[float]  # `value` is the serving box's plus this
    validated: NotRequired[Literal[False]]  # its curve was never checked against a reference
    calibration: str | None
    basis: Literal["stock", "datasheet", "nearby", "transfer", "colocation", "repaired"] | None


class Index(TypedDict):
    """Each is that of the worst pollutant, which it names. The hourly ones are null until there are hours enough."""

    us_aqi_instant: int | None
    us_aqi_instant_pollutant: NotRequired[str | None]
    us_aqi_nowcast: int | None
    us_aqi_nowcast_pollutant: NotRequired[str | None]
    european_hourly: int | None
    european_hourly_pollutant: NotRequired[str | None]
    european_name: str | None
    time: NotRequired[str]  # as in an Estimate


class Reading(TypedDict):
    """One window of one node, on `reading` and `latest`."""

    time: str
    gateway: str
    node: str
    samples: int
    seconds: int
    pm25: NotRequired[Estimate]
    no2: NotRequired[Estimate]
    pm10: NotRequired[Estimate]
    o3: NotRequired[Estimate]
    co: NotRequired[Estimate]
    so2: NotRequired[Estimate]
    index: NotRequired[Index]
    raw: dict[str, float]
    raw_times: NotRequired[dict[str, str]]  # on `latest`, of the fields that are carried forward
    flags: list[str]


class EventPayload(TypedDict):
    """One change of state, on `event`."""

    time: str
    gateway: NotRequired[str]
    node: str | None
    kind: str
    state: str
    cause: str
    subject: str
    message: str


class PortHealth(TypedDict):
    online: bool
    samples: int
    refused: int
    pause_seconds: NotRequired[int | None]  # between its messages: 0 if it speaks steadily, null until that is known
    problem: str | None
    unmapped: str | None  # the keys that give no known field, each with the setting that would map it
    part_of: str | None  # the node that it belongs to, if it is not one itself


StoreState = Literal["ok", "nearly_full", "memory", "damaged"]


class StoreHealth(TypedDict):
    state: StoreState
    mb: float
    max_mb: float  # the cap, or less where the disk has no room for that
    problem: str | None
    damaged: NotRequired[int]  # messages that damage has taken, over the store's life
    to_migrate: NotRequired[int]  # messages that are still stored in the former format


class RepairHealth(TypedDict):
    """What one node has learnt about one target from its stations, or why it has not."""

    node: str
    target: str
    state: str
    is_problem: bool
    stations: list[str]
    values_learnt: int
    change: float  # the mean correction over the last day, in µg/m³
    message: str


class Health(TypedDict):
    """The gateway's own state, on `health`. Counters run from its start, but `lost` from the store's."""

    time: str
    gateway: str
    uptime_seconds: int
    clock_synchronised: bool
    protocol: Literal["5", "3.1.1"] | None
    broker_problem: NotRequired[str | None]
    readings: int
    backlog: int
    lost: int
    denied: list[str]
    store: StoreHealth
    ports: dict[str, PortHealth]
    feeds: NotRequired[dict[str, str | None]]  # by station, why its feed cannot be read
    repair: NotRequired[list[RepairHealth]]


def estimates_of(reading: Reading) -> dict[str, Estimate]:
    """By target."""
    return {target: cast(Estimate, reading.get(target)) for target in TARGETS if reading.get(target)}


def encode(payload: object) -> str:
    return to_json(payload, inf_nan_mode="null").decode()
