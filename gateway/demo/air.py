"""Simulated air, and what imperfect sensors make of it."""

import numpy as np

from firmware_bridge.block import Block, Floats, Ints
from firmware_bridge.times import DAY, HOUR

# µg/m³ that the smoke adds at its thickest.
SMOKE_PM25 = 450.0
SMOKE_NO2 = 320.0


def weather_and_pollution(time: Ints, smoke: Floats | float = 0.0) -> dict[str, Floats]:
    def wave(period: float, phase: float = 0.0) -> Floats:
        swing: Floats = np.sin(2 * np.pi * time / period + phase)
        return swing

    return {
        "temp_c": 16 + 5 * wave(DAY) + 2 * wave(2.7 * DAY),
        "rh_pct": 58 - 14 * wave(DAY) + 9 * wave(17 * HOUR),
        "pm25": 14 + 7 * wave(31 * HOUR) + 4 * wave(5 * HOUR, 1) + SMOKE_PM25 * smoke,
        "no2": 34 + 16 * wave(12 * HOUR, 2) + 8 * wave(7 * HOUR) + SMOKE_NO2 * smoke,
    }


def plantower(air: dict[str, Floats], noise: np.random.Generator) -> dict[str, Floats]:
    """It reads high, and higher in damp air."""
    cf1 = air["pm25"] * 1.5 * (1 + 0.18 / (100 / air["rh_pct"] - 1)) * noise.normal(1, 0.04, air["pm25"].shape)
    return {"pm25_cf1": cf1, "count_0_3um": 50 * cf1, "temp_c": air["temp_c"], "rh_pct": air["rh_pct"]}


def nucleo(air: dict[str, Floats], noise: np.random.Generator) -> dict[str, Floats]:
    """An electrochemical cell, both of whose electrodes follow the temperature."""
    warmth = air["temp_c"] - 16
    working, auxiliary = noise.normal(0, 0.3, (2, len(air["no2"])))
    return {
        "no2_we_mv": 228 + 0.14 * air["no2"] + 0.5 * warmth + 0.01 * warmth**2 + working,
        "no2_ae_mv": 224 + 0.3 * warmth + auxiliary,
        "temp_c": air["temp_c"],
        "rh_pct": air["rh_pct"],
    }


def smoke_share(minutes_in: float, begins: float, ends: float) -> float:
    """It thickens in a few minutes and thins more slowly."""
    thickness = 1 - np.exp(-np.clip(minutes_in - begins, 0, ends - begins) / 4)
    return float(thickness * np.exp(-max(minutes_in - ends, 0) / 5))


def as_block(node: str, fields: dict[str, Floats], time: Ints) -> Block:
    values = {name: series[None] for name, series in fields.items()}
    return Block((node,), time, np.diff(time[:2]), np.ones((1, len(time)), int), values)
