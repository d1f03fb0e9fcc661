"""The light correction's regressors: a node's signals, each against its own usual values and its recent past."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from firmware_bridge.arrays import ratio
from firmware_bridge.block import Floats
from models.features import Features
from models.repair.online.priors import DUST, GAS, OF_THE_PLACE

BASE, OWN, TEMP, RH = range(4)  # the first signals; BASE is the calibration's value
CHANNELS = ("cf1", "atm", "we_mv", "diff_mv", "na", "raw")
LAGS = (1, 3, 8, 24, 96)
FARTHEST = 4.0  # standard deviations; a correction must not run away where it has seen nothing
HIGHEST_LEVEL = 50.0  # times the usual
LEAST_HOURS, MEMORY_HOURS = 8, 720
LEAST_SPREAD = (0.3, 0.0, 1.0, 3.0)
WAVES = 12


class Layout:
    """Which signals a target's correction reads, and which term stands in which column."""

    def __init__(self, target: str) -> None:
        self.dust = target.startswith("pm")
        self.beliefs = DUST if self.dust else GAS
        if self.dust:
            others = {"pm10" if target == "pm25" else "pm25": "size", "no2": "other", "o3": "other", "co": "other"}
        else:
            others = {"no2": "oxidant", "o3": "oxidant", "no": "cell", "co": "cell", "pm25": "other"}
            others[f"{target}_ae_mv"] = "cell"
        others.pop(target, None)
        self.sources = [target, "temp_c", "rh_pct", *others, "pressure_hpa"]
        roles = np.array(["base", "own", "temp", "rh", *others.values(), "other"])
        self.size = np.flatnonzero(roles == "size")
        self.weather = np.isin(roles, ["temp", "rh"])

        # Sines along fixed, evenly strewn directions stand for any smooth function of the signals.
        axes = np.isin(roles, ["base", "own", "temp", "rh", "oxidant", "cell"])
        strewn = np.outer(np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31])[: len(roles)], np.arange(1, WAVES + 1)) % 1
        self.directions = (2 * strewn - 1) * axes[:, None] * np.sqrt(3 / min(axes.sum(), 6))

        names = [role + suffix for suffix in ("", "*", *(f"-{lag}" for lag in LAGS)) for role in roles]
        names += ["error", "one", "level", "heat", "heat", *["shape"] * (1 if self.dust else 3), *["waves"] * 2 * WAVES]
        names += [*["day", "half-day", "half-day", "week", "week"] * 2, *["day*"] * 4]
        chosen = [
            (column, size, lifetime, group not in OF_THE_PLACE)
            for lifetime, groups in self.beliefs.terms.items()
            for group, size in groups.items()
            for column, name in enumerate(names)
            if name == group
        ]
        self.columns, self.sizes, self.lifetimes, self.portable = map(np.array, zip(*chosen, strict=True))

    def signals(self, features: Features) -> Floats:
        """[node, window, signal], with BASE left for the caller to fill."""
        columns = [np.full(features.block.shape, np.nan), *(_signal(features, source) for source in self.sources)]
        return np.stack(columns, axis=2)


layout = cache(Layout)


def _signal(features: Features, source: str) -> Floats:
    """A field, or a substance's best channel; of a cell, the working electrode less the auxiliary."""
    values = features.now(source)
    for name in (f"{source}_{channel}" for channel in CHANNELS):
        if name in features.block.fields:
            channel, twin = features.now(name), name.replace("_we_", "_ae_")
            if twin != name:
                channel = channel - features.now(twin)
            values = np.where(np.isnan(values), channel, values)
    return values


@dataclass
class Scales:
    """Follows the hourly means of the signals."""

    count: Floats
    centre: Floats
    deviation: Floats
    past: Floats  # [hour, signal], oldest first

    @classmethod
    def blank(cls, signals: int) -> "Scales":
        count, centre, deviation = np.zeros((3, signals))
        return cls(count, centre, deviation, np.full((LAGS[-1], signals), np.nan))

    def learn(self, means: Floats) -> None:
        present = ~np.isnan(means)
        limit = np.where((self.count >= 24) & (self.deviation > 0), 6 * self.deviation, np.inf)
        change = np.where(present, means - self.centre, 0).clip(-limit, limit)
        self.count = np.minimum(self.count + present, MEMORY_HOURS)
        step = present / np.maximum(self.count, 1)
        self.centre = self.centre + step * change
        self.deviation = self.deviation + step * (self.count > 1) * (np.abs(change) - self.deviation)

    def level(self, values: Floats) -> Floats:
        level: Floats = (values / max(self.centre[BASE], 1.0)).clip(0, HIGHEST_LEVEL)
        return level

    def error_shape(self, layout: Layout, values: Floats) -> Floats:
        growth = layout.beliefs.growth
        shape: Floats = (1 - growth + growth * self.level(values)) ** 0.7
        return shape

    def terms(self, layout: Layout, signals: Floats, hour: int) -> Floats:
        """[window, term] for windows of one hour; all zero until the scales are known."""
        if self.count[BASE] < LEAST_HOURS:
            return np.zeros((len(signals), len(layout.columns)))
        spread = 1.25 * self.deviation + 1e-4 * np.abs(self.centre) + 1e-9
        spread[: RH + 1] = np.maximum(spread[: RH + 1], LEAST_SPREAD)
        spread[self.count < LEAST_HOURS] = np.nan
        z: Floats = (signals - self.centre) / spread
        if layout.dust:  # what the other size adds is how it departs from this one
            relative = ratio(signals, self.centre)
            z[:, layout.size] = 4 * (relative[:, layout.size] - relative[:, [OWN]])
        z, changes = _bounded(z), _bounded((signals[:, None] - self._means()) / spread)

        level = self.level(signals[:, [BASE]]) if layout.dust else z[:, [BASE]]
        root = np.sqrt(level) if layout.dust else np.ones_like(level)
        changes[:, :, layout.weather] *= root[:, :, None]
        shape = np.exp(-3 * level) if layout.dust else (level - [-1, 0, 1]).clip(-0.5, 0.5)
        heat, phases = z[:, [TEMP, RH]].clip(0, 3) ** 2 / 2 * root, z @ layout.directions
        angles = 2 * np.pi * (hour % 168) / np.array([24, 12, 8, 168, 84])
        clock, one = np.concatenate([np.sin(angles), np.cos(angles)]), np.ones_like(level)
        parts = [z, z * level, changes.reshape(len(z), -1), self.error_shape(layout, signals[:, [BASE]]), one, level]
        parts += [heat, shape, np.sin(phases) * root, np.cos(phases) * root, one * clock, level * clock[[0, 1, 5, 6]]]
        terms: Floats = np.concatenate(parts, axis=1)[:, layout.columns] * layout.sizes
        return terms

    def _means(self) -> Floats:
        """[lag, signal]"""
        present = ~np.isnan(self.past)
        return ratio(_SPANS @ np.where(present, self.past, 0), _SPANS @ present)


_SPANS = (np.arange(LAGS[-1], 0, -1) <= np.array(LAGS)[:, None]).astype(float)


def _bounded(z: Floats) -> Floats:
    return np.where(np.isnan(z), 0.0, np.minimum(np.maximum(z, -FARTHEST), FARTHEST))
