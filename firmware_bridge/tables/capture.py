"""A node's raw bytes as CSV: `epoch,model,hex,node`."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from firmware_bridge.errors import InputError
from firmware_bridge.tables.file import node_name
from firmware_bridge.tables.named import named_table, text_chunks
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.times import SECOND, Time

COLUMNS = ("epoch", "model", "hex", "node")
HEADER = ",".join(COLUMNS) + "\n"
LARGEST = 50 * 2**20  # about a week of one node; captures are sorted in memory
_NAMES = {name: (name,) for name in COLUMNS}
_NEEDED = ("epoch", "model", "hex")
_LATEST_EPOCH = 2**33  # a larger number is probably in milliseconds


class Received(NamedTuple):
    """The bytes that one port gave at one time."""

    time: Time
    port: str
    format: str
    data: bytes


def line(time: Time, model: str, data: bytes, port: str) -> str:
    return f"{time / SECOND:.3f},{model},{data.hex()},{port}\n"


def is_capture(path: Path) -> bool:
    if path.suffix.lower() in (".xlsx", ".xlsm") or not path.is_file():  # a pipe cannot be read twice
        return False
    try:
        with named_table(path, ReadOptions(), _NAMES, _NEEDED):
            return True
    except InputError:
        return False


def read(paths: Sequence[Path]) -> list[Received]:
    """Read captures in order of time. Without a `node` column, the model names the port."""
    if sum(path.stat().st_size for path in paths) > LARGEST:
        raise InputError(f"captures of over {LARGEST >> 20} MiB are not replayed at once; split them")
    found = []
    for path in paths:
        with named_table(path, ReadOptions(), _NAMES, _NEEDED) as (table, header, columns):
            wanted = [columns.get(name, columns["model"]) for name in COLUMNS]
            for chunk in text_chunks(table, header, wanted):
                cells = [[names[code] for code in codes] for codes, names in map(chunk.text, wanted)]
                for number, epoch, model, digits, port in zip(chunk.lines, *cells, strict=True):
                    if digits.strip(" -="):  # else the row is empty, or a rule under the header
                        found.append(_parsed(number, epoch, model, digits, port))
    if not found:
        raise InputError("the capture holds no bytes")
    return sorted(found, key=lambda received: received.time)


def _parsed(number: int, epoch: str, model: str, data: str, port: str) -> Received:
    try:
        if not 0 <= float(epoch) < _LATEST_EPOCH:
            raise ValueError
        return Received(round(float(epoch) * SECOND), node_name(port), node_name(model), bytes.fromhex(data))
    except ValueError:
        raise InputError(f"line {number} needs seconds since 1970 in `epoch`, and pairs of digits in `hex`") from None
