"""The checks of `aqgate check`. They publish no reading and change nothing, so they are safe beside the daemon."""

from collections.abc import AsyncIterator, Iterator
from itertools import chain
from pathlib import Path

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.open_window import OpenWindow
from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import MINUTE
from firmware_bridge.transports.port import Port
from gateway.calibrations.archive import gateway_registry
from gateway.calibrations.saved_learning import last_saved
from gateway.config.core_setup import named_pm_sensors, switch_rules
from gateway.config.nodes import open_ports
from gateway.config.settings import Settings
from gateway.daemon.clock import Clock
from gateway.daemon.lock import is_in_use
from gateway.diagnostics.broker import broker
from gateway.diagnostics.listen import listen
from gateway.diagnostics.stations import station_verdicts
from gateway.diagnostics.storage import state_folder, store
from gateway.diagnostics.verdict import Grade, Verdict
from gateway.diagnostics.web import web_page
from gateway.pipeline import Pipeline
from gateway.store import queries, windows
from models.calibration.folder import Calibration
from models.estimates import Estimates


async def verdicts(settings: Settings, env_file: Path | None, seconds: float) -> AsyncIterator[Verdict]:
    yield "ok", "settings", f"gateway {settings.id}, nodes {', '.join(settings.node_names) or 'none'}"
    for verdict in chain(_permissions(settings, env_file), store(settings.state_dir), [_clock()]):
        yield verdict
    for verdict in await broker(settings, seconds):
        yield verdict
    is_daemon_running = is_in_use(settings.state_dir)
    if settings.web_address:
        yield await web_page(*settings.web_address, is_daemon_running)
    ports, heard = _as_the_daemon_sees(settings) if is_daemon_running else await _heard(settings, seconds)
    for verdict in (*ports, *_calibrations(settings, heard), *await station_verdicts(settings, seconds)):
        yield verdict


def _permissions(settings: Settings, env_file: Path | None) -> Iterator[Verdict]:
    yield state_folder(settings.state_dir, env_file)
    stations = settings.stations.values()
    keys = [settings.openaq_key, *(station.api_key or station.url.password for station in stations)]
    has_secret = any([settings.mqtt_password, settings.mqtt_url.password, settings.web_token, *keys])
    if env_file and has_secret and env_file.stat().st_mode & 0o004:
        yield "note", "env file", f"every user can read its secrets; run: chmod o-r {env_file}"


def _clock() -> Verdict:
    if Clock().is_synchronised():
        return "ok", "clock", "synchronised"
    return "note", "clock", "not synchronised, so readings will be flagged; run: sudo timedatectl set-ntp true"


async def _heard(settings: Settings, seconds: float) -> tuple[list[Verdict], list[Block]]:
    window = OpenWindow(settings.node_names, Clock().now() // MINUTE * MINUTE, MINUTE)
    groups = open_ports(settings, lambda node, samples: window.add(node, 0, samples))
    ports = [port for group in groups.values() for port in group]
    await listen(settings, ports, seconds, lambda: all(map(_has_said_enough, ports)))
    found: list[Verdict] = []
    for port in ports:
        subject = f"node {port.spec.name}"
        fields = ", ".join(sorted(port.fields))
        siblings = next(group for group in groups.values() if port in group)
        if port.is_understood and any(sibling.has_pollutant for sibling in siblings):
            found.append(("ok", subject, fields))
        elif port.is_understood:
            found.append(("note", subject, f"it gave no pollutant in {seconds:g} s, only {fields}"))
        elif port.is_open and not port.heard and not port.samples and port.spec.address.scheme.startswith("mqtt"):
            found.append(("note", subject, f"nothing on its topic in {seconds:g} s; try a longer --seconds"))
        else:
            found.append(("FAIL", subject, f"{port.spec.address}: {port.diagnosis()}"))
        if omissions := port.omissions():
            found.append(("note", subject, omissions))
    window.pm_sensors = named_pm_sensors(groups)
    return found, [block] if (block := window.close()) else []


def _has_said_enough(port: Port) -> bool:
    """ESPHome sends each value by itself, and its particles less often than the rest."""
    return bool(port.failure or (port.has_pollutant if port.spec.format == "esphome" else port.samples))


def _as_the_daemon_sees(settings: Settings) -> tuple[list[Verdict], list[Block]]:
    """It holds the ports, so they are judged by what it has stored."""
    try:
        with queries.opened(settings.state_dir) as database:
            health = queries.health(database)
            latest = queries.latest(database)
    except InputError as error:
        return [("FAIL", "nodes", f"the running daemon holds them, and {error}")], []
    denied = health["denied"] if health else []
    found: list[Verdict] = [("FAIL", "broker", f"it denies {topic}; mend its ACL or packet size") for topic in denied]
    for name in settings.nodes:
        port = health["ports"].get(name) if health else None
        reading = latest.get(settings.nodes[name].part_of or name)
        has_pollutant = not reading or any(target in reading for target in TARGETS)
        if port and port["problem"]:
            found.append(("FAIL", f"node {name}", port["problem"]))
        elif port and port["online"] and not has_pollutant:
            found.append(("note", f"node {name}", "the running daemon has no pollutant from it"))
        elif port and port["online"]:
            found.append(("ok", f"node {name}", f"the running daemon has {port['samples']} samples from it"))
        else:
            found.append(
                ("note", f"node {name}", "the running daemon has not heard it yet; restart it if the node is new")
            )
        if port and (unmapped := port.get("unmapped")):
            found.append(("note", f"node {name}", unmapped))
    now = Clock().this_second()
    return found, list(windows.blocks((now, latest[node]) for node in settings.node_names if node in latest))


def _calibrations(settings: Settings, heard: list[Block]) -> Iterator[Verdict]:
    if settings.models_warning:
        yield "note", "calibration", settings.models_warning
    registry = gateway_registry(settings, settings.node_names)
    for problem in dict.fromkeys(registry.problems.values()):
        yield "FAIL", "calibration", f"{problem}; train it again, or move it away"
    registry.note_pm_sensors(last_saved(settings.state_dir).snapshot.pm_sensors)
    pipeline = Pipeline(registry, switch_rules(settings))
    for outcome in chain.from_iterable(map(pipeline.feed, heard)):
        for target, estimates in outcome.estimates.items():
            for row, node in enumerate(outcome.block.nodes):
                if estimates.sensed[row, 0]:
                    grade, words = _calibration(registry.first(node, target), estimates, row)
                    yield grade, f"calibration of {node} {target}", words


def _calibration(first: Calibration | None, estimates: Estimates, row: int) -> tuple[Grade, str]:
    if not first:
        return "note", "there is none; give the cell's constants in the settings, or run `aqgate train`"
    if first.manifest.needs_station:
        return (
            "note",
            "the cell has no data sheet, so it has values once its stations have taught it, in some days",
        )
    index = estimates.served[row, 0]
    served = estimates.calibrations[index] if index >= 0 else None
    if not served or (served is not first and first.manifest.basis != "stock"):
        needs = ", ".join(dict.fromkeys(spec.field for spec in first.manifest.inputs if not spec.optional))
        return "FAIL", f"{first.id} gives no number; it needs {needs}; map those, or train again"
    words = f"{estimates.value[row, 0]} µg/m³ by {served.id} ({served.manifest.basis})"
    if served.manifest.is_for_unknown_sensor:
        advice = f"set the node's SENSOR to one of {', '.join(PmSensor)}, or NEAR to a station"
        return "note", f"{words}; the kind of sensor is unknown, so the curve is a cautious one; {advice}"
    return "ok", words
