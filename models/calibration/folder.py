"""A calibration: an immutable folder of `manifest.json`, `white.onnx` and `black.onnx`, for one target.

Its id is the hash of the manifest's stored bytes, which hold the graphs' hashes.
"""

import hashlib
import json
from collections.abc import Mapping
from copy import copy
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
from pydantic import ValidationError

from firmware_bridge.atomic import drafted
from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from models.calibration import format1
from models.calibration.manifest import FORMAT, Box, Manifest

MANIFEST_FILE = "manifest.json"
FILES = (MANIFEST_FILE, "white.onnx", "black.onnx")
ID_PATTERN = "[0-9a-f]{8}"
LARGEST_FILE = 64 * 2**20
ROWS_A_CALL = 2048  # bounds a graph's working memory, and keeps it in the cache


class CalibrationError(InputError):
    """A calibration cannot be used."""


class BoxOutputs(NamedTuple):
    """In µg/m³."""

    white: Floats
    white_std: Floats
    black: Floats
    black_std: Floats


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def open_graph(data: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    # A thread pool spins for 39 ms after each call.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    # Each of these holds memory for every graph, and gains nothing on graphs so small.
    options.enable_cpu_mem_arena = False
    options.enable_mem_pattern = False
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # its errors reach us as exceptions
    try:
        return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        raise CalibrationError(f"onnxruntime cannot load a graph: {error}") from None


class _Session:
    """One box's graph, checked against the manifest."""

    def __init__(self, file_name: str, data: bytes, box: Box, declared_inputs: set[str]) -> None:
        if sha256(data) != box.sha256:
            raise CalibrationError(f"{file_name} is damaged: it does not match the hash in {MANIFEST_FILE}")
        self._session = open_graph(data)
        self._inputs = [given.name for given in self._session.get_inputs()]
        if unknown := set(self._inputs) - declared_inputs:
            raise CalibrationError(f"{file_name} takes {', '.join(sorted(unknown))}, which {MANIFEST_FILE} lacks")
        if not {"mean", "std"} <= {output.name for output in self._session.get_outputs()}:
            raise CalibrationError(f"{file_name} must have the outputs `mean` and `std`")

    def run(self, inputs: Mapping[str, Floats], row_count: int) -> tuple[Floats, Floats]:
        mean, std = np.empty((2, row_count))
        for start in range(0, row_count, ROWS_A_CALL):
            rows = slice(start, start + ROWS_A_CALL)
            mean[rows], std[rows] = self._session.run(
                ["mean", "std"], {name: inputs[name][rows] for name in self._inputs}
            )
        return mean, std


class Calibration:
    """Each graph takes any of the manifest's inputs by name, and gives `mean` and `std`."""

    def __init__(self, manifest: Manifest, white: bytes, black: bytes, stored_manifest: bytes | None = None) -> None:
        self.graphs = {"white": white, "black": black}
        self.has_black_box = white != black
        self._take(manifest, stored_manifest)
        declared = {spec.name for spec in manifest.inputs}
        self._white = _Session("white.onnx", white, manifest.white, declared)
        self._black = _Session("black.onnx", black, manifest.black, declared) if self.has_black_box else None

    def with_manifest(self, **changes: object) -> "Calibration":
        """Another calibration, which shares this one's open graphs."""
        other = copy(self)
        other._take(self.manifest.model_copy(update=changes), None)
        return other

    def _take(self, manifest: Manifest, stored_manifest: bytes | None) -> None:
        self.manifest = manifest
        self.trained_period = manifest.trained_period
        self._stored_manifest = stored_manifest or manifest.model_dump_json(indent=1).encode()
        hashed = format1.identity(manifest.model_dump(mode="json")) if manifest.format == 1 else self._stored_manifest
        self.id = "c" + sha256(hashed)[:7]  # a letter first, or a spreadsheet would read 12e45678 as a number

    def predict(self, inputs: Mapping[str, Floats]) -> BoxOutputs:
        inputs = {name: np.ascontiguousarray(values, np.float32) for name, values in inputs.items()}
        row_count = len(next(iter(inputs.values())))
        try:
            white = self._white.run(inputs, row_count)
            black = self._black.run(inputs, row_count) if self._black else white
        except Exception as error:
            raise CalibrationError(f"a graph fails on its inputs: {error}") from None
        return BoxOutputs(*white, *black)

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        try:
            if any((folder / name).stat().st_size > LARGEST_FILE for name in FILES):
                raise CalibrationError(f"a file is over {LARGEST_FILE >> 20} MiB")
            stored_manifest, white, black = ((folder / name).read_bytes() for name in FILES)
            return cls(_parse_manifest(stored_manifest), white, black, stored_manifest)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{MANIFEST_FILE}: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        except (ValueError, RecursionError) as error:
            problem = f"{MANIFEST_FILE} is damaged: {error}"
        except OSError as error:
            problem = f"{Path(error.filename or '').name}: {error.strerror}"
        except CalibrationError as error:
            problem = str(error)
        raise CalibrationError(f"{folder}: {problem}")

    def save(self, folder: Path) -> None:
        """Write the folder whole or not at all. One that it replaces is kept beside it, under `.replaced`."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        with drafted(folder) as draft:
            draft.mkdir()
            draft.chmod(0o755)  # the daemon runs as another user
            for name, data in zip(FILES, [self._stored_manifest, *self.graphs.values()], strict=True):
                (draft / name).write_bytes(data)
            if folder.exists():
                set_aside(folder)


def set_aside(folder: Path) -> None:
    """Move it to `.replaced/<name>-<number>`, under a number that is free."""
    replaced = folder.parent / ".replaced"
    replaced.mkdir(exist_ok=True)
    places = (replaced / f"{folder.name}-{number}" for number in count(len(list(replaced.iterdir())) + 1))
    folder.rename(next(place for place in places if not place.exists()))


def _parse_manifest(stored: bytes) -> Manifest:
    content = json.loads(stored)
    version = content.get("format", 1) if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise CalibrationError(f"its format {version} is newer than this aqgate's {FORMAT}; upgrade aqgate")
    return Manifest.model_validate(format1.with_defaults(content) if version == 1 else content)
