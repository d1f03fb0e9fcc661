"""The devices that were announced, and their configurations.

They are kept in a file, because a device can only be removed by the topic under which it was announced.
"""

import json
import logging
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.atomic import drafted
from gateway.mqtt.home_assistant.entities import Entity, gateway_entities, node_entities
from gateway.payloads import encode

FILE_NAME = "home-assistant.json"
FORMAT = 1
FEEDS = "feeds"  # the part that a gateway with stations has

log = logging.getLogger(__name__)


class DeviceKey(NamedTuple):
    prefix: str
    gateway: str
    node: str = ""  # empty for the gateway's own device

    @property
    def identifier(self) -> str:
        name = f"aqgate_{self.gateway}__{self.node}" if self.node else f"aqgate_{self.gateway}"
        return re.sub(r"[^A-Za-z0-9_-]", "-", name)

    @property
    def topic(self) -> str:
        return f"{self.prefix}/device/{self.identifier}/config"


@dataclass(frozen=True)
class AnnouncedDevice:
    key: DeviceKey
    parts: frozenset[str]  # they are never taken away, so that a dead sensor keeps its entities
    is_withdrawn: bool = False  # from the broker; a Home Assistant that was down at the time still has it

    def config(self, expiry_seconds: int) -> str:
        key = self.key
        root = f"aqgate/{key.gateway}"
        device: dict[str, object] = {"identifiers": [key.identifier]}
        statuses = [f"{root}/status"]
        if key.node:
            device |= {"name": key.node, "model": f"aqgate node on {key.gateway}"}
            device["via_device"] = key._replace(node="").identifier
            statuses.append(f"{root}/nodes/{key.node}/status")
            state_topic = f"{root}/nodes/{key.node}/latest"
            entities = node_entities(self.parts)
        else:
            device |= {"name": f"aqgate {key.gateway}", "model": "aqgate gateway"}
            state_topic = f"{root}/health"
            entities = gateway_entities(FEEDS in self.parts)
        return encode(
            {
                "device": device,
                "origin": {"name": "aqgate"},
                "state_topic": state_topic,
                "availability": [{"topic": topic} for topic in statuses],
                "availability_mode": "all",
                "components": {entity.key: self._component(entity, expiry_seconds) for entity in entities},
            }
        )

    def _component(self, entity: Entity, expiry_seconds: int) -> dict[str, object]:
        options = {name: value for name, value in vars(entity).items() if name != "key" and value is not None}
        return options | {"unique_id": f"{self.key.identifier}_{entity.key}", "expire_after": expiry_seconds}


def load_devices(state_dir: Path) -> list[AnnouncedDevice] | None:
    """None if there is no record that can be read."""
    try:
        return [
            AnnouncedDevice(
                DeviceKey(str(each["prefix"]), str(each["gateway"]), str(each["node"])),
                frozenset(map(str, each["parts"])),
                bool(each["is_withdrawn"]),
            )
            for each in json.loads((state_dir / FILE_NAME).read_bytes())["devices"]
        ]
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save_devices(state_dir: Path, devices: Iterable[AnnouncedDevice]) -> None:
    records = [
        device.key._asdict() | {"parts": sorted(device.parts), "is_withdrawn": device.is_withdrawn}
        for device in devices
    ]
    try:
        with drafted(state_dir / FILE_NAME) as draft:
            draft.write_text(json.dumps({"format": FORMAT, "devices": records}))
    except OSError as error:
        log.warning("%s cannot be written (%s), so devices may linger in Home Assistant", FILE_NAME, error.strerror)
