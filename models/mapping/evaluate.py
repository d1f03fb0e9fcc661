"""Leaves out each station in turn: both of its pollutants go from the inputs and from the training alike.

MSLE is the mean of (log(1 + estimate) - log(1 + measured))², and MAE the mean of |estimate - measured|.
Coverage is the percentage of the measured values that lie within the 90 % interval; the baselines have no interval.
The names of the records' fields are the keys of `aqgate map evaluate --json`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from models.evaluation import metrics
from models.mapping.geometry import sensor_density, squared_distances
from models.mapping.means import weighted_mean
from models.mapping.model import MapKind
from models.mapping.network import POLLUTANTS, Network
from models.mapping.paper import CLOSEST_KM, nearest_stations
from models.mapping.predict import estimate
from models.mapping.train import learnable, train

STATIONS_PER_BAND = 5  # fewer make a band's mean mostly chance
FEWEST_BANDS = 3  # enough to show a trend with density
MOST_BANDS = 10  # deciles


@dataclass(frozen=True)
class StationScore:
    station: str
    density: float
    hours: int
    msle: float
    mae: float
    coverage: float | None


@dataclass(frozen=True)
class BandScore:
    """Means over stations of similar sensor density."""

    stations: int
    density: float
    msle: float
    mae: float


@dataclass(frozen=True)
class MapScore:
    """One model's means over all stations."""

    msle: float
    mae: float
    coverage: float | None
    by_density: list[BandScore]
    by_station: list[StationScore]


class LeftOutEstimates(NamedTuple):
    """[hour] µg/m³ at one station, from all else."""

    values: Floats
    interval: tuple[Floats, Floats] | None = None


def evaluate(
    network: Network, kinds: Sequence[MapKind], progress: Callable[[str], None]
) -> dict[str, dict[str, MapScore]]:
    """By pollutant and model. Every model is scored on the same hours, and every station counts equally."""
    stations = network.stations
    density = sensor_density(stations.position, network.nodes.position)
    scores: dict[str, list[dict[str, StationScore]]] = {pollutant: [] for pollutant in POLLUTANTS}
    for row, name in enumerate(stations.names):
        progress(f"leaving out {name} ({row + 1} of {len(stations.names)})")
        for pollutant, estimates in held_out(network, row, kinds).items():
            measured = np.expm1(stations.values[pollutant][row], dtype=float)
            shared = np.isfinite(np.sum([measured, *(each.values for each in estimates.values())], axis=0))
            if not estimates or not shared.any():
                continue
            by_model = {
                model: _score(name, float(density[row]), estimated, measured, shared)
                for model, estimated in estimates.items()
            }
            scores[pollutant].append(by_model)
    if not any(scores.values()):
        raise InputError(
            "nothing can be scored: that takes two stations with the same pollutant and a day's hours in common"
        )
    return {pollutant: _summarise(rows) for pollutant, rows in scores.items() if rows}


def held_out(network: Network, row: int, kinds: Sequence[MapKind]) -> dict[str, dict[str, LeftOutEstimates]]:
    """By pollutant and model. Models that the rest cannot train are absent."""
    rest = network.without_stations([row])
    point = network.stations.position[[row]]
    estimates = {pollutant: _baselines(rest, pollutant, point) for pollutant in learnable(rest, "default")}
    for kind in kinds:
        if not learnable(rest, kind):
            continue
        found = estimate(train(rest, kind), rest, point, network.all_hours, radius_km=np.inf)
        low, high = found.intervals(np.array([0]), network.all_hours)
        for pollutant, values in found.values.items():
            if pollutant in estimates:
                estimates[pollutant][kind] = LeftOutEstimates(values[0], (low[pollutant], high[pollutant]))
    return estimates


def _baselines(network: Network, pollutant: str, point: Floats) -> dict[str, LeftOutEstimates]:
    """The nearest station's value, and inverse distance weighting with weights 1 / distance² (Shepard, 1968)."""
    five_nearest, _ = nearest_stations(network, pollutant, point, network.all_hours)
    weights = 1 / np.maximum(squared_distances(point, network.stations.position), CLOSEST_KM**2)
    return {
        "nearest": LeftOutEstimates(np.expm1(five_nearest[0, :, 0])),
        "idw": LeftOutEstimates(weighted_mean(weights, np.expm1(network.stations.values[pollutant]))[0]),
    }


def _score(station: str, density: float, estimated: LeftOutEstimates, measured: Floats, hours: Mask) -> StationScore:
    msle = float(np.mean((np.log1p(estimated.values) - np.log1p(measured))[hours] ** 2))
    mae = float(np.mean(np.abs(estimated.values - measured)[hours]))
    coverage = None
    if estimated.interval:
        low, high = estimated.interval
        coverage = metrics.coverage(measured[hours], low[hours], high[hours])
    return StationScore(station, density, int(hours.sum()), msle, mae, coverage)


def _summarise(stations: list[dict[str, StationScore]]) -> dict[str, MapScore]:
    """For the models that were scored at every station."""
    stations = sorted(stations, key=lambda by_model: by_model["nearest"].density)
    band_count = max(len(stations) // STATIONS_PER_BAND, FEWEST_BANDS)
    band_count = min(band_count, MOST_BANDS, len(stations))
    bands = np.array_split(np.arange(len(stations)), band_count)
    summaries = {}
    for model in stations[0]:
        if all(model in by_model for by_model in stations):
            scores = [by_model[model] for by_model in stations]
            overall = _mean_score(scores)
            by_density = [_mean_score([scores[index] for index in band]) for band in bands]
            coverages = [score.coverage for score in scores if score.coverage is not None]
            coverage = float(np.mean(coverages)) if coverages else None
            summaries[model] = MapScore(overall.msle, overall.mae, coverage, by_density, scores)
    return summaries


def _mean_score(scores: list[StationScore]) -> BandScore:
    return BandScore(
        stations=len(scores),
        density=float(np.mean([score.density for score in scores])),
        msle=float(np.mean([score.msle for score in scores])),
        mae=float(np.mean([score.mae for score in scores])),
    )
