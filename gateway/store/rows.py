"""Tells a message's row from a damaged one. Nothing here needs numpy."""

from pydantic_core import from_json

from firmware_bridge.errors import InputError
from firmware_bridge.fields import TARGETS
from firmware_bridge.times import parse_time
from gateway.store.schema import EVENT, MESSAGES, READING, Message, Row, has_checksum, intact_values

DRIFT_STATES = ("ok", "watch", "drifted")

# What format 1 always stored.
_READING_KEYS = {"node": str, "samples": int, "seconds": int, "raw": dict, "flags": list}
_EVENT_KEYS = frozenset({"time", "node", "kind", "state", "cause", "subject", "message"})
_ESTIMATE_KEYS = frozenset({"value", "low", "high", "by", "white", "black", "drift", "calibration", "basis"})
_OPTIONAL_KEYS = frozenset({"gateway", "cause", "repair"})


def intact_message(row: Row) -> Message | None:
    values = intact_values(MESSAGES, row)
    if values is None:
        return None
    message = Message._make(values)
    return message if has_checksum(MESSAGES, row) or _is_well_formed(message) else None


def _is_well_formed(message: Message) -> bool:
    """All that can be known of a row without a checksum. A changed digit in a value passes."""
    try:
        content = from_json(message.payload, allow_inf_nan=False)
        if parse_time(content["time"]) != message.time or (content["node"] or "") != message.node:
            return False
        if message.kind == EVENT:
            return not _has_garbled_key(content, _EVENT_KEYS)
        estimates = [content[target] for target in TARGETS if content.get(target)]
        return (
            message.kind == READING
            and "\ufffd" not in message.payload
            and all(isinstance(content[key], kind) for key, kind in _READING_KEYS.items())
            and not any(_has_garbled_key(estimate, _ESTIMATE_KEYS) for estimate in estimates)
            and all(estimate.get("drift") in (None, *DRIFT_STATES) for estimate in estimates)
        )
    except (ValueError, KeyError, TypeError, AttributeError, InputError):
        return False


def _has_garbled_key(content: dict[str, object], required: frozenset[str]) -> bool:
    return not content.keys() >= required and bool(content.keys() - required - _OPTIONAL_KEYS)
