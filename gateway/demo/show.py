"""Sets the demo up, plays the simulated nodes, and prints what a subscriber receives."""

import asyncio
import contextlib
import json
import socket
import textwrap
import threading
from collections.abc import Callable
from pathlib import Path
from time import sleep
from typing import Any

import numpy as np
from paho.mqtt.client import MQTTMessage

from firmware_bridge.protocols import plantower
from firmware_bridge.times import DAY, HOUR, MINUTE, SECOND, parse_time
from firmware_bridge.transports.mqtt import listen
from firmware_bridge.transports.simulated import PseudoPort
from gateway.config.environment import parse_settings
from gateway.config.nodes import broker_at
from gateway.daemon import systemd
from gateway.daemon.clock import Clock, FastClock
from gateway.daemon.loop import Daemon
from gateway.demo import air, broker, self_calibration
from models.training.fit import fit
from models.training.options import TrainOptions

SPEED = 500
# In minutes from the start.
SMOKE_BEGINS = 30
SMOKE_ENDS = 90
STORY_ENDS = 150
REPEATS_AFTER = 600
ROW_EVERY = 10 * MINUTE
NODES = {"kitchen": ("pm25", air.plantower), "nucleo": ("no2", air.nucleo)}


def show(folder: Path, web_port: int, stay: bool) -> None:
    print("aqgate demo. ALL DATA HERE IS SIMULATED; the daemon, the serial ports and the broker are real.")
    start = Clock().now() // HOUR * HOUR
    ports = {node: PseudoPort(folder / node) for node in (*NODES, self_calibration.NODE)}
    station_file = folder / "station.csv"
    broker_port = _free_port(0)
    web_port = _free_port(web_port)
    variables = {
        "ID": "demo-simulated",
        "STATE_DIR": str(folder),
        "MQTT_URL": f"mqtt://127.0.0.1:{broker_port}",
        "MQTT_PROTOCOL": "3.1.1",
        "WEB_ADDRESS": f"127.0.0.1:{web_port}",
        "NODES__KITCHEN__FORMAT": "pms5003t",
        f"NODES__{self_calibration.NODE}__NEAR": self_calibration.STATION,
        f"STATIONS__{self_calibration.STATION}__URL": station_file.as_uri(),
        **{f"NODES__{node}__URL": port.url for node, port in ports.items()},
    }
    settings = parse_settings({f"AQGATE_{name}": value for name, value in variables.items()})
    systemd.start_logging("error")
    self_calibration.live_the_past_days(settings, station_file, start)
    _train(folder / "models", start)
    threading.Thread(target=lambda: asyncio.run(broker.serve(broker_port)), daemon=True).start()
    print(f"Web page: http://127.0.0.1:{web_port}/   MQTT: {settings.mqtt_url}, topics aqgate/#")
    print(f"Time runs {SPEED} times too fast. Smoke comes at minute {SMOKE_BEGINS} and goes at {SMOKE_ENDS}.\n")

    async def play() -> None:
        clock = FastClock(start, SPEED)
        daemon = Daemon(settings, clock)
        narrator = _Narrator(start, on_end=lambda: None if stay else daemon.stopping.set())
        subscriber = listen(
            broker_at(settings, settings.mqtt_url), ["aqgate/+/nodes/+/+"], narrator.hear, lambda _: None
        )
        tasks = [asyncio.create_task(work) for work in (subscriber, _speak(ports, clock, start))]
        await daemon.run()
        for task in tasks:
            task.cancel()

    _wait_for(broker_port)
    asyncio.run(play())


def _train(models: Path, start: int) -> None:
    print("\n2. Two nodes, trained on four days of clean air with a Bayesian line and network, meet smoke.", flush=True)
    time = np.arange(start - 4 * DAY, start, MINUTE)
    truth = air.weather_and_pollution(time)
    noise = np.random.default_rng(0)
    for node, (target, sensor) in NODES.items():
        reference = air.as_block("reference", {target: truth[target] * noise.normal(1, 0.2, len(time))}, time)
        fitted = fit(air.as_block(node, sensor(truth, noise), time), reference, target, TrainOptions("blr", "bnn"))
        fitted[node].save(models / node / target)


async def _speak(ports: dict[str, PseudoPort], clock: Clock, start: int) -> None:
    noise = np.random.default_rng(1)
    while True:
        await clock.sleep(5 * SECOND)
        now = _air_at(clock.now(), start)
        frame, line = (
            {name: float(value[0]) for name, value in sensor(now, noise).items()} for _, sensor in NODES.values()
        )
        ports["kitchen"].write(plantower.encode("pms5003t", frame | {"pm25_atm": frame["pm25_cf1"] / 1.2}))
        ports["nucleo"].send({name: round(value, 2) for name, value in line.items()})
        worn = self_calibration.worn_sensor(now, noise)
        ports[self_calibration.NODE].send({name: round(float(value[0]), 2) for name, value in worn.items()})


def _air_at(time: int, start: int) -> dict[str, Any]:
    smoke = air.smoke_share((time - start) / MINUTE % REPEATS_AFTER, SMOKE_BEGINS, SMOKE_ENDS)
    return air.weather_and_pollution(np.array([time]), smoke)


class _Narrator:
    def __init__(self, start: int, on_end: Callable[[], None]) -> None:
        self._start = start
        self._on_end = on_end
        self._has_ended = False
        self._last: dict[str, tuple[object, ...]] = {}
        print("minute  node             true  white  black served  90 % interval   by     drift")

    def hear(self, message: MQTTMessage) -> None:
        kind = message.topic.rpartition("/")[2]
        if self._has_ended or kind not in ("reading", "event"):
            return
        content = json.loads(message.payload)
        time, node = parse_time(content["time"]), content["node"]
        if node == self_calibration.NODE:  # its story has been told; the page goes on showing it
            return
        minute = (time - self._start) // MINUTE
        if kind == "event":
            text = f"event from {node}: {content['state']}. {content['message']}"
            print(textwrap.fill(text, 100, initial_indent=" " * 8, subsequent_indent=" " * 10), flush=True)
        elif minute >= STORY_ENDS:
            self._has_ended = True
            print("\nThat was simulated air. The page is served until the demo ends (Ctrl-C).", flush=True)
            self._on_end()
        else:
            self._row(minute, time, content)

    def _row(self, minute: int, time: int, reading: dict[str, Any]) -> None:
        node = reading["node"]
        target = NODES[node][0]
        estimate = reading[target]
        state = f"{estimate['by']}  {estimate['drift']}"
        if self._last.get(node) == (time // ROW_EVERY, state):
            return
        self._last[node] = time // ROW_EVERY, state
        true = _air_at(time + MINUTE // 2, self._start)[target][0]
        numbers = true, estimate["white"], estimate["black"], estimate["value"]
        figures = " ".join(f"{number:6.1f}" for number in numbers)
        name = {"pm25": "PM2.5", "no2": "NO₂"}[target]
        interval = f"{estimate['low']} to {estimate['high']}"
        print(f"{minute:6}  {node:8} {name:5} {figures}  {interval:15} {state}", flush=True)


def _free_port(wish: int) -> int:
    with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", wish)) as probe:
        return int(probe.getsockname()[1])
    return _free_port(0)


def _wait_for(port: int) -> None:
    for _ in range(200):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        sleep(0.05)
