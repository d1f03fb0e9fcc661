"""Tracks as bytes and back, without a pickle."""

import io
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from firmware_bridge.errors import InputError
from models.deployment import Stay
from models.repair.online.corrector import Lane
from models.repair.online.kalman import Filter
from models.repair.online.nearby import Remote
from models.repair.online.terms import Scales
from models.repair.refit.trial import Track

FORMAT = 1  # rises with any change to the terms, whose coefficients would else be misread
_KINDS = {kind.__name__: kind for kind in (Filter, Lane, Remote, Scales, Track)}

Tracks = dict[tuple[str, str], Track]  # by node and target


def to_bytes(tracks: Tracks) -> bytes:
    arrays: list[Any] = []

    def plain(part: Any) -> Any:
        if is_dataclass(part):
            return {"kind": type(part).__name__} | {f.name: getattr(part, f.name) for f in fields(part) if f.init}
        if isinstance(part, np.generic):
            return part.item()
        arrays.append(part)
        return {"array": len(arrays) - 1}

    header = json.dumps([FORMAT, [[node, track] for (node, _), track in tracks.items()]], default=plain)
    buffer = io.BytesIO()
    np.savez_compressed(buffer, *arrays, header=header)
    return buffer.getvalue()


def from_bytes(data: bytes) -> Tracks:
    try:
        return _read(data)
    except Exception as error:  # zip, zlib and numpy each have their own
        raise InputError(f"the saved light corrections cannot be read: {error}") from None


def _read(data: bytes) -> Tracks:
    with np.load(io.BytesIO(data)) as saved:

        def whole(part: dict[str, Any]) -> Any:
            return saved[f"arr_{part['array']}"] if "array" in part else _KINDS[part.pop("kind")](**part)

        if (found := json.loads(str(saved["header"]))[0]) != FORMAT:
            raise ValueError(f"they have format {found}, and this aqgate reads {FORMAT}")
        pairs = json.loads(str(saved["header"]), object_hook=whole)[1]
    for _, track in pairs:
        track.stints = [Stay(*stint) for stint in track.stints]
    return {(node, track.target): track for node, track in pairs}
