"""A calibration: an immutable folder of `manifest.json`, `white.onnx` and `black.onnx`, for one target."""

import hashlib
import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnxruntime
from pydantic import ValidationError

from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from models.calibration.manifest import FORMAT, Manifest

FILES = ("manifest.json", "white.onnx", "black.onnx")
LARGEST_FILE = 64 * 2**20
ROWS_A_CALL = 2048  # bounds a graph's working memory, and keeps it in the cache


class CalibrationError(InputError):
    """A calibration cannot be used."""


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def open_graph(data: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # a pool spins for 39 ms after each call
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # each would hold memory for every graph
    options.graph_optimization_level = (
        onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    )  # it costs memory, for no gain
    options.log_severity_level = 4  # its errors reach us as exceptions
    try:
        return onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:  # onnxruntime's exceptions share no narrower base
        raise CalibrationError(f"onnxruntime cannot load a graph: {error}") from None


class Calibration:
    """Each graph takes any of the manifest's inputs by name, and gives `mean` and `std`."""

    def __init__(self, manifest: Manifest, white: bytes, black: bytes) -> None:
        self.manifest = manifest
        # A letter first, or a spreadsheet would read an id such as 12e45678 as a number.
        self.id = "c" + sha256(manifest.model_dump_json(exclude_defaults=True).encode())[:7]
        self.has_black_box = white != black
        self.graphs = {"white": white, "black": black}
        self._sessions = []
        declared = {spec.name for spec in manifest.inputs}
        for (side, data), box in zip(self.graphs.items(), (manifest.white, manifest.black), strict=True):
            if sha256(data) != box.sha256:
                raise CalibrationError(f"{side}.onnx is damaged: it does not match the hash in manifest.json")
            session = open_graph(data)
            names = [given.name for given in session.get_inputs()]
            if unknown := set(names) - declared:
                raise CalibrationError(f"{side}.onnx takes {', '.join(sorted(unknown))}, which manifest.json lacks")
            if not {"mean", "std"} <= {output.name for output in session.get_outputs()}:
                raise CalibrationError(f"{side}.onnx must have the outputs `mean` and `std`")
            self._sessions.append((session, names))

    def predict(self, inputs: Mapping[str, Floats]) -> Floats:
        """[4, N]: the white box's mean and std, then the black box's."""
        feed = {name: np.ascontiguousarray(values, np.float32) for name, values in inputs.items()}
        result = np.empty((4, len(next(iter(feed.values())))))
        try:
            for start in range(0, result.shape[1], ROWS_A_CALL):
                rows = slice(start, start + ROWS_A_CALL)
                for side, (session, names) in enumerate(self._sessions):
                    mean, std = session.run(["mean", "std"], {name: feed[name][rows] for name in names})
                    result[2 * side, rows], result[2 * side + 1, rows] = mean, std
        except Exception as error:
            raise CalibrationError(f"a graph fails on its inputs: {error}") from None
        return result

    @classmethod
    def load(cls, folder: Path) -> "Calibration":
        try:
            if any((folder / name).stat().st_size > LARGEST_FILE for name in FILES):
                raise CalibrationError(f"a file is over {LARGEST_FILE >> 20} MiB")
            text, white, black = ((folder / name).read_bytes() for name in FILES)
            content = json.loads(text)
            if isinstance(content, dict) and isinstance(found := content.get("format"), int) and found > FORMAT:
                raise CalibrationError(f"its format {found} is newer than this aqgate's {FORMAT}; upgrade aqgate")
            return cls(Manifest.model_validate(content), white, black)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"manifest.json: {'.'.join(map(str, first['loc']))}: {first['msg']}"
        except (ValueError, RecursionError) as error:
            problem = f"manifest.json is damaged: {error}"
        except OSError as error:
            problem = f"{Path(error.filename or '').name}: {error.strerror}"
        except CalibrationError as error:
            problem = str(error)
        raise CalibrationError(f"{folder}: {problem}")

    def save(self, folder: Path) -> None:
        """Write the folder whole or not at all. One that it replaces is kept beside it, under `.replaced`."""
        folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Path(tempfile.mkdtemp(prefix=".draft-", dir=folder.parent))
        draft.chmod(0o755)  # the daemon runs as another user
        for name, data in zip(
            FILES, [self.manifest.model_dump_json(indent=1).encode(), *self.graphs.values()], strict=True
        ):
            with (draft / name).open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        if folder.exists():
            set_aside(folder)
        draft.rename(folder)


def set_aside(folder: Path) -> None:
    (shelf := folder.parent / ".replaced").mkdir(exist_ok=True)
    folder.rename(shelf / f"{folder.name}-{len(list(shelf.iterdir())) + 1}")
