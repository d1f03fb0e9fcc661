from collections import Counter

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.running_means import length_shown
from firmware_bridge.times import DAY, HOUR
from tests.support.colocation import dust
from tests.support.services import running_mean

TIME = np.arange(30 * 24) * HOUR


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("target", "hours"), [("pm25", 24), ("o3", 8)])
def test_rounded_means_with_gaps_are_told_from_hours(seed, target, hours):
    hourly = dust(30, seed=seed)[1].fields["pm25"][0]
    kept = np.random.default_rng(seed).random(len(TIME)) > 0.05
    assert length_shown(target, TIME[kept], hourly.round()[kept]) == HOUR
    assert length_shown(target, TIME[kept], running_mean(hourly, hours).round()[kept]) == hours * HOUR


def test_values_that_cannot_tell_give_no_answer():
    means = running_mean(dust(30)[1].fields["pm25"][0])
    assert length_shown("pm25", TIME[:100], means[:100]) is None
    assert length_shown("pm25", TIME[::24], means[::24]) is None
    assert length_shown("pm25", TIME, np.full(len(TIME), 5.0)) is None
    assert length_shown("pm25", TIME, np.full(len(TIME), np.nan)) is None


def test_a_smooth_wave_is_no_running_mean():
    for period in range(3, 400):
        assert length_shown("pm25", TIME, 20 + 10 * np.sin(2 * np.pi * np.arange(len(TIME)) / period)) != DAY


def hourly_references(public_data):
    for path in sorted(public_data.glob("sites/*/reference.csv")):
        table = pd.read_csv(path, index_col="time", parse_dates=True)
        for target in table.columns.intersection(["pm25", "pm10", "no2", "o3"]):
            series = table[target].dropna()
            if series.index.to_series().diff().median() <= pd.Timedelta("1h"):
                yield target, series.resample("h").mean()


@pytest.mark.slow
@pytest.mark.parametrize(("days", "least_found"), [(14, 0.9), (45, 0.98)])
def test_on_real_stations(public_data, days, least_found):
    """The running means are made from their hours, and rounded to whole µg/m³. Run with -s for the figures."""
    of_hours, of_means = Counter(), Counter()
    for target, hourly in hourly_references(public_data):
        hours = 8 if target == "o3" else 24
        means = hourly.rolling(hours, min_periods=hours * 3 // 4).mean().round()
        time = np.arange(24 * days) * HOUR
        for first in range(0, len(hourly) - len(time), 7 * 24):
            stretch = slice(first, first + len(time))
            if hourly.iloc[stretch].notna().mean() >= 0.7:
                of_hours[length_shown(target, time, hourly.to_numpy()[stretch])] += 1
                if target != "no2":
                    shown = length_shown(target, time, means.to_numpy()[stretch])
                    of_means["found" if shown == hours * HOUR else shown] += 1
    print(days, "days: of hours", of_hours, "of means", of_means)
    assert set(of_hours) <= {HOUR, None}
    assert of_means[HOUR] == 0
    assert of_means["found"] > least_found * of_means.total()
