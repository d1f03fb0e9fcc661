"""Manifests of format 1, whose id is the hash of their content less the defaults of that time.

The tables below are frozen. They keep every such calibration's id and meaning, whatever becomes of `manifest`.
"""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

_REQUIRED = object()

# Each part's keys in their order, with their defaults.
_CALENDAR = {"zone": _REQUIRED, "weekdays": [1, 2, 3, 4, 5], "holidays": []}
_INPUT = {
    "name": _REQUIRED,
    "field": _REQUIRED,
    "lag_s": 0,
    "span_s": 0,
    "steps": None,
    "optional": False,
    "calendar": None,
}
_BOX = {"kind": _REQUIRED, "sha256": _REQUIRED, "details": {}}
_KEY = {"field": _REQUIRED, "seen": _REQUIRED, "quantiles": _REQUIRED}
_MANIFEST = {
    "format": 1,
    "target": _REQUIRED,
    "basis": _REQUIRED,
    "inputs": _REQUIRED,
    "white": _REQUIRED,
    "black": _REQUIRED,
    "key": _REQUIRED,
    "residual_limit": _REQUIRED,
    "averaging_s": 3600,
    "quantiles": {},
    "scores": {},
    "node": None,
    "trained_from": None,
    "trained_until": None,
    "note": "",
}
_PART_UNDER: dict[str, Mapping[str, Any]] = {
    "inputs": _INPUT,
    "calendar": _CALENDAR,
    "white": _BOX,
    "black": _BOX,
    "key": _KEY,
}


def with_defaults(content: Any, part: Mapping[str, Any] = _MANIFEST) -> Any:
    """The stored JSON with all that it leaves out filled in. What is malformed stays so, for validation to name."""
    if isinstance(content, list):
        return [with_defaults(item, part) for item in content]
    if not isinstance(content, dict):
        return content
    filled = {name: default for name, default in part.items() if default is not _REQUIRED} | content
    for name in filled.keys() & part.keys() & _PART_UNDER.keys():
        filled[name] = with_defaults(filled[name], _PART_UNDER[name])
    return filled


def identity(validated: Mapping[str, Any]) -> bytes:
    """The bytes whose hash is the id."""
    return to_json(_without_defaults(validated, _MANIFEST))


def _without_defaults(content: Any, part: Mapping[str, Any]) -> Any:
    if isinstance(content, list):
        return [_without_defaults(item, part) for item in content]
    kept = {name: content[name] for name, default in part.items() if content[name] != default}
    for name in kept.keys() & _PART_UNDER.keys():
        kept[name] = _without_defaults(kept[name], _PART_UNDER[name])
    return kept
