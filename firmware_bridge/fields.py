"""The fields that aqgate knows by name, with their units and the values that a working sensor can give."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Literal

TARGETS = ("pm25", "no2", "pm10", "o3", "co", "so2")
GASES = ("no2", "o3", "no", "co", "so2")
WEATHER = ("temp_c", "rh_pct")
SECOND_CHANNEL = "_b"
# A sensor's signals, best first for a fit: CF=1 is nearer to linear than the atmospheric channel.
SIGNALS = ("cf1", "atm", "we_mv", "diff_mv", "na", "raw")
# In CSV, a corrected value's column is followed by these, as in `pm25_low`.
ESTIMATE_PARTS = ("low", "high", "by", "white", "black", "drift", "calibration", "repair", "valid")

# Larger numbers are no measurement, and would swamp the running sums that they enter.
LARGEST_VALUE = 1e12

# µg/m³ for one ppb at 20 °C and 1013 hPa, the EU's convention.
UGM3_PER_PPB = {"no2": 1.9125, "o3": 1.9953, "no": 1.2474, "co": 1.1644, "so2": 2.6632}


@dataclass(frozen=True)
class Field:
    kind: Literal["pm", "cell", "temperature", "humidity", "pressure", "co2"]
    unit: str
    low: float
    high: float


_CELL_SIGNALS = {
    "we_mv": Field("cell", "mV", -5000, 5000),
    "ae_mv": Field("cell", "mV", -5000, 5000),
    "diff_mv": Field("cell", "mV", -5000, 5000),
    "na": Field("cell", "nA", -1e5, 1e5),
    "raw": Field("cell", "", -1e9, 1e9),
}
_FIRST_CHANNELS = {
    **{
        f"{size}_{channel}": Field("pm", "µg/m³", 0, 20000)
        for size in ("pm1", "pm25", "pm10")
        for channel in ("cf1", "atm", "raw")
    },
    **{f"{gas}_{signal}": field for gas in GASES for signal, field in _CELL_SIGNALS.items()},
    "temp_c": Field("temperature", "°C", -60, 85),
    "rh_pct": Field("humidity", "%", 0, 105),  # working sensors overshoot a little in fog
    "rh_ambient_pct": Field("humidity", "%", 0, 105),  # outside a case that is warmer than the air
    "pressure_hpa": Field("pressure", "hPa", 300, 1100),
    "co2_ppm": Field("co2", "ppm", 100, 50000),
}
FIELDS = _FIRST_CHANNELS | {name + SECOND_CHANNEL: field for name, field in _FIRST_CHANNELS.items()}


def senses(target: str, field: str) -> bool:
    """Whether a field comes from the sensor for this target."""
    return field in FIELDS and field.startswith(target + "_")


def fields_of(substance: str, available: Container[str], prefer: str = SIGNALS[0]) -> list[str]:
    """The available fields of that substance's sensor, best first. What people see should `prefer` "atm"."""
    names = dict.fromkeys(f"{substance}_{signal}" for signal in (prefer, *SIGNALS))
    return [name for name in names if name in available and name in FIELDS]


def other_channel(field: str) -> str:
    if field.endswith(SECOND_CHANNEL):
        return field.removesuffix(SECOND_CHANNEL)
    return field + SECOND_CHANNEL


def auxiliary(field: str) -> str:
    """The auxiliary electrode of a working one; empty for any other field."""
    return field.replace("_we_mv", "_ae_mv") if field.endswith("_we_mv") else ""
