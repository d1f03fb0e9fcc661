"""Home Assistant's MQTT discovery: one device a node, made from what its readings hold."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from gateway.config.nodes import port_spec
from gateway.config.settings import Settings
from gateway.payloads import encode
from gateway.store.schema import Message

UGM3 = "\u00b5g/m³"  # with the micro sign, which old and new releases both accept
TARGETS = {
    "pm25": ("PM2.5", "pm25"),
    "no2": ("NO₂", "nitrogen_dioxide"),
    "pm10": ("PM10", "pm10"),
    "o3": ("Ozone", "ozone"),
    "so2": ("SO₂", "sulphur_dioxide"),
    "co": ("CO", None),  # its class does not take µg/m³ in every release
}
WEATHER = {
    "temp_c": ("Temperature", "temperature", "°C"),
    "rh_pct": ("Humidity", "humidity", "%"),
    "pressure_hpa": ("Pressure", "atmospheric_pressure", "hPa"),
    "co2_ppm": ("CO₂", "carbon_dioxide", "ppm"),
}
INDICES = {"us_aqi_nowcast": "US AQI (NowCast)", "us_aqi_instant": "US AQI (instant)"}

Component = dict[str, Any]


class Discovery:
    def __init__(self, settings: Settings) -> None:
        self.birth_topic = f"{settings.home_assistant_prefix}/status"
        self.announced: dict[str, str] = {}  # by topic
        self._settings = settings
        self._parts: dict[str, set[str]] = {}

    def removals(self, nodes: Iterable[str]) -> list[tuple[str, str]]:
        return [(self._topic(node), "") for node in nodes]

    def news(self, latest: Message) -> list[tuple[str, str]]:
        """The node's configuration, if this reading shows something that it lacks. Entities are never taken away."""
        if latest.node not in self._settings.node_names:
            return []
        reading = from_json(latest.payload)
        shown = (
            (TARGETS.keys() & reading.keys()) | (WEATHER.keys() & reading["raw"].keys()) | ({"index"} & reading.keys())
        )
        if latest.node in self._parts and shown <= self._parts[latest.node]:
            return []
        self._parts.setdefault(latest.node, set()).update(shown)
        topic = self._topic(latest.node)
        self.announced[topic] = encode(self._device(latest.node))
        return [(topic, self.announced[topic])]

    def _identifier(self, node: str) -> str:
        return re.sub(r"[^A-Za-z0-9_-]", "-", f"aqgate_{self._settings.id}__{node}")

    def _topic(self, node: str) -> str:
        return f"{self._settings.home_assistant_prefix}/device/{self._identifier(node)}/config"

    def _device(self, node: str) -> dict[str, Any]:
        root, identifier = f"aqgate/{self._settings.id}", self._identifier(node)
        expiry = round(port_spec(self._settings, node).timeout_seconds + 2 * self._settings.window_seconds)
        return {
            "device": {"identifiers": [identifier], "name": node, "model": f"aqgate node on {self._settings.id}"},
            "origin": {"name": "aqgate"},
            "state_topic": f"{root}/nodes/{node}/latest",
            "availability": [{"topic": f"{root}/status"}, {"topic": f"{root}/nodes/{node}/status"}],
            "availability_mode": "all",
            "components": {
                key: {"platform": "sensor", "unique_id": f"{identifier}_{key}", "expire_after": expiry}
                | {name: value for name, value in component.items() if value is not None}
                for key, component in _components(self._parts[node])
            },
        }


def _components(parts: set[str]) -> Iterator[tuple[str, Component]]:
    for target, (name, device_class) in TARGETS.items():
        if target in parts:
            estimate = f"value_json.get('{target}', {{}})"
            yield target, _measurement(name, f"{estimate}.get('value')", device_class, UGM3)
            # Smoke is the air's problem, not the sensor's.
            drifted = f"{estimate}.get('drift') == 'drifted' and {estimate}.get('cause') != 'beyond_calibration'"
            yield f"{target}_drift", _problem(f"{name} drift", drifted)
            for key, label in (("low", "interval low"), ("high", "interval high")):
                yield f"{target}_{key}", _diagnostic(f"{name} {label}", f"{estimate}.get('{key}')", UGM3)
            yield f"{target}_by", _diagnostic(f"{name} model", f"{estimate}.get('by')")
            yield f"{target}_basis", _diagnostic(f"{name} calibration", f"{estimate}.get('basis')")
    if "index" in parts:
        for key, name in INDICES.items():
            yield key, _measurement(name, f"value_json.get('index', {{}}).get('{key}')", "aqi")
        yield "european", _sensor("European index", "value_json.get('index', {}).get('european_name')")
    for field, (name, device_class, unit) in WEATHER.items():
        if field in parts:
            yield field, _measurement(name, f"value_json.raw.get('{field}')", device_class, unit)
    yield "fault", _problem("Sensor fault", "'fault_' in value_json.flags | join(' ')")
    yield "flags", _diagnostic("Flags", "(value_json.flags | join(', '))[:255] or 'none'")
    yield "samples", _diagnostic("Samples", "value_json.samples")


def _sensor(name: str, expression: str, **more: str | None) -> Component:
    return {"name": name, "value_template": f"{{{{ {expression} }}}}", **more}


def _measurement(name: str, expression: str, device_class: str | None, unit: str | None = None) -> Component:
    return _sensor(name, expression, device_class=device_class, unit_of_measurement=unit, state_class="measurement")


def _diagnostic(name: str, expression: str, unit: str | None = None) -> Component:
    return _sensor(name, expression, entity_category="diagnostic", unit_of_measurement=unit)


def _problem(name: str, condition: str) -> Component:
    return _sensor(name, f"'ON' if {condition} else 'OFF'", platform="binary_sensor", device_class="problem")
