"""Prometheus' text format. Labels need no escaping, since names and fields are checked where they come in."""

from collections.abc import Iterator, Mapping

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import SECOND, parse_time
from gateway.payloads import Health, Reading, estimates_of
from gateway.store.rows import DRIFT_STATES

HELP = {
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
    "reading_timestamp_seconds": "Start of the node's latest window",
    "fault": "1 while the node's latest reading has a fault flag",
    "value_ugm3": "Corrected value",
    "low_ugm3": "Lower end of the 90 % interval",
    "high_ugm3": "Upper end of the 90 % interval",
    "drift": "0 ok, 1 watch, 2 drifted",
    "white_box_serving": "1 while the white box serves",
    "raw": "Uncorrected field",
}


def exposition(health: Health, latest: Mapping[str, Reading | None]) -> str:
    families: dict[str, list[str]] = {}
    for name, labels, value in _samples(health, latest):
        families.setdefault(name, []).append(f"aqgate_{name}{labels and f'{{{labels}}}'} {float(value)!r}\n")
    return "".join(
        f"# HELP aqgate_{name} {HELP[name]}\n# TYPE aqgate_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        + "".join(lines)
        for name, lines in families.items()
    )


def _samples(health: Health, latest: Mapping[str, Reading | None]) -> Iterator[tuple[str, str, float]]:
    yield "broker_connected", "", bool(health["protocol"])
    yield "clock_synchronised", "", health["clock_synchronised"]
    yield "backlog", "", health["backlog"]
    yield "lost_total", "", health["lost"]
    yield "readings_total", "", health["readings"]
    yield "store_bytes", "", health["store"]["mb"] * 1e6
    yield "store_writable", "", health["store"]["state"] != "memory"
    for name, port in health["ports"].items():
        yield "port_online", f'port="{name}"', port["online"]
        yield "samples_total", f'port="{name}"', port["samples"]
        yield "refused_total", f'port="{name}"', port["refused"]
    now = parse_time(health["time"])
    for node, reading in latest.items():
        if reading:
            time = parse_time(reading["time"])
            yield "reading_timestamp_seconds", f'node="{node}"', time / SECOND
            # Prometheus would record a dead node's last value as current for ever.
            if health["ports"][node]["online"] or now - time <= 3 * reading["seconds"] * SECOND:
                yield from _of_reading(f'node="{node}"', reading)


def _of_reading(node: str, reading: Reading) -> Iterator[tuple[str, str, float]]:
    yield "fault", node, any(flag.startswith("fault_") for flag in reading["flags"])
    for field, value in reading["raw"].items():
        yield "raw", f'{node},field="{field}"', value
    for target in TARGETS:
        if (estimate := estimates_of(reading).get(target)) and estimate["value"] is not None:
            labels = f'{node},target="{target}"'
            yield "value_ugm3", labels, estimate["value"]
            yield "low_ugm3", labels, estimate["low"] or 0
            yield "high_ugm3", labels, estimate["high"] or 0
            yield "drift", labels, DRIFT_STATES.index(estimate["drift"] or "ok")
            yield "white_box_serving", labels, estimate["by"] == "white"
