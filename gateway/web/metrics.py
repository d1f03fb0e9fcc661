"""Prometheus' text format. Labels need no escaping, since names and fields are checked where they come in."""

from collections.abc import Iterator
from typing import NamedTuple

from firmware_bridge.flags import Flag
from firmware_bridge.times import SECOND, parse_time
from gateway.overview import GatewayView, NodeView
from gateway.payloads import Health, Reading
from gateway.store.rows import DRIFT_STATES

HELP = {
    "stalled": "1 while no window closes",
    "broker_connected": "1 while the broker is connected",
    "clock_synchronised": "1 while the clock is synchronised",
    "backlog": "Messages that wait for the broker",
    "lost_total": "Undelivered messages dropped for want of room",
    "readings_total": "Readings made since the start",
    "store_bytes": "Size of the store",
    "store_writable": "0 while readings wait in memory",
    "port_online": "1 while the port gives samples",
    "samples_total": "Lines or frames accepted",
    "refused_total": "Lines, frames or values refused",
    "needs_visit": "1 while a port, a sensor or a drift needs someone at the node",
    "reading_timestamp_seconds": "Start of the node's latest window",
    "fault": "1 while the node's latest reading has a fault flag",
    "value_ugm3": "Corrected value",
    "low_ugm3": "Lower end of the 90 % interval",
    "high_ugm3": "Upper end of the 90 % interval",
    "drift": "0 ok, 1 watch, 2 drifted",
    "white_box_serving": "1 while the white box serves",
    "us_aqi_instant": "US AQI of the latest window alone",
    "us_aqi_nowcast": "US AQI by NowCast",
    "european_index": "European index of the last hour, from 1, good, to 6",
    "raw": "Uncorrected field",
}


class Metric(NamedTuple):
    name: str
    value: float | None  # one without a value is left out
    labels: str = ""


def exposition(health: Health, gateway: GatewayView) -> str:
    metrics = [Metric("stalled", bool(gateway.silence)), *_of_health(health)]
    for node in gateway.nodes:
        metrics += _of_node(node)
    families: dict[str, list[str]] = {}
    for name, value, labels in metrics:
        if value is not None:
            braced = f"{{{labels}}}" if labels else ""
            families.setdefault(name, []).append(f"aqgate_{name}{braced} {float(value)!r}")
    lines = []
    for name, samples in families.items():
        kind = "counter" if name.endswith("_total") else "gauge"
        lines += [f"# HELP aqgate_{name} {HELP[name]}", f"# TYPE aqgate_{name} {kind}", *samples]
    return "\n".join(lines) + "\n"


def _of_health(health: Health) -> Iterator[Metric]:
    yield Metric("broker_connected", bool(health["protocol"]))
    yield Metric("clock_synchronised", health["clock_synchronised"])
    yield Metric("backlog", health["backlog"])
    yield Metric("lost_total", health["lost"])
    yield Metric("readings_total", health["readings"])
    yield Metric("store_bytes", health["store"]["mb"] * 1e6)
    yield Metric("store_writable", health["store"]["state"] != "memory")
    for name, port in health["ports"].items():
        labels = f'port="{name}"'
        yield Metric("port_online", port["online"], labels)
        yield Metric("samples_total", port["samples"], labels)
        yield Metric("refused_total", port["refused"], labels)


def _of_node(node: NodeView) -> Iterator[Metric]:
    labels = f'node="{node.name}"'
    yield Metric("needs_visit", bool(node.visits), labels)
    if not node.reading:
        return
    yield Metric("reading_timestamp_seconds", parse_time(node.reading["time"]) / SECOND, labels)
    if not node.is_current:  # Prometheus would record an old value as current for ever
        return
    yield from _of_reading(node.reading, labels)
    for value in node.values:
        estimate = value.estimate
        if estimate["drift"]:
            of_target = f'{labels},target="{value.target}"'
            yield Metric("value_ugm3", estimate["value"], of_target)
            yield Metric("low_ugm3", estimate["low"], of_target)
            yield Metric("high_ugm3", estimate["high"], of_target)
            yield Metric("drift", DRIFT_STATES.index(estimate["drift"]), of_target)
            yield Metric("white_box_serving", estimate["by"] == "white", of_target)


def _of_reading(reading: Reading, labels: str) -> Iterator[Metric]:
    yield Metric("fault", any(Flag(flag).is_fault for flag in reading["flags"]), labels)
    for field, value in reading["raw"].items():
        yield Metric("raw", value, f'{labels},field="{field}"')
    if index := reading.get("index"):
        yield Metric("us_aqi_instant", index["us_aqi_instant"], labels)
        yield Metric("us_aqi_nowcast", index["us_aqi_nowcast"], labels)
        yield Metric("european_index", index["european_hourly"], labels)
