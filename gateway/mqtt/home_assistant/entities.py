"""The entities of each device. Users' automations rest on their keys and names, so those never change."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

from firmware_bridge.fields import fields_of
from gateway.payloads import Reading
from models.indices import US_LEVELS

UGM3 = "\u00b5g/m³"  # with the micro sign, which old and new releases both accept
LONGEST_STATE = 255


@dataclass(frozen=True)
class Entity:
    """All but the key are the options of the same names in Home Assistant."""

    key: str
    name: str
    value_template: str
    platform: str = "sensor"
    device_class: str | None = None
    state_class: str | None = None
    entity_category: str | None = None
    unit_of_measurement: str | None = None
    suggested_display_precision: int | None = None
    options: Sequence[str] | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    device_class: str | None
    unit: str | None = UGM3
    decimals: int = 1


TARGET_MEASURES = {
    "pm25": Measure("PM2.5", "pm25"),
    "no2": Measure("NO₂", "nitrogen_dioxide"),
    "pm10": Measure("PM10", "pm10"),
    "o3": Measure("Ozone", "ozone"),
    "so2": Measure("SO₂", "sulphur_dioxide"),
    "co": Measure("CO", None),  # its class does not take µg/m³ in every release
}
WEATHER_MEASURES = {
    "temp_c": Measure("Temperature", "temperature", "°C"),
    "rh_pct": Measure("Humidity", "humidity", "%"),
    "pressure_hpa": Measure("Pressure", "atmospheric_pressure", "hPa"),
    "co2_ppm": Measure("CO₂", "carbon_dioxide", "ppm", decimals=0),
}
# By substance. Raw PM2.5 has no class, so that whatever looks for a device's PM2.5 finds the corrected one.
RAW_MEASURES = {"pm1": Measure("PM1", "pm1"), "pm25": Measure("PM2.5 raw", None)}
US_INDICES = {"us_aqi_nowcast": "US AQI (NowCast)", "us_aqi_instant": "US AQI (instant)"}
US_CATEGORIES = ("Good", "Moderate", "Unhealthy for sensitive groups", "Unhealthy", "Very unhealthy", "Hazardous")
_INDEX = "value_json.get('index', {})"


def parts_shown(reading: Reading) -> set[str]:
    """Name what a reading holds that has entities."""
    raw = reading["raw"]
    parts = {key for key in (*TARGET_MEASURES, "index") if key in reading} | (WEATHER_MEASURES.keys() & raw.keys())
    for substance in RAW_MEASURES:
        parts.update(fields_of(substance, raw))
    return parts


def node_entities(parts: Set[str]) -> Iterator[Entity]:
    for target, measure in TARGET_MEASURES.items():
        if target in parts:
            yield from _of_target(target, measure)
    for substance, measure in RAW_MEASURES.items():
        if fields := fields_of(substance, parts, prefer="atm"):
            first_present = f"{fields} | select('in', value_json.raw) | first | default('')"
            yield _measured(f"{substance}_raw", measure, f"value_json.raw.get({first_present})")
    if "index" in parts:
        yield from _of_indices()
    for field, measure in WEATHER_MEASURES.items():
        if field in parts:
            yield _measured(field, measure, f"value_json.raw.get('{field}')")
    yield _problem("fault", "Sensor fault", "'fault_' in value_json.flags | join(' ')")
    yield _diagnostic("flags", "Flags", _listed("value_json.flags"))
    yield _diagnostic("samples", "Samples", "value_json.samples")


def gateway_entities(has_feeds: bool) -> Iterator[Entity]:
    yield _problem("store_problem", "Store problem", "value_json.store.state != 'ok'")
    yield _diagnostic("store", "Store", "value_json.store.state")
    yield _measured("store_size", Measure("Store size", "data_size", "MB"), "value_json.store.mb")
    yield _measured("backlog", Measure("Backlog", None, "messages", decimals=0), "value_json.backlog")
    yield _diagnostic("lost", "Lost messages", "value_json.lost")
    yield _problem("clock_problem", "Clock problem", "not value_json.clock_synchronised")
    if has_feeds:
        down = "value_json.get('feeds', {}).items() | selectattr(1) | map('join', ': ') | list"
        unlearnt = "value_json.get('repair', []) | selectattr('is_problem') | map(attribute='message') | list"
        yield _problem("feed_problem", "Feed problem", f"({down}) or ({unlearnt})")
        yield _diagnostic("feeds", "Feeds", _listed(f"(({down}) + ({unlearnt})) | unique", when_empty="ok"))


def _of_target(target: str, measure: Measure) -> Iterator[Entity]:
    estimate = f"value_json.get('{target}', {{}})"
    name = measure.name
    yield _measured(target, measure, f"{estimate}.get('value')")
    # Smoke is the air's problem, not the sensor's.
    drifted = f"{estimate}.get('drift') == 'drifted' and {estimate}.get('cause') != 'beyond_calibration'"
    yield _problem(f"{target}_drift", f"{name} drift", drifted)
    for end in ("low", "high"):
        yield _diagnostic(f"{target}_{end}", f"{name} interval {end}", f"{estimate}.get('{end}')", UGM3)
    yield _diagnostic(f"{target}_by", f"{name} model", f"{estimate}.get('by')")
    yield _diagnostic(f"{target}_basis", f"{name} calibration", f"{estimate}.get('basis')")


def _of_indices() -> Iterator[Entity]:
    for key, name in US_INDICES.items():
        yield _measured(key, Measure(name, "aqi", None, decimals=0), f"{_INDEX}.get('{key}')")
    yield Entity("european", "European index", _template(f"{_INDEX}.get('european_name')"))
    # Of this window, so that the words never disagree with the values beside them.
    aqi = f"{_INDEX}.get('us_aqi_instant')"
    tops = US_LEVELS[:-1].tolist()
    category = f"{list(US_CATEGORIES)}[{tops} | select('<', {aqi}) | list | length] if {aqi} is number else None"
    yield Entity("category", "Air quality", _template(category), device_class="enum", options=US_CATEGORIES)
    names = {target: measure.name for target, measure in TARGET_MEASURES.items()}
    yield _diagnostic("pollutant", "Main pollutant", f"{names}.get({_INDEX}.get('us_aqi_instant_pollutant'))")


def _template(expression: str) -> str:
    return f"{{{{ {expression} }}}}"


def _listed(items: str, when_empty: str = "none") -> str:
    return f"({items} | join(', '))[:{LONGEST_STATE}] or '{when_empty}'"


def _measured(key: str, measure: Measure, expression: str) -> Entity:
    rounded = f"number | round({measure.decimals})" if measure.decimals else "number | round | int"
    return Entity(
        key,
        measure.name,
        f"{{% set number = {expression} %}}" + _template(f"{rounded} if number is number else None"),
        device_class=measure.device_class,
        state_class="measurement",
        unit_of_measurement=measure.unit,
        suggested_display_precision=measure.decimals,
    )


def _diagnostic(key: str, name: str, expression: str, unit: str | None = None) -> Entity:
    return Entity(key, name, _template(expression), entity_category="diagnostic", unit_of_measurement=unit)


def _problem(key: str, name: str, condition: str) -> Entity:
    return Entity(key, name, _template(f"'ON' if {condition} else 'OFF'"), "binary_sensor", device_class="problem")
