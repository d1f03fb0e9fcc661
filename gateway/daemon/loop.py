"""The daemon: one loop owns the links and the open window; the worker owns the core and the store."""

import asyncio
import json
import logging
import signal
from collections.abc import Coroutine
from typing import TYPE_CHECKING

from firmware_bridge.flags import Cause, Flag
from firmware_bridge.open_window import OpenWindow
from firmware_bridge.protocols.decoder import Sample
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import SECOND, format_time
from firmware_bridge.transports.serial_ports import USUAL_WAIT, SerialLinks
from gateway.config.core_setup import named_pm_sensors
from gateway.config.nodes import broker_at, links, open_ports
from gateway.config.settings import Settings
from gateway.daemon import systemd
from gateway.daemon.clock import Clock
from gateway.daemon.lock import sole_use_of
from gateway.daemon.presence import Presence
from gateway.daemon.recorder import Recorder, announced
from gateway.daemon.worker import Worker
from gateway.mqtt.home_assistant.discovery import Discovery
from gateway.mqtt.publisher import Publisher
from gateway.payloads import Health, PortHealth, encode
from gateway.store.database import Metadata
from models.events import Event

if TYPE_CHECKING:
    from gateway.web.site import Site

LEAST_DRAINS_A_WINDOW = 5
PRESENCE_EVERY = SECOND
LEAST_STEP = 2 * SECOND
PARTIAL = Flag.of(Cause.PARTIAL)
PARTIAL_IF_MISSED = 0.1
TENDING_PAUSE_SECONDS = 0.002  # between the store's steps, in which the loop has Python to itself
# Metadata
OPEN_WINDOW = "open_window"
BOOT_TIME = "boot_time"

log = logging.getLogger(__name__)


def run(settings: Settings, clock: Clock) -> None:
    with sole_use_of(settings.state_dir):
        asyncio.run(Daemon(settings, clock).run())


class Daemon:
    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.settings = settings
        self.clock = clock
        self.stopping = asyncio.Event()
        self._length = settings.window_seconds * SECOND
        self._started = clock.uptime()
        self._boot_time = clock.boot_time()
        ports = open_ports(settings, self._deliver)
        self._ports_by_node = ports
        self.ports = [port for group in ports.values() for port in group]
        self._serial = SerialLinks()
        self.worker = Worker()
        self.recorder = Recorder(settings)
        self._presence = Presence(ports, self._started, self._length, self._former_ports())
        outbox = self.recorder.store.outbox
        self._discovery = Discovery(settings, self.worker, self._presence.longest_timeout)
        self.publisher = Publisher(settings, outbox, self.worker, self.recorder.latest, self._discovery)
        self._feed_problems: dict[str, str | None] = dict.fromkeys(settings.stations)
        self._events: list[Event] = []
        self._ticks = 0
        self._drained = self._started
        self._is_tending_due = asyncio.Event()
        self._arrival: int | None = None
        self._jobs: asyncio.Queue[tuple[asyncio.Future[Health], set[str]]] = asyncio.Queue()
        self._window = self._new_window(clock.now())
        self._site: Site | None = None

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self.stopping.set)
        loop.add_signal_handler(signal.SIGHUP, self.worker, self.recorder.reload)
        page_tasks = self._serve_page()
        self.publisher.set_health(self._with_worker_s_part(self._health()))  # the broker holds the last run's
        self._resume()
        async with asyncio.TaskGroup() as tasks:
            reading = [*links(self.settings, self.ports, self._serial), self._keep_time(), *page_tasks]
            if self.settings.stations:
                from gateway.feeds import feeds

                reading += feeds(self.settings, self.clock, self._take_reference, self._station_changed)
            listeners = [tasks.create_task(work) for work in reading]
            listeners.append(tasks.create_task(self._tend_store()))
            others = [tasks.create_task(work) for work in (self.publisher.run(), self._follow_up(), self._watchdog())]
            log.info("reading %s", ", ".join(f"{p.spec.name} at {p.spec.address}" for p in self.ports[:10]))
            systemd.notify("READY=1")
            await self.stopping.wait()

            systemd.notify("STOPPING=1")
            self._drain(is_last=True)
            for task in listeners:
                task.cancel()
            metadata: Metadata = {OPEN_WINDOW: self._window.to_json(), BOOT_TIME: self._boot_time}
            await self.worker(self.recorder.record, self.clock.now(), None, self._events, metadata)
            self.publisher.set_online(dict.fromkeys(self.settings.node_names, False))
            await self.publisher.say_farewell()
            for task in others:
                task.cancel()
        await self.worker(self.recorder.close)
        log.info("stopped")

    def _serve_page(self) -> list[Coroutine[None, None, None]]:
        """Return the tasks that the page needs on this loop."""
        settings = self.settings
        if not settings.web_address:
            return []
        from gateway.web.server import start_serving
        from gateway.web.site import Site

        self._site = Site(settings, self.clock, self._health())
        start_serving(self._site, settings.web_address, settings.web_token)
        return [self._site.others.follow(broker_at(settings, settings.mqtt_url))] if self._site.others else []

    def _former_ports(self) -> dict[str, PortHealth]:
        try:
            return dict(json.loads(self.recorder.store.read_metadata("health"))["ports"])
        except (ValueError, TypeError, KeyError):  # there is none, or it is damaged
            return {}

    def _take_reference(self, values: list[ReferenceValue]) -> None:
        self.worker(self.recorder.reference, values)

    def _station_changed(self, station: str, problem: str) -> None:
        self._feed_problems[station] = problem or None
        message = f"Station {station}: {problem}." if problem else f"Station {station} is read again. Nothing to do."
        event = Event(
            self.clock.this_second(),
            "",
            "link",
            "raised" if problem else "cleared",
            "feed_down",
            station,
            message,
        )
        self._events += announced([event])

    def _deliver(self, node: int, samples: list[Sample]) -> None:
        self._window.add(node, self._arrival or self.clock.now(), samples)

    def _drain(self, is_last: bool = False) -> int:
        """What the serial ports hold came at some time since the last drain, so it is dated halfway."""
        last = self._drained
        self._drained = self.clock.uptime()
        self._arrival = self._boot_time + (last + self._drained) // 2
        wait = self._serial.drain(is_last)
        self._arrival = None
        return min(wait, max(self._length // LEAST_DRAINS_A_WINDOW, USUAL_WAIT))

    def _new_window(self, now: int) -> OpenWindow:
        window = OpenWindow(self.settings.node_names, now // self._length * self._length, self._length)
        if now - window.start > max(PARTIAL_IF_MISSED * self._length, SECOND):
            window.flag(PARTIAL)
        if not self.clock.is_synchronised():
            window.flag(Flag.of(Cause.UNSYNCHRONISED))
        return window

    def _resume(self) -> None:
        """Take up the window that was open at the last clean stop."""
        store = self.recorder.store
        try:
            saved = OpenWindow.from_json(store.read_metadata(OPEN_WINDOW))
            saved.close()
        except (ValueError, TypeError, KeyError, IndexError):  # there is none, or it is of format 1 and damaged
            return
        fresh = self._window
        # After a reboot a Pi's clock carries on from where it stopped, so the same minute may be days later.
        same_clock = abs((store.read_metadata(BOOT_TIME) or 0) - self._boot_time) < LEAST_STEP
        if same_clock and (saved.nodes, saved.start, saved.length) == (fresh.nodes, fresh.start, fresh.length):
            self._window = saved
        else:
            saved.flag(PARTIAL)
            self._submit(saved, set())
            self.worker(self.recorder.latest.clear)  # that window is no news
            self.worker(self.recorder.trust_times_so_far)

    async def _keep_time(self) -> None:
        clock = self.clock
        presence_due = 0
        wait = 0
        while True:
            remaining = self._window.end - (self._boot_time + clock.uptime())
            await clock.sleep(min(max(remaining, 0), wait))
            wait = self._drain()
            boot_time = clock.boot_time()
            uptime = clock.uptime()
            now = boot_time + uptime
            step = boot_time - self._boot_time
            self._boot_time = boot_time
            if uptime >= presence_due or now >= self._window.end:
                presence_due = uptime + PRESENCE_EVERY
                self._check_presence(now, uptime)
            if abs(step) >= LEAST_STEP:
                self._clock_stepped(now, step)
            elif now >= self._window.end:
                self._close_window(now)
            self._ticks += 1

    def _check_presence(self, now: int, uptime: int) -> None:
        former = self._presence.online
        self._events += announced(self._presence.update(now // SECOND * SECOND, uptime))
        if self._presence.online != former:
            self.publisher.set_online(self._presence.online)

    def _clock_stepped(self, now: int, step: int) -> None:
        log.warning("the clock stepped by %+.0f s", step / SECOND)
        if not self._window.start <= now < self._window.end:
            self._window.flag(PARTIAL)
            self._close_window(now)
        shift = round(step / self._length) * self._length
        self.worker(self.recorder.clock_stepped, shift, self.clock.is_synchronised())

    def _close_window(self, now: int) -> None:
        closed = self._window
        self._window = self._new_window(now)
        closed.pm_sensors = named_pm_sensors(self._ports_by_node)
        for port in self.ports:
            port.new_window()
        self._submit(closed, self._presence.close_window())

    def _submit(self, window: OpenWindow, heard: set[str]) -> None:
        """`heard` are the nodes whose readings of this window are current."""
        events = self._events
        self._events = []
        self._jobs.put_nowait((self.worker(self._record, window, events, self._health()), heard))

    def _health(self) -> Health:
        """As far as the loop knows it; `_record` adds the worker's part."""
        connection = self.publisher.connection
        return Health(
            time=format_time(self.clock.this_second()),
            gateway=self.settings.id,
            uptime_seconds=(self.clock.uptime() - self._started) // SECOND,
            clock_synchronised=self.clock.is_synchronised(),
            protocol=connection.protocol if connection else None,
            broker_problem=self.publisher.problem,
            readings=0,
            backlog=0,
            lost=0,
            denied=self._discovery.denied.copy(),
            store=self.recorder.watch.health(),
            ports=self._presence.health(),
            feeds=self._feed_problems.copy(),
            repair=[],
        )

    def _record(self, window: OpenWindow, events: list[Event], health: Health) -> Health:
        recorder = self.recorder
        health = self._with_worker_s_part(health)
        silent = [name for name, port in health["ports"].items() if port["problem"] and not port["online"]]
        recorder.record(window.start, window.close(), events, {OPEN_WINDOW: None, "health": encode(health)}, silent)
        health.update({"readings": recorder.readings, "store": recorder.watch.health(), "lost": recorder.store.lost})
        health["repair"] = recorder.repair
        return health

    def _with_worker_s_part(self, health: Health) -> Health:
        store = self.recorder.store
        health["denied"] += [self.publisher.topic(stream) for stream in store.outbox.denied]
        health.update({"readings": self.recorder.readings, "backlog": store.outbox.backlog, "lost": store.lost})
        health["repair"] = self.recorder.repair
        return health

    async def _follow_up(self) -> None:
        while True:
            job, heard = await self._jobs.get()
            health = await job
            if self._site:
                self._site.update(health, self.recorder.latest.by_node.copy())
            self._presence.recorded(heard)
            self.publisher.set_online(self._presence.online)
            self.publisher.set_health(health)
            self.publisher.wake()
            self._discovery.retry()
            online = sum(self._presence.online.values())
            systemd.notify(f"STATUS={online} of {len(self._presence.online)} nodes online, backlog {health['backlog']}")
            if self.recorder.checkpoint_is_due:
                await asyncio.sleep(0)  # the window's readings go first
                await self.worker(self.recorder.checkpoint)
            self._is_tending_due.set()

    async def _tend_store(self) -> None:
        """At the start and after each window, a step at a time, so that windows and deliveries get their turns."""
        while True:
            self._is_tending_due.clear()
            while await self.worker(self.recorder.store.tend):
                await asyncio.sleep(TENDING_PAUSE_SECONDS)
            await self._is_tending_due.wait()

    async def _watchdog(self) -> None:
        """Feeds systemd's watchdog only while the loop and the worker get on. A lost broker is no reason to die."""
        while seconds := systemd.watchdog_seconds():
            ticks = self._ticks
            await asyncio.sleep(seconds / 3)
            await self.worker(lambda: None)
            if self._ticks > ticks:
                systemd.notify("WATCHDOG=1")
