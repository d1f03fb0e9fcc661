"""A simulated co-location of Plantowers, in files as `evaluate` takes them."""

import numpy as np
import pandas as pd

ROWS_A_DAY = 144


class Site:
    """Tests may change the table `nodes` before they ask for the files."""

    def __init__(self, folder, gains, days=16):
        self.folder = folder
        random = np.random.default_rng(0)
        time = pd.date_range("2026-03-01", periods=days * ROWS_A_DAY, freq="10min", tz="UTC", name="time")
        wander = np.convolve(random.normal(size=len(time)), np.hanning(40) / 3.8, "same")
        by_day = np.sin(np.arange(len(time)) / ROWS_A_DAY)
        self.air = pd.Series(18 * np.exp(0.4 * wander + 0.5 * by_day), time, name="pm25")
        humidity = 55 + 20 * np.sin(np.arange(len(time)) / 23)
        tables = []
        for name, gain in gains.items():
            signal = gain * self.air.to_numpy() * (1 + humidity / 300) + random.normal(size=len(time)) / 2
            tables.append(pd.DataFrame({"time": time, "node": name, "rh_pct": humidity, "pm25_cf1": signal}))
        self.nodes = pd.concat(tables, ignore_index=True).sample(frac=0.95, random_state=0)

    def stick(self, node, since, at):
        self.nodes.loc[(self.nodes.node == node) & (self.nodes.time >= since), "pm25_cf1"] = at

    def alone(self):
        self.nodes.to_csv(self.folder / "nodes.csv", index=False)
        return [self.folder / "nodes.csv", "--target", "pm25"]

    def files(self, hours_begin="0min"):
        self.air.resample("h", offset=hours_begin).mean().to_csv(self.folder / "reference.csv")
        return [*self.alone(), "--reference", self.folder / "reference.csv"]
