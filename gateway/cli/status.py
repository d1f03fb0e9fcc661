"""`aqgate status`: each node's latest values, from the store."""

import argparse
import json
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from firmware_bridge.fields import TARGETS
from firmware_bridge.times import parse_time
from gateway.cli.options import add_env_file

if TYPE_CHECKING:
    from gateway.payloads import Reading

HEADINGS = ("node", "age", "target", "µg/m³", "90 % interval", "model", "drift", "flags")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_env_file(parser)
    parser.add_argument("--json", action="store_true", help="print the latest readings and the health as they are")


def run(args: argparse.Namespace) -> None:
    from gateway.config.environment import load_settings
    from gateway.store import queries

    settings = load_settings(args.env_file)
    with queries.opened(settings.state_dir) as database:
        latest, health = queries.latest(database), queries.health(database)
    nodes = {node: latest.get(node) for node in settings.node_names or latest}
    if args.json:
        print(json.dumps({"nodes": nodes, "health": health}, ensure_ascii=False))
        return
    rows = [HEADINGS, *(row for node, reading in nodes.items() for row in _rows(node, reading))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    if health:
        broker = f"connected with MQTT {health['protocol']}" if health["protocol"] else "not connected"
        queue = f"{health['backlog']} waiting, {health['lost']} lost"
        print(f"\nAs of {_age(health['time'], 0)} ago: broker {broker}, {queue}.")
        for name, port in health["ports"].items():
            if port["problem"]:
                print(f"{name}: {port['problem']}")


def _rows(node: str, reading: "Reading | None") -> Iterator[tuple[str, ...]]:
    from gateway.payloads import estimates_of

    if not reading:
        yield node, "no reading yet", *[""] * 6
        return
    age, flags = _age(reading["time"], reading["seconds"]), " ".join(reading["flags"])
    for target in [target for target in TARGETS if target in reading] or [""]:
        e = estimates_of(reading).get(target)
        if e and e["value"] is not None:
            model, drift = f"{e['by']} {e['basis']} {e['calibration']}", f"{e['drift']} {e.get('cause', '')}"
            yield node, age, target, str(e["value"]), f"{e['low']} to {e['high']}", model, drift, flags
        else:
            yield node, age, target, "none", "", "", "", flags
        flags = ""


def _age(start: str, length_seconds: int) -> str:
    seconds = max(time.time() - parse_time(start) / 1000 - length_seconds, 0)
    size, unit = next((step for step in ((86400, "d"), (3600, "h"), (60, "min")) if seconds >= 2 * step[0]), (1, "s"))
    return f"{seconds // size:.0f} {unit}"
