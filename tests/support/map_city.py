"""A simulated city whose true air is known everywhere: a drifting plume over a background, plus its traffic.

Places are kilometres east and north of its centre.
"""

import json
from itertools import cycle

import numpy as np
import pandas as pd

LAT = 45.0
LON = 7.0
KM_A_DEGREE = 111.195
HOURS = 120
TIMES = pd.date_range("2026-03-02", periods=HOURS, freq="h").strftime("%Y-%m-%dT%H:%M:%SZ")
AVENUES = {"west": -3.0, "middle": 0.0, "east": 3.0}  # each runs from south to north
NODE_COUNT = 30


def degrees(east, north):
    return LAT + north / KM_A_DEGREE, LON + east / KM_A_DEGREE / np.cos(np.radians(LAT))


class City:
    """Tests may change the tables `nodes`, `reference`, `locations` and `traffic` before they ask for the files."""

    def __init__(self, folder, stations=8, with_traffic=False):
        self.folder = folder
        self._with_traffic = with_traffic
        self._random = np.random.default_rng(1)
        self._log_background = 3.2 + 0.7 * np.sin(np.arange(HOURS) / 9)
        self._plume_east, self._plume_north = self._random.uniform(-4, 4, (2, HOURS))
        self.jam = {name: self._random.uniform(0, 10, HOURS).round(1) for name in AVENUES}

        node_places = self._scattered("n", NODE_COUNT, half_side_km=5)
        station_places = self._scattered("s", stations, half_side_km=4)
        at_a_kerb = list(station_places.values())[::2]
        for place, avenue in zip(at_a_kerb, cycle(AVENUES.values())):
            place[0] = avenue
        self.places = node_places | station_places

        self.nodes = pd.concat(map(self._node_rows, node_places))
        self.reference = pd.concat(map(self._station_rows, station_places))
        positions = [(name, *degrees(*place)) for name, place in self.places.items()]
        self.locations = pd.DataFrame(positions, columns=["id", "lat", "lon"])
        self.traffic = pd.concat(
            pd.DataFrame({"time": TIMES, "road": name, "jam": jam}) for name, jam in self.jam.items()
        )

    def pm10(self, east, north):
        """The truth, hour by hour."""
        squared_km = (east - self._plume_east) ** 2 + (north - self._plume_north) ** 2
        log_value = self._log_background + 0.8 * np.exp(-squared_km / 12)
        if self._with_traffic:
            for name, avenue in AVENUES.items():
                log_value += 0.08 * self.jam[name] * np.exp(-abs(east - avenue) / 0.12)
        return np.exp(log_value)

    def write(self, name, table):
        table.to_csv(self.folder / name, index=False)
        return self.folder / name

    def files(self, reference=True):
        """These methods write files, and return the words that name them in a command."""
        words = [self.write("nodes.csv", self.nodes), "--locations", self.write("locations.csv", self.locations)]
        if reference:
            words += ["--reference", self.write("reference.csv", self.reference)]
        return words

    def roads_file(self):
        features = []
        for name, east in AVENUES.items():
            ends = [degrees(east, north) for north in (-6, 6)]
            features.append(
                {
                    "type": "Feature",
                    "properties": {"id": name, "name": f"{name.title()} Avenue", "highway": "primary"},
                    "geometry": {"type": "LineString", "coordinates": [(lon, lat) for lat, lon in ends]},
                }
            )
        path = self.folder / "roads.geojson"
        path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return ["--roads", path]

    def traffic_file(self):
        return ["--traffic", self.write("jam.csv", self.traffic)]

    def points(self, *places):
        table = pd.DataFrame([degrees(*place) for place in places], columns=["lat", "lon"])
        return ["--points", self.write("points.csv", table)]

    def _scattered(self, prefix, count, half_side_km):
        places = self._random.uniform(-half_side_km, half_side_km, (count, 2))
        return {f"{prefix}{number}": place for number, place in enumerate(places)}

    def _measured(self, name, noise):
        return self.pm10(*self.places[name]) * self._random.lognormal(0, noise, HOURS)

    def _node_rows(self, name):
        """Nodes read high, as Plantowers do."""
        pm10 = self._measured(name, noise=0.08)
        fields = {"pm25_atm": 1.1 * pm10, "pm10_atm": 1.6 * pm10, "temp_c": 12.0, "rh_pct": 60.0}
        return pd.DataFrame({"time": TIMES, "node": name, **fields})

    def _station_rows(self, name):
        pm10 = self._measured(name, noise=0.03)
        return pd.DataFrame({"time": TIMES, "station": name, "pm25": 0.7 * pm10, "pm10": pm10})
