"""A map model: one zip file of `manifest.json` and ONNX graphs. No pickles."""

import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Literal

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from firmware_bridge.errors import InputError
from models.calibration.folder import LARGEST_FILE
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import reading_step

Kind = Literal["default", "station", "sensor", "both"]
FEWEST_HOURS = 24


class MapManifest(BaseModel):
    format: Literal[1] = 1
    kind: Kind
    pollutants: list[str] = Field(min_length=1)
    sites: list[tuple[float, float]] = Field(min_length=1)  # latitude and longitude of the nodes in training
    reading_step_ms: int = Field(gt=0)
    roads: bool
    traffic: bool
    node_fields: dict[str, str] = {}  # pollutant: the field whose scale the node values were on


@dataclass(frozen=True)
class MapModel:
    manifest: MapManifest
    graphs: dict[str, bytes]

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
                manifest = MapManifest.model_validate_json(archive.read("manifest.json"))
                names = [name for name in archive.namelist() if name.endswith(".onnx")]
                return cls(manifest, {name.removesuffix(".onnx"): archive.read(name) for name in names})
        except (zipfile.BadZipFile, zlib.error, KeyError, RuntimeError, ValidationError):
            raise InputError(f"{path} is damaged, or is no model from this version of `aqgate map train`") from None


def learnable(network: Network, kind: Kind) -> list[str]:
    """The pollutants for which some station shares a day's hours with the other sources that this kind takes."""

    def enough(pollutant: str) -> bool:
        stations = (~np.isnan(network.stations.values[pollutant])).sum(axis=0)
        nodes = ~np.isnan(network.nodes.values[pollutant] if kind == "default" else network.nodes.any_value).all(axis=0)
        with_nodes, with_stations = (stations > 0) & nodes, stations > 1
        shared = {"station": with_stations, "default": with_nodes | with_stations}.get(kind, with_nodes)
        return bool(shared.sum() >= FEWEST_HOURS)

    return [pollutant for pollutant in POLLUTANTS if enough(pollutant)]


def train(network: Network, kind: Kind) -> MapModel:
    if not (pollutants := learnable(network, kind)):
        others = "another station" if kind == "station" else "the nodes"
        raise InputError(
            f"no station shares {FEWEST_HOURS} hours of PM2.5 or PM10 with {others}, so nothing can be learnt"
        )
    manifest = MapManifest(
        kind=kind,
        pollutants=pollutants,
        sites=network.nodes.degrees.tolist(),
        reading_step_ms=reading_step(network.readings),
        roads=network.roads is not None,
        traffic=bool(network.roads and network.roads.traffic),
    )
    if kind == "default":
        from models.mapping.fit_blend import fit_blend

        return MapModel(manifest, fit_blend(network, pollutants))
    from models.mapping.fit_paper import train_engine

    return MapModel(manifest, train_engine(network, kind, manifest.reading_step_ms).graphs())
