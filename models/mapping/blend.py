"""The default model's inputs: distance-weighted means.

The `base` is a broad mean of the stations. Nearly every other input says how a point differs from the places where
those stations stand, as the nodes see it, so that an error which all nodes share (humidity, the kind of particles)
cancels. Nothing here looks at a later hour.

The inputs' names are stored in every map model's graphs, so they cannot change. A "swing" in them is an anomaly, as
sources.py defines it.
"""

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.times import DAY, HOUR
from models.mapping.geometry import exponential_kernel, squared_distances
from models.mapping.means import an_hour_before, trailing_mean, weighted_mean
from models.mapping.network import POLLUTANTS, Network
from models.mapping.sources import Sources

NODE_LENGTH_SCALES_KM = {"near": 1.0, "far": 4.0}  # a neighbourhood, and a district
STATION_LENGTH_SCALE_KM = 2.0  # a station's anomaly says little of the other side of town
REGION_LENGTH_SCALE_KM = 30.0  # a whole city counts about evenly
DENSITY_LENGTH_SCALES_KM = {"density_1km": 1.0, "density_3km": 3.0, "density_10km": 10.0}  # the fit chooses
SAME_SITE_KM = 0.1  # nodes this close share one site's weight in a density
RECENT = 4 * HOUR  # the shorter of the two look-backs against which a gap counts as sudden
USUAL_LEVEL = 3.0  # only centres and scales the inputs that depend on the level

Features = dict[str, Floats]  # by name: [point, hour] or [point, 1], and NaN where unknown


def rational_quadratic_kernel(squared_km: Floats, length_scale_km: float) -> Floats:
    """(1 + distance² / length scale²)⁻², as in Rasmussen and Williams, Gaussian Processes for Machine Learning, 4.2.

    Unlike an exponential this never rounds to zero, so a mean exists however far away the sources are.
    """
    weights = squared_km + length_scale_km**2
    np.divide(length_scale_km**2, weights, out=weights)
    weights *= weights
    return weights


class LocalFeatures:
    """What is known of a point without any station.

    That is what the nodes read around it, its roads, and how densely nodes stand there, which follows the built-up
    area.
    """

    def __init__(self, network: Network, sites: Floats) -> None:
        """`sites` are where nodes stood in training: putting up another node must not dirty the air on the map."""
        self._roads = network.roads
        self._nodes = network.screened_nodes
        self._sites = network.plane.project(sites)
        squared = squared_distances(self._sites, self._sites)
        share = 1 / (squared < SAME_SITE_KM**2).sum(axis=1, dtype=np.float32)
        self._site_weights = {}
        for name, length_scale in DENSITY_LENGTH_SCALES_KM.items():
            mean_density = (exponential_kernel(squared, length_scale) @ share).mean()
            self._site_weights[name] = share / mean_density
        self._last_anomaly = {
            pollutant: an_hour_before(parts.anomaly, network.time)
            for pollutant, parts in self._nodes.decomposed.items()
        }

    def at(self, points: Floats, hours: Ints) -> dict[str, Features]:
        """By pollutant."""
        surroundings = self._surroundings(points, hours)
        squared = squared_distances(points, self._nodes.position)
        length_scales = NODE_LENGTH_SCALES_KM | {"region": REGION_LENGTH_SCALE_KM}
        weights = {name: rational_quadratic_kernel(squared, km) for name, km in length_scales.items()}
        return {pollutant: self._node_means(pollutant, weights, hours) | surroundings for pollutant in POLLUTANTS}

    def _surroundings(self, points: Floats, hours: Ints) -> Features:
        squared = squared_distances(points, self._sites)
        features = {}
        for name, length_scale in DENSITY_LENGTH_SCALES_KM.items():
            density = exponential_kernel(squared, length_scale) @ self._site_weights[name]
            features[name] = density[:, None]
        if self._roads:
            features |= self._roads.features(points, hours)
        return features

    def _node_means(self, pollutant: str, weights: dict[str, Floats], hours: Ints) -> Features:
        nodes = self._nodes.decomposed[pollutant]
        offset = nodes.offset[:, hours]
        without_offset = nodes.value[:, hours] - offset
        level = weighted_mean(weights["region"], without_offset)
        means = {"node_level": level}
        for name in NODE_LENGTH_SCALES_KM:
            means[f"swing_{name}"] = weighted_mean(weights[name], without_offset) - level
            means[f"offset_{name}"] = weighted_mean(weights[name], offset)
        means["last_swing"] = weighted_mean(weights["near"], self._last_anomaly[pollutant][:, hours])
        return means


class Blend:
    """For one pollutant, each input is a feature at the point minus its regional mean at the stations."""

    def __init__(self, stations: Sources, pollutant: str, local: Features) -> None:
        """`local` are the local features at `stations`, in every hour."""
        (other_pollutant,) = (name for name in POLLUTANTS if name != pollutant)
        self._position = stations.position
        self._measured = stations.decomposed[pollutant]
        self._other_pollutant = stations.values[other_pollutant]
        value = self._measured.value
        # A few stations are a noisy sample of the region: a sudden gap from the nodes is partly their own noise.
        gap = value - local["node_level"]
        features = local | {
            "gap_hours": gap - trailing_mean(gap, stations.time, RECENT),
            "gap_day": gap - trailing_mean(gap, stations.time, DAY),
            "station_step": value - an_hour_before(value, stations.time),
            "other_pollutant": self._other_pollutant,
            "station_swing": self._measured.anomaly,
        }
        self._at_stations = {name: np.where(np.isnan(value), np.nan, each) for name, each in features.items()}

    def inputs(self, points: Floats, hours: Ints, local: Features) -> Features:
        squared = squared_distances(points, self._position)
        regional = rational_quadratic_kernel(squared, REGION_LENGTH_SCALE_KM)
        nearby = rational_quadratic_kernel(squared, STATION_LENGTH_SCALE_KM)
        at_points = local | {
            "other_pollutant": weighted_mean(regional, self._other_pollutant[:, hours]),
            "station_swing": weighted_mean(nearby, self._measured.anomaly[:, hours]),
        }
        differences = {
            name: at_points.get(name, 0) - weighted_mean(regional, at_stations[:, hours])
            for name, at_stations in self._at_stations.items()
        }
        base = weighted_mean(regional, self._measured.value[:, hours])
        return _with_base(base, differences)


def without_stations(local: Features) -> Features:
    """The inputs for hours in which no station reports: the base is the nodes' own level."""
    inputs = dict(local)
    base = inputs.pop("node_level")
    inputs["one"] = np.ones_like(base)
    inputs["level"] = base - USUAL_LEVEL
    return _with_base(base, inputs)


def graph_without_stations(pollutant: str) -> str:
    """The name of the graph that takes those inputs. The usual graph bears the pollutant's name."""
    return f"{pollutant}_without_stations"


def _with_base(base: Floats, inputs: Features) -> Features:
    """An anomaly counts for more as the level rises, because in clean air it is mostly a node's noise."""
    return {"base": base, **inputs, "swing_by_level": inputs["swing_near"] * base / USUAL_LEVEL}
