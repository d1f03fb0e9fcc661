"""A made-up city whose true air is known everywhere: a drifting plume over a background, plus its traffic."""

import json

import numpy as np
import pandas as pd

LAT, LON, KM = 45.0, 7.0, 111.195
HOURS = 120
TIMES = pd.date_range("2026-03-02", periods=HOURS, freq="h").strftime("%Y-%m-%dT%H:%M:%SZ")
AVENUES = {"west": -3.0, "middle": 0.0, "east": 3.0}  # each runs from south to north


def degrees(east, north):
    return LAT + north / KM, LON + east / KM / np.cos(np.radians(LAT))


class City:
    def __init__(self, folder, stations=8, with_traffic=False):
        self.folder, self._with_traffic, random = folder, with_traffic, np.random.default_rng(1)
        self._level = 3.2 + 0.7 * np.sin(np.arange(HOURS) / 9)
        self._plume = random.uniform(-4, 4, (2, HOURS))
        self.jam = {name: random.uniform(0, 10, HOURS).round(1) for name in AVENUES}
        nodes = {f"n{at}": place for at, place in enumerate(random.uniform(-5, 5, (30, 2)))}
        official = {f"s{at}": place for at, place in enumerate(random.uniform(-4, 4, (stations, 2)))}
        for place, east in zip(list(official.values())[::2], [*AVENUES.values()] * stations, strict=False):
            place[0] = east  # every other station stands at a kerb
        self.places = nodes | official

        def rows(kind, name, **columns):
            return pd.DataFrame({"time": TIMES, kind: name, **columns})

        def measured(name, noise):
            return self.pm10(*self.places[name]) * random.lognormal(0, noise, HOURS)

        self.nodes = pd.concat(
            rows("node", name, pm25_atm=1.1 * value, pm10_atm=1.6 * value, temp_c=12.0, rh_pct=60.0)
            for name in nodes
            for value in [measured(name, 0.08)]
        )
        self.reference = pd.concat(
            rows("station", name, pm25=0.7 * value, pm10=value) for name in official for value in [measured(name, 0.03)]
        )
        self.locations = pd.DataFrame([(n, *degrees(*p)) for n, p in self.places.items()], columns=["id", "lat", "lon"])
        self.traffic = pd.concat(rows("road", name, jam=jam) for name, jam in self.jam.items())

    def pm10(self, east, north):
        plume = 0.8 * np.exp(-((east - self._plume[0]) ** 2 + (north - self._plume[1]) ** 2) / 12)
        exhaust = sum(0.08 * self.jam[name] * np.exp(-abs(east - at) / 0.12) for name, at in AVENUES.items())
        return np.exp(self._level + plume + exhaust * self._with_traffic)

    def write(self, name, table):
        table.to_csv(self.folder / name, index=False)
        return self.folder / name

    def files(self, reference=True):
        words = [self.write("nodes.csv", self.nodes), "--locations", self.write("locations.csv", self.locations)]
        return words + ["--reference", self.write("reference.csv", self.reference)] * reference

    def road_files(self):
        features = [
            {
                "type": "Feature",
                "properties": {"id": name, "highway": "primary"},
                "geometry": {"type": "LineString", "coordinates": [degrees(east, end)[::-1] for end in (-6, 6)]},
            }
            for name, east in AVENUES.items()
        ]
        (self.folder / "roads.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
        return ["--roads", self.folder / "roads.geojson", "--traffic", self.write("jam.csv", self.traffic)]

    def points(self, *places):
        table = pd.DataFrame([degrees(*place) for place in places], columns=["lat", "lon"])
        return ["--points", self.write("points.csv", table)]
