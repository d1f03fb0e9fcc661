"""Which nodes are online, and what is wrong with the ports that give nothing usable.

A node is online once a reading holds what it has sent, and not as soon as it is heard: until then, its latest reading
is an old one, which must not look current.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass

from firmware_bridge.times import SECOND, Duration
from firmware_bridge.transports.port import Port
from gateway.daemon.pace import Pace
from gateway.payloads import PortHealth
from models.events import Event

PATIENCE = 3 * SECOND  # for a link to come back, or for a first whole line


@dataclass
class _Watched:
    node: str
    port: Port
    pace: Pace
    sampled_at: int  # the uptime of its last sample
    samples: int = 0
    samples_before_window: int = 0
    troubled_since: int | None = None
    is_online: bool = False
    cause: str = ""
    problem: str = ""


class Presence:
    def __init__(
        self, ports: dict[str, list[Port]], uptime: int, window: Duration, former: Mapping[str, PortHealth]
    ) -> None:
        """`former` is the ports' health at the end of the last run, so that no slow one is taken for dead."""
        self.online = dict.fromkeys(ports, False)
        self._watched = []
        for node, group in ports.items():
            for port in group:
                seconds = former[port.spec.name].get("pause_seconds") if port.spec.name in former else None
                pace = Pace(window, round(port.spec.timeout_seconds * SECOND), seconds and seconds * SECOND)
                watched = _Watched(node, port, pace, uptime)
                _adapt_timeout(watched)
                self._watched.append(watched)

    def update(self, time: int, uptime: int) -> Iterator[Event]:
        for watched in self._watched:
            port = watched.port
            has_spoken = port.samples != watched.samples
            if has_spoken:
                _note_samples(watched, uptime)
            if has_spoken and (not port.failure or _is_slow(watched)):
                watched.is_online = True
                if not watched.cause and port.is_understood:
                    continue
                cause = "" if port.is_understood else "unknown_fields"
            elif cause := _trouble(watched, uptime):
                watched.is_online = False
            else:
                continue
            if cause != watched.cause:
                yield _report(watched, cause, time)
        heard = self._heard()
        self.online = {node: is_online and node in heard for node, is_online in self.online.items()}

    def close_window(self) -> set[str]:
        """Returns the nodes that have samples in it. `update` comes first."""
        nodes = {each.node for each in self._watched if each.port.samples != each.samples_before_window}
        for watched in self._watched:
            watched.samples_before_window = watched.port.samples
        return nodes

    def recorded(self, nodes: Set[str]) -> None:
        """These nodes have a new reading."""
        self.online = self.online | dict.fromkeys(self._heard() & nodes, True)

    def longest_timeout(self, node: str) -> Duration:
        return max(
            round(each.port.timeout_seconds * SECOND) if each.port.spec.is_timeout_fixed else each.pace.longest_timeout
            for each in self._watched
            if each.node == node
        )

    def health(self) -> dict[str, PortHealth]:
        return {watched.port.spec.name: _health(watched) for watched in self._watched}

    def _heard(self) -> set[str]:
        return {watched.node for watched in self._watched if watched.is_online}


def _health(watched: _Watched) -> PortHealth:
    port = watched.port
    pause = watched.pace.pause
    return PortHealth(
        online=watched.is_online,
        samples=port.samples,
        refused=port.decoder.refused,
        pause_seconds=pause and pause // SECOND,
        problem=watched.problem or None,
        unmapped=port.omissions() or None,
        part_of=watched.node if watched.node != port.spec.name else None,
    )


def _note_samples(watched: _Watched, uptime: int) -> None:
    watched.samples = watched.port.samples
    watched.sampled_at = uptime
    watched.troubled_since = None
    if watched.pace.heard(uptime):
        _adapt_timeout(watched)


def _adapt_timeout(watched: _Watched) -> None:
    if not watched.port.spec.is_timeout_fixed:
        watched.port.timeout_seconds = watched.pace.timeout / SECOND


def _is_slow(watched: _Watched) -> bool:
    """Such a node may well switch its link off between messages."""
    return bool(watched.pace.pause) and watched.port.samples > 0


def _trouble(watched: _Watched, uptime: int) -> str:
    port = watched.port
    is_overdue = uptime - watched.sampled_at > port.timeout_seconds * SECOND
    if _is_slow(watched) and not is_overdue:
        return ""
    if port.failure or (port.heard and not port.samples):
        if watched.troubled_since is None:
            watched.troubled_since = uptime
        if uptime - watched.troubled_since >= PATIENCE or (is_overdue and port.failure):
            return "link_down" if port.failure else "unusable"
    if not is_overdue:
        return ""
    if port.heard:
        return "unusable"
    # A BLE link that is silent is also dropped and made again; that is one trouble, not many.
    return watched.cause if watched.cause == "link_down" else "silent"


def _report(watched: _Watched, cause: str, time: int) -> Event:
    spec = watched.port.spec
    former = watched.cause
    watched.cause = cause
    watched.problem = watched.port.diagnosis() if cause else ""
    message = f"{spec.address}: {watched.problem}." if cause else f"{spec.address} gives samples again. Nothing to do."
    return Event(time, watched.node, "link", "raised" if cause else "cleared", cause or former, spec.name, message)
