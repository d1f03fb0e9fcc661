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


def _keys(**keys: str | tuple[str, ...]) -> dict[str, tuple[Source, ...]]:
    return {name: tuple(map(Source, (key,) if isinstance(key, str) else key)) for name, key in keys.items()}


_AIRGRADIENT = dict(zip(MASSES, ("pm01Standard", "pm02Standard", "pm10Standard", "pm01", "pm02", "pm10"), strict=True))
_TASMOTA = dict(zip(MASSES, ("CF1", "CF2.5", "CF10", "PM1", "PM2.5", "PM10"), strict=True))
_PURPLEAIR = dict(
    zip(MASSES, ("pm1_0_cf_1", "pm2_5_cf_1", "pm10_0_cf_1", "pm1_0_atm", "pm2_5_atm", "pm10_0_atm"), strict=True)
)
_TASMOTA_PLANTOWERS = ("PMS5003", "PMS5003T", "PMS3003")
_TASMOTA_WEATHER = ("BME280", "BME680", "SHT3X", "SHT4X", "AM2301", *_TASMOTA_PLANTOWERS)
_AIRROHR_WEATHER = ("BME280_", "SHT3X_", "HTU21D_", "")

JSON_FORMATS = {
    "json": JsonFormat(
        _keys(pm1_raw=("pm1", "pm1.0"), pm25_raw=("pm25", "pm2.5", "pm2_5"), pm10_raw="pm10")
        | _keys(**{f"{gas}_raw": gas for gas in ("no2", "o3", "co", "so2")}),
        passes_others=True,
    ),
    "airgradient": JsonFormat(
        # With two sensors the top-level value is their mean, which would hide a dead one.
        _keys(**{name: (f"channels.1.{key}", key) for name, key in _AIRGRADIENT.items()})
        | _keys(**{f"{name}_b": f"channels.2.{key}" for name, key in _AIRGRADIENT.items()})
        | _keys(count_0_3um="pm003Count", temp_c="atmp", rh_pct="rhum", co2_ppm="rco2")
    ),
    "tasmota": JsonFormat(
        _keys(**{name: tuple(f"{chip}.{key}" for chip in _TASMOTA_PLANTOWERS) for name, key in _TASMOTA.items()})
        | _keys(
            count_0_3um=tuple(f"{chip}.PB0.3" for chip in _TASMOTA_PLANTOWERS),
            temp_c=tuple(f"{chip}.Temperature" for chip in _TASMOTA_WEATHER),
            rh_pct=tuple(f"{chip}.Humidity" for chip in _TASMOTA_WEATHER),
        )
    ),
    "airrohr": JsonFormat(
        _keys(pm1_atm="PMS_P0", pm25_atm="PMS_P2", pm10_atm="PMS_P1", pm25_raw="SDS_P2", pm10_raw="SDS_P1")
        | _keys(
            temp_c=tuple(f"{chip}temperature" for chip in _AIRROHR_WEATHER),
            rh_pct=tuple(f"{chip}humidity" for chip in _AIRROHR_WEATHER),
        )
        | {"pressure_hpa": (Source("BME280_pressure", 0.01),)}
    ),
    "purpleair": JsonFormat(
        _keys(**_PURPLEAIR, **{f"{name}_b": f"{key}_b" for name, key in _PURPLEAIR.items()})
        | _keys(rh_pct="current_humidity", pressure_hpa="pressure")
        | {"temp_c": (Source("current_temp_f", 5 / 9, -160 / 9),)}
    ),
    # One value a topic; the key is the sensor's name in `<node>/sensor/<name>/state`.
    "esphome": JsonFormat(
        _keys(
            pm1_raw=("pm_1_0", "pm1"),
            pm25_raw=("pm_2_5", "pm2_5", "pm25"),
            pm10_raw=("pm_10_0", "pm10"),
            rh_pct="humidity",
            temp_c="temperature",
        ),
        passes_others=True,
    ),
}
FORMATS = (*JSON_FORMATS, *PLANTOWER_MODELS)
