"""Which nodes are online, and what is wrong with the ports that give nothing usable."""

from collections.abc import Iterator
from dataclasses import dataclass

from firmware_bridge.times import SECOND
from firmware_bridge.transports.port import Port
from gateway.payloads import PortHealth
from models.events import Event

PATIENCE = 3 * SECOND  # for a link to come back, or for a first whole line


@dataclass
class _Watched:
    node: str
    port: Port
    sound_at: int  # when it last gave a sample
    samples: int = 0
    troubled_since: int | None = None
    is_online: bool = False
    cause: str = ""
    problem: str = ""


class Presence:
    def __init__(self, ports: dict[str, list[Port]], uptime: int) -> None:
        self.online = dict.fromkeys(ports, False)
        self._watched = [_Watched(node, port, uptime) for node, group in ports.items() for port in group]

    def update(self, time: int, uptime: int) -> Iterator[Event]:
        for watched in self._watched:
            port = watched.port
            if port.samples != watched.samples and not port.failure:
                watched.samples, watched.sound_at, watched.troubled_since = port.samples, uptime, None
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
        online = {watched.node for watched in self._watched if watched.is_online}
        self.online = {node: node in online for node in self.online}

    def health(self) -> dict[str, PortHealth]:
        return {
            w.port.spec.name: {
                "online": w.is_online,
                "samples": w.port.samples,
                "refused": w.port.decoder.refused,
                "problem": w.problem or None,
                "unmapped": w.port.omissions() or None,
                "part_of": w.node if w.node != w.port.spec.name else None,
            }
            for w in self._watched
        }


def _trouble(watched: _Watched, uptime: int) -> str:
    port = watched.port
    if port.failure or (port.heard and not port.samples):
        if watched.troubled_since is None:
            watched.troubled_since = uptime
        if uptime - watched.troubled_since >= PATIENCE:
            return "link_down" if port.failure else "unusable"
    if uptime - watched.sound_at > port.spec.timeout_seconds * SECOND:
        # A BLE link that is silent is also dropped and made again; that is one trouble, not many.
        return "unusable" if port.heard else watched.cause if watched.cause == "link_down" else "silent"
    return ""


def _report(watched: _Watched, cause: str, time: int) -> Event:
    spec = watched.port.spec
    former, watched.cause = watched.cause, cause
    watched.problem = watched.port.diagnosis() if cause else ""
    message = f"{spec.address}: {watched.problem}." if cause else f"{spec.address} gives samples again. Nothing to do."
    return Event(time, watched.node, "link", "raised" if cause else "cleared", cause or former, spec.name, message)
