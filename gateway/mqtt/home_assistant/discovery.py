"""Keeps Home Assistant's devices in step with the settings.

A ghost is a device that was announced and is no longer wanted. Home Assistant removes only what it has discovered since
its own start, and warns of anything else. So a ghost is withdrawn once at our start, for a Home Assistant that is up;
and at that one's next birth it is shown and withdrawn again, in case it was down.
"""

import asyncio
import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace

from paho.mqtt.client import MQTTMessage

from firmware_bridge.errors import InputError
from firmware_bridge.times import SECOND, Duration
from firmware_bridge.transports.mqtt import Connection
from gateway.config.settings import Settings
from gateway.daemon.worker import Worker
from gateway.mqtt.home_assistant.devices import FEEDS, AnnouncedDevice, DeviceKey, load_devices, save_devices
from gateway.mqtt.home_assistant.entities import parts_shown
from gateway.payloads import Reading
from gateway.store import queries

RETAINED_SECONDS = 0.5  # for the broker to send a retained status
SHOWN_SECONDS = 3.0  # for Home Assistant to set a ghost's entities up
REMOVAL_SECONDS = 1.0  # for it to free a ghost's entity ids, which the same node then gets under its new id
LEAST_EXPIRY_SECONDS = 10

log = logging.getLogger(__name__)


class Discovery:
    def __init__(self, settings: Settings, worker: Worker, longest_timeout: Callable[[str], Duration]) -> None:
        self.denied: list[str] = []  # topics
        self._settings = settings
        self._worker = worker
        self._longest_timeout = longest_timeout
        self._gateway = DeviceKey(settings.home_assistant_prefix, settings.id)
        saved = load_devices(settings.state_dir)
        self._saved = saved or []
        if saved is None and settings.home_assistant:
            saved = self._devices_of_stored_readings()
        self._taken = {device.key: device for device in saved or []}  # by the broker
        self._wanted: dict[DeviceKey, AnnouncedDevice] = {}
        if settings.home_assistant:
            self._want(self._gateway, {FEEDS} if settings.stations else set())
            for key, device in self._taken.items():
                if self._is_ours(key):
                    self._want(key, device.parts)
        self._expiries: dict[str, int] = {}  # by node
        self._said: set[DeviceKey] = set()  # as it is now, on this connection
        self._changed: set[str] = set()  # nodes whose entities are replaced, and so need their state again
        self._births: set[str] = set()  # prefixes under which Home Assistant has just started
        self._other_gateways: set[str] = set()  # former ids that are online
        self._has_work = asyncio.Event()

    def notice(self, reading: Reading) -> None:
        """Announce the node anew if this reading shows something that its device lacks, or its pace has changed."""
        key = self._gateway._replace(node=reading["node"])
        if not self._is_ours(key):
            return
        former = self._wanted.get(key), self._expiries.get(key.node)
        self._want(key, parts_shown(reading))
        if (self._wanted[key], self._expiry_seconds(key.node)) != former:
            if key in self._said:
                self._changed.add(key.node)
            self._said.discard(key)
            self._has_work.set()

    def retry(self) -> None:
        if self.denied:
            self._has_work.set()

    async def serve(self, connection: Connection, repeat_latest: Callable[[str], None]) -> None:
        """Run for as long as this connection lasts."""
        self._said.clear()
        await self._listen(connection)
        while True:
            self._has_work.clear()
            births = self._births
            self._births = set()
            denied = await self._remove_ghosts(connection, births)
            changed = self._changed
            self._changed = set()
            self.denied = denied + await self._announce(connection)
            for node in changed:
                repeat_latest(node)
            if list(self._taken.values()) != self._saved:
                self._saved = list(self._taken.values())
                await self._worker(save_devices, self._settings.state_dir, self._saved)
            await self._has_work.wait()

    def _is_ours(self, key: DeviceKey) -> bool:
        is_configured = not key.node or key.node in self._settings.node_names
        return self._settings.home_assistant and key._replace(node="") == self._gateway and is_configured

    def _want(self, key: DeviceKey, parts: Iterable[str]) -> None:
        known = self._wanted[key].parts if key in self._wanted else frozenset()
        self._wanted[key] = AnnouncedDevice(key, known.union(parts))

    def _ghosts(self) -> list[AnnouncedDevice]:
        """Nodes come before their gateway, through which they are linked."""
        ghosts = [device for key, device in self._taken.items() if not self._is_ours(key)]
        return sorted(ghosts, key=lambda ghost: not ghost.key.node)

    def _devices_of_stored_readings(self) -> list[AnnouncedDevice]:
        """Release 0.1.0 kept no record, and announced every node that had a reading."""
        with suppress(InputError), queries.opened(self._settings.state_dir) as database:
            return [
                AnnouncedDevice(
                    DeviceKey(self._gateway.prefix, reading["gateway"], node), frozenset(parts_shown(reading))
                )
                for node, reading in queries.latest(database).items()
            ]
        return []

    def _expiry_seconds(self, node: str) -> int:
        """A backstop beyond the node's status. It never shrinks in a run, since a change makes the entities expire."""
        window = self._settings.window_seconds
        timeout = self._longest_timeout(node) // SECOND if node else max(3 * window, LEAST_EXPIRY_SECONDS)
        self._expiries[node] = max(self._expiries.get(node, 0), timeout + 2 * window)
        return self._expiries[node]

    async def _listen(self, connection: Connection) -> None:
        connection.on_message = self._on_message
        topics = {f"{key.prefix}/status" for key in (*self._wanted, *self._taken)}
        if self._wanted:
            topics.add(self._gateway.topic)
        former_ids = {ghost.key.gateway for ghost in self._ghosts()} - {self._settings.id}
        for topic in topics | {f"aqgate/{former}/status" for former in former_ids}:
            connection.subscribe(topic, is_needed=False)
        if former_ids:
            await asyncio.sleep(RETAINED_SECONDS)

    def _on_message(self, message: MQTTMessage) -> None:
        levels = message.topic.split("/")
        if message.topic == self._gateway.topic:
            if message.payload:
                return
            self._said.clear()  # a copy of this card has taken our devices for its own ghosts
        elif message.payload != b"online":
            return
        elif len(levels) == 2:
            self._births.add(levels[0])
            self._said.clear()
        else:
            self._other_gateways.add(levels[1])
        self._has_work.set()

    async def _remove_ghosts(self, connection: Connection, births: set[str]) -> list[str]:
        """Returns the topics that were denied."""
        for ghost in self._ghosts():
            if ghost.key.gateway in self._other_gateways:  # our card is a copy of that gateway's
                del self._taken[ghost.key]
        due = [ghost for ghost in self._ghosts() if not ghost.is_withdrawn or ghost.key.prefix in births]
        shown = [ghost for ghost in reversed(due) if ghost.key.prefix in births]
        for ghost in shown:
            connection.publish(ghost.key.topic, ghost.config(LEAST_EXPIRY_SECONDS))
        if shown:
            await asyncio.sleep(SHOWN_SECONDS)
        denied = await _retain(connection, {ghost.key.topic: "" for ghost in due})
        for ghost in due:
            if ghost.key.topic in denied:
                continue
            if ghost in shown:
                del self._taken[ghost.key]
            else:
                self._taken[ghost.key] = replace(ghost, is_withdrawn=True)
        if any(self._is_ours(self._gateway._replace(node=ghost.key.node)) for ghost in due):
            await asyncio.sleep(REMOVAL_SECONDS)
        return denied

    async def _announce(self, connection: Connection) -> list[str]:
        """Returns the topics that were denied."""
        due = [device for key, device in self._wanted.items() if key not in self._said]
        self._said.update(device.key for device in due)
        configs = {device.key.topic: device.config(self._expiry_seconds(device.key.node)) for device in due}
        denied = await _retain(connection, configs)
        for device in due:
            if device.key.topic in denied:
                self._said.discard(device.key)
            else:
                self._taken[device.key] = device
        return denied


async def _retain(connection: Connection, payloads: dict[str, str]) -> list[str]:
    """Publish them all, and return the topics that the broker did not take."""
    answers: asyncio.Queue[tuple[str, bool]] = asyncio.Queue()

    def publish(topic: str) -> None:
        connection.publish(topic, payloads[topic], retain=True, answered=lambda ok: answers.put_nowait((topic, ok)))

    for topic in payloads:
        publish(topic)
    denied = [topic for topic, is_taken in [await answers.get() for _ in payloads] if not is_taken]
    if denied:
        first = denied[0]
        advice = f"let this user write {first.partition('/')[0]}/device/# in its ACL"
        if not connection.fits(first, payloads[first]):
            advice = f"raise its maximum packet size of {connection.largest_packet} bytes"
        log.warning("the broker denies %s, so Home Assistant is not told of it; %s", first, advice)
    return denied
