"""What each field is to the calibration of one target, and which of its past the black box takes."""

from collections.abc import Collection, Iterator
from enum import StrEnum
from typing import NamedTuple

from firmware_bridge.fields import FIELDS, auxiliary
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, Duration
from models.calibration.manifest import Input
from models.training.data.inputs import is_gas_signal, signals_of
from models.training.estimators.default.terms import PRIOR_STDS


class Role(StrEnum):
    OWN = "own"
    OTHER_SIZE = "other size"
    OXIDANT_CELL = "oxidant cell"  # NO₂ and O₃ cells answer to each other's gas
    OTHER_CELL = "other cell"
    AUXILIARY = "auxiliary"
    TEMPERATURE = "temperature"
    HUMIDITY = "humidity"
    OTHER = "other"


class LookBack(NamedTuple):
    """A mean over `span` that ends `lag` ago."""

    lag: Duration
    span: Duration


# Each means the same whether the rows are hours or minutes. An input is named after it, as in `rh_pct@3h`.
LOOK_BACKS = {
    "1h": LookBack(lag=30 * MINUTE, span=HOUR),
    "3h": LookBack(lag=30 * MINUTE, span=3 * HOUR),
    "1d": LookBack(lag=0, span=DAY),
    "3d": LookBack(lag=0, span=3 * DAY),
    "7d": LookBack(lag=0, span=7 * DAY),
}
TRANSIENT = "1h"  # a cell jumps when the weather changes quickly
_WEATHER_ROLES = {"temp_c": Role.TEMPERATURE, "rh_pct": Role.HUMIDITY}


def family_of(key: str) -> str:
    return "pm" if key.startswith("pm") else "gas"


def role_of(field: str, key: str) -> Role:
    if field == key:
        return Role.OWN
    if field in _WEATHER_ROLES:
        return _WEATHER_ROLES[field]
    if family_of(key) == "pm":
        return Role.OTHER_SIZE if field in FIELDS and FIELDS[field].kind == "pm" else Role.OTHER
    if field.endswith("_ae_mv"):
        return Role.AUXILIARY
    if not is_gas_signal(field):
        return Role.OTHER
    return Role.OXIDANT_CELL if field.startswith(("no2_", "o3_")) else Role.OTHER_CELL


def change_kind(field: str, key: str, look_back: str) -> str:
    return f"{family_of(key)}: {role_of(field, key)}, against {look_back}"


def look_back_of(spec: Input) -> str:
    return spec.name.partition("@")[2]


def extra_inputs(plain: tuple[Input, ...], spare: Collection[str], averaging: Duration) -> Iterator[Input]:
    """What the black box takes besides the plain inputs: the other particle sizes, and means from the past."""
    key = plain[0].field
    if family_of(key) == "pm":
        yield from _other_sizes(key, spare)
    if averaging == HOUR:
        yield from _past_means(key, [spec.field for spec in plain])


def _other_sizes(key: str, spare: Collection[str]) -> Iterator[Input]:
    channel = key.rpartition("_")[2]
    for size in ("pm1", "pm25", "pm10"):
        if not key.startswith(f"{size}_"):
            yield from (Input(name=name, field=name, optional=True) for name in signals_of(size, spare, channel))


def _past_means(key: str, fields: list[str]) -> Iterator[Input]:
    for field in fields:
        electrodes = [name for name in (field, auxiliary(field)) if name in fields]
        for label, (lag, span) in LOOK_BACKS.items():
            is_transient = family_of(key) == "gas" and field in _WEATHER_ROLES and label == TRANSIENT
            if is_transient or change_kind(field, key, label) in PRIOR_STDS:
                for name in electrodes:
                    yield Input(
                        name=f"{name}@{label}", field=name, lag_s=lag // SECOND, span_s=span // SECOND, optional=True
                    )
