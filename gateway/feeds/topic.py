"""A station on an MQTT topic: `{"time": "2027-01-02T07:00:00Z", "pm25": 12.1, "no2_ppb": 9}`, or a list of those."""

import math
from collections.abc import Iterator

from paho.mqtt.client import MQTTMessage
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from firmware_bridge.fields import TARGETS
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import SECOND
from firmware_bridge.transports.mqtt import Broker, listen
from gateway.feeds.feed import Feed, in_ugm3

LARGEST_MESSAGE = 2**20


class _Interval(BaseModel):
    model_config = ConfigDict(extra="allow")

    time: AwareDatetime
    seconds: int = Field(default=3600, ge=1, le=86400)


_INTERVALS = TypeAdapter(list[_Interval])


async def follow_topic(feed: Feed, broker: Broker) -> None:
    def on_message(message: MQTTMessage) -> None:
        """A retained one counts too, since it carries its own time."""
        try:
            feed.deliver(list(_values(feed, bytes(message.payload).strip())))
        except ValidationError as error:
            first = error.errors()[0]
            feed.report(f"a message is refused: {' '.join(map(str, first['loc'][1:]))} {first['msg']}")
        except (ValueError, OverflowError) as error:
            feed.report(f"a message is refused: {error}")

    await listen(broker, [feed.settings.url.path[1:]], on_message, feed.report)


def _values(feed: Feed, payload: bytes) -> Iterator[ReferenceValue]:
    if len(payload) > LARGEST_MESSAGE:
        raise ValueError(f"it is over {LARGEST_MESSAGE} bytes")
    as_list = payload if payload.startswith(b"[") else b"[" + payload + b"]"
    for interval in _INTERVALS.validate_json(as_list):
        length = interval.seconds * SECOND
        start = round(interval.time.timestamp() * SECOND)
        if feed.settings.stamps == "end":
            start -= length
        for target, ugm3 in _concentrations(interval):
            yield ReferenceValue(feed.name, target, start, start + length, ugm3)


def _concentrations(interval: _Interval) -> list[tuple[str, float]]:
    """Read keys such as `pm25` and `no2_ppb` into µg/m³. A null withdraws a value, and becomes NaN."""
    entries = {key.lower(): value for key, value in (interval.model_extra or {}).items()}
    if entries.get("unit") is not None:
        raise ValueError(f"put the unit in the key, as in no2_ppb, not in `unit` ({str(entries['unit'])[:20]})")
    found = []
    for key, value in entries.items():
        target, _, unit = key.partition("_")
        if target not in TARGETS or unit not in ("", "ppb", "ppm"):
            continue
        if value is None:
            found.append((target, math.nan))
        elif type(value) in (int, float):
            found.append((target, in_ugm3(value, unit or "ug/m3", target)))
        else:
            raise ValueError(f"{target} is not a number")
    if not found:
        raise ValueError(f"it has none of {', '.join(TARGETS)}")
    return found
