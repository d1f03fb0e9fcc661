"""A map model as it is stored: one zip file of `manifest.json` and ONNX graphs. No pickles.

`MapManifest` is the schema of format 1. The graphs' names, and the names and meanings of their inputs (blend.py,
paper.py), belong to the format too. To change any of these, raise FORMAT and convert older models in `MapModel.load`.
"""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Final, Literal

from pydantic import BaseModel, Field, ValidationError

from firmware_bridge.errors import InputError
from models.calibration.folder import LARGEST_FILE
from models.mapping.interval import UNMEASURED_HALF_WIDTH

MapKind = Literal["default", "station", "sensor", "both"]
FORMAT: Final = 1


class _MapVersion(BaseModel):
    """The one key that the manifests of all formats share."""

    format: int = FORMAT


class HalfWidths(BaseModel):
    """Of one pollutant's interval, as interval.py defines them."""

    with_stations: float = Field(default=UNMEASURED_HALF_WIDTH, ge=0, le=20)
    without_stations: float = Field(default=UNMEASURED_HALF_WIDTH, ge=0, le=20)  # in an hour when none reports


class MapManifest(BaseModel):
    format: Literal[1] = FORMAT
    kind: MapKind
    pollutants: list[str] = Field(min_length=1)
    sites: list[tuple[float, float]] = Field(min_length=1)  # latitude and longitude of the nodes in training
    reading_step_ms: int = Field(gt=0)  # between the readings that the paper's networks take
    roads: bool  # whether it was trained with them, and so needs them
    traffic: bool
    node_fields: dict[str, str] = {}  # pollutant: the field whose scale the node values were on
    half_widths: dict[str, HalfWidths] = {}  # by pollutant; the first release wrote none


@dataclass(frozen=True)
class MapModel:
    manifest: MapManifest
    graphs: dict[str, bytes]  # by file name, without .onnx

    def save(self, file: IO[bytes] | Path) -> None:
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("manifest.json", self.manifest.model_dump_json(indent=1))
            for name, data in self.graphs.items():
                archive.writestr(f"{name}.onnx", data)

    @classmethod
    def load(cls, path: Path) -> "MapModel":
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(entry.file_size for entry in archive.infolist()) > LARGEST_FILE:
                    raise InputError(f"{path} unpacks to over {LARGEST_FILE >> 20} MiB, which no map model does")
                manifest = _read_manifest(archive.read("manifest.json"), path)
                names = [name for name in archive.namelist() if name.endswith(".onnx")]
                return cls(manifest, {name.removesuffix(".onnx"): archive.read(name) for name in names})
        except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, ValidationError):
            raise InputError(f"{path} is damaged, or is no model from this version of `aqgate map train`") from None


def _read_manifest(content: bytes, path: Path) -> MapManifest:
    version = _MapVersion.model_validate_json(content).format
    if version > FORMAT:
        raise InputError(f"{path} is a map model of format {version}, from a newer aqgate; upgrade, or train it again")
    return MapManifest.model_validate_json(content)
