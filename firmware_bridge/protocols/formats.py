"""What nodes send, as small tables: each Plantower model's words, and what is peculiar to well-known nodes."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from firmware_bridge.fields import WEATHER
from firmware_bridge.sensors import PmSensor

MASSES = ("pm1_cf1", "pm25_cf1", "pm10_cf1", "pm1_atm", "pm25_atm", "pm10_atm")
# Particles above that size in 0.1 L.
COUNTS = ("count_0_3um", "count_0_5um", "count_1um", "count_2_5um", "count_5um", "count_10um")

# A frame's data words in order; None is reserved or a status.
_PMSX003 = (*MASSES, *COUNTS, None)
PLANTOWER_MODELS: dict[str, tuple[str | None, ...]] = {
    "pms1003": _PMSX003,
    "pms3003": (*MASSES, None, None, None),
    "pms5003": _PMSX003,
    "pms5003s": (*MASSES, *COUNTS, "hcho_ugm3"),
    "pms5003st": (*MASSES, *COUNTS, "hcho_ugm3", *WEATHER, None, None),
    "pms5003t": (*MASSES, *COUNTS[:4], *WEATHER, None),
    "pms7003": _PMSX003,
    "pmsa003": _PMSX003,
    "pmsx003": _PMSX003,
}


@dataclass(frozen=True)
class JsonFormat:
    """The vocabulary reads a node's keys. A format adds only what their names do not say."""

    passes_others: bool = False  # a vendor's other keys hold its place and network, which are not ours to publish
    renames: Mapping[str, str] = field(default_factory=dict)  # a pattern for a key, and the name that it stands for
    pm_sensor: PmSensor | None = None
    plantower_signal: str = "raw"  # of a Plantower's mass whose key states none
    error_marks: tuple[float, ...] = ()
    channel_prefix: str = ""  # of the keys that only a node with two particle sensors sends
    ambient_humidity: Callable[[float, Mapping[str, object]], float] | None = None  # from `rh_pct` and the message

    def plain_name(self, key: str) -> str:
        for pattern, name in self.renames.items():
            if match := re.fullmatch(pattern, key, re.IGNORECASE):
                return match.expand(name)
        return key

    def has_two_channels(self, keys: Iterable[str]) -> bool:
        return bool(self.channel_prefix) and any(key.startswith(self.channel_prefix) for key in keys)

    def is_error_mark(self, name: str, value: float) -> bool:
        is_frost = value == -1 and name.startswith("temp_c")
        return value in self.error_marks and not is_frost


def _outside_airgradient(inside: float, message: Mapping[str, object]) -> float:
    """The maker's formula for its outdoor case. Over MQTT no model is named, but only indoor ones count PM10."""
    model = str(message.get("model", ""))
    is_indoor = not model.startswith("O-") if model else "pm10Count" in message
    return inside if is_indoor else 1.259 * inside + 7.34


def _outside_purpleair(inside: float, _: Mapping[str, object]) -> float:
    """Outdoors, its humidity tops out near 80 %, which is therefore saturated air."""
    return inside * 100 / 80


JSON_FORMATS = {
    "json": JsonFormat(passes_others=True),
    "airgradient": JsonFormat(
        renames={
            r"channels\.1\.(pm.*)": r"\1 a",
            r"channels\.2\.(pm.*)": r"\1 b",
            "pm003Count": "count_0_3um",
            "rhumCompensated": "rh_ambient_pct",
        },
        pm_sensor=PmSensor.PLANTOWER,
        plantower_signal="atm",
        error_marks=(-1, -1000, -1001),
        channel_prefix="channels.",
        ambient_humidity=_outside_airgradient,
    ),
    "tasmota": JsonFormat(
        renames={r"(.*\.)CF(1|2\.5|10)": r"\1PM\2 cf1", r".*\.PB0\.3": "count_0_3um"},
        plantower_signal="atm",
    ),
    "airrohr": JsonFormat(plantower_signal="atm", error_marks=(-1, -128)),
    "purpleair": JsonFormat(pm_sensor=PmSensor.PLANTOWER, ambient_humidity=_outside_purpleair),
    "esphome": JsonFormat(passes_others=True),
}
