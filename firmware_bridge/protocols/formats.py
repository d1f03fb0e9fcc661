"""What nodes send, as small tables: each Plantower model's words, and the JSON keys of well-known nodes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MASSES = ("pm1_cf1", "pm25_cf1", "pm10_cf1", "pm1_atm", "pm25_atm", "pm10_atm")
# Particles above that size in 0.1 L.
COUNTS = ("count_0_3um", "count_0_5um", "count_1um", "count_2_5um", "count_5um", "count_10um")
_WEATHER = ("temp_c", "rh_pct")

# A frame's data words in order; None is reserved or a status.
_PMSX003 = (*MASSES, *COUNTS, None)
PLANTOWER_MODELS: dict[str, tuple[str | None, ...]] = {
    "pms1003": _PMSX003,
    "pms3003": (*MASSES, None, None, None),
    "pms5003": _PMSX003,
    "pms5003s": (*MASSES, *COUNTS, "hcho_ugm3"),
    "pms5003st": (*MASSES, *COUNTS, "hcho_ugm3", *_WEATHER, None, None),
    "pms5003t": (*MASSES, *COUNTS[:4], *_WEATHER, None),
    "pms7003": _PMSX003,
    "pmsa003": _PMSX003,
    "pmsx003": _PMSX003,
}


@dataclass(frozen=True)
class Source:
    """Where a field comes from: `value × scale + offset` of a key. Nested keys are joined by dots."""

    key: str
    scale: float = 1.0
    offset: float = 0.0


@dataclass(frozen=True)
class JsonFormat:
    sources: Mapping[str, tuple[Source, ...]] = field(default_factory=dict)  # by field; the first one present counts
    passes_others: bool = False  # a vendor's other keys hold its place and network, which are not ours to publish


Sources = dict[str, tuple[Source, ...]]


def _keys(*keys: str) -> tuple[Source, ...]:
    return tuple(Source(key) for key in keys)


def _json() -> Sources:
    """A bare pollutant's name is kept for the corrected value, so what a node sends under it is `_raw`."""
    return {
        "pm1_raw": _keys("pm1", "pm1.0"),
        "pm25_raw": _keys("pm25", "pm2.5", "pm2_5"),
        "pm10_raw": _keys("pm10"),
        "no2_raw": _keys("no2"),
        "o3_raw": _keys("o3"),
        "co_raw": _keys("co"),
        "so2_raw": _keys("so2"),
    }


def _airgradient() -> Sources:
    """With two sensors the top-level value is their mean, which would hide a dead one, so the channels come first."""
    masses = {
        "pm1_cf1": "pm01Standard",
        "pm25_cf1": "pm02Standard",
        "pm10_cf1": "pm10Standard",
        "pm1_atm": "pm01",
        "pm25_atm": "pm02",
        "pm10_atm": "pm10",
    }
    return {
        **{name: _keys(f"channels.1.{key}", key) for name, key in masses.items()},
        **{f"{name}_b": _keys(f"channels.2.{key}") for name, key in masses.items()},
        "count_0_3um": _keys("pm003Count"),
        "temp_c": _keys("atmp"),
        "rh_pct": _keys("rhum"),
        "co2_ppm": _keys("rco2"),
    }


def _tasmota() -> Sources:
    """Tasmota nests each value under the name of its chip."""
    plantowers = ("PMS5003", "PMS5003T", "PMS3003")
    weather_chips = ("BME280", "BME680", "SHT3X", "SHT4X", "AM2301", *plantowers)

    def under(chips: tuple[str, ...], key: str) -> tuple[Source, ...]:
        return tuple(Source(f"{chip}.{key}") for chip in chips)

    return {
        "pm1_cf1": under(plantowers, "CF1"),
        "pm25_cf1": under(plantowers, "CF2.5"),
        "pm10_cf1": under(plantowers, "CF10"),
        "pm1_atm": under(plantowers, "PM1"),
        "pm25_atm": under(plantowers, "PM2.5"),
        "pm10_atm": under(plantowers, "PM10"),
        "count_0_3um": under(plantowers, "PB0.3"),
        "temp_c": under(weather_chips, "Temperature"),
        "rh_pct": under(weather_chips, "Humidity"),
    }


def _airrohr() -> Sources:
    return {
        "pm1_atm": _keys("PMS_P0"),
        "pm25_atm": _keys("PMS_P2"),
        "pm10_atm": _keys("PMS_P1"),
        "pm25_raw": _keys("SDS_P2"),
        "pm10_raw": _keys("SDS_P1"),
        "temp_c": _keys("BME280_temperature", "SHT3X_temperature", "HTU21D_temperature", "temperature"),
        "rh_pct": _keys("BME280_humidity", "SHT3X_humidity", "HTU21D_humidity", "humidity"),
        "pressure_hpa": (Source("BME280_pressure", scale=0.01),),  # from Pa
    }


def _purpleair() -> Sources:
    masses = {
        "pm1_cf1": "pm1_0_cf_1",
        "pm25_cf1": "pm2_5_cf_1",
        "pm10_cf1": "pm10_0_cf_1",
        "pm1_atm": "pm1_0_atm",
        "pm25_atm": "pm2_5_atm",
        "pm10_atm": "pm10_0_atm",
    }
    return {
        **{name: _keys(key) for name, key in masses.items()},
        **{f"{name}_b": _keys(f"{key}_b") for name, key in masses.items()},
        "rh_pct": _keys("current_humidity"),
        "pressure_hpa": _keys("pressure"),
        "temp_c": (Source("current_temp_f", scale=5 / 9, offset=-160 / 9),),
    }


def _esphome() -> Sources:
    """ESPHome sends one value a topic. The key is the sensor's name in `<node>/sensor/<name>/state`."""
    return {
        "pm1_raw": _keys("pm_1_0", "pm1"),
        "pm25_raw": _keys("pm_2_5", "pm2_5", "pm25"),
        "pm10_raw": _keys("pm_10_0", "pm10"),
        "rh_pct": _keys("humidity"),
        "temp_c": _keys("temperature"),
    }


JSON_FORMATS = {
    "json": JsonFormat(_json(), passes_others=True),
    "airgradient": JsonFormat(_airgradient()),
    "tasmota": JsonFormat(_tasmota()),
    "airrohr": JsonFormat(_airrohr()),
    "purpleair": JsonFormat(_purpleair()),
    "esphome": JsonFormat(_esphome(), passes_others=True),
}
FORMATS = (*JSON_FORMATS, *PLANTOWER_MODELS)
