"""The air-quality indices."""

import numpy as np
import pytest

from firmware_bridge.fields import UGM3_PER_PPB
from models import indices
from tests.support.windows import block_of, outcome_of, wavy


def test_the_indices_have_their_published_values():
    assert indices.nowcast(np.array([13, 16, 10, 21, 74, 64, 53, 82, 90, 75, 80, 50.0])[::-1]) == pytest.approx(
        17.4, abs=0.05
    )
    assert np.isnan(indices.nowcast(np.array([*[10] * 9, np.nan, np.nan, 10])))
    assert indices.nowcast(np.zeros(12)) == 0
    assert indices.us_aqi("pm25", np.array([0, 9.09, 9.1, 35.4, 35.5, 55.5, 225.5, 325.4])).tolist() == [
        0,
        50,
        51,
        100,
        101,
        151,
        301,
        500,
    ]
    assert indices.us_aqi("no2", np.array([53.5, 54.5, 360.5]) * UGM3_PER_PPB["no2"]).tolist() == [50, 51, 150]
    assert indices.european_index("pm25", np.array([5, 5.1, 50, 141])).tolist() == [1, 2, 3, 6]


def test_hourly_indices_wait_for_whole_hours():
    block = block_of(pm25_atm=wavy(240), rh_pct=50).windows(slice(30, None))
    found = {name: values for name, values in outcome_of(block).indices._asdict().items() if "pollutant" not in name}
    first = {name: 30 + np.flatnonzero(~np.isnan(values[0]))[0] for name, values in found.items()}
    assert first == {"us_aqi_instant": 30, "european_hourly": 120, "us_aqi_nowcast": 180}


def test_a_hundred_ppb_of_no2_is_an_index_of_a_hundred():
    assert indices.us_aqi("no2", np.array([100]) * UGM3_PER_PPB["no2"]).tolist() == [100]


@pytest.mark.parametrize("minutes", [2, 5, 10, 15])
def test_a_node_that_speaks_every_few_minutes_gets_the_hourly_indices(minutes):
    found = outcome_of(block_of(pm25_atm=wavy(300), rh_pct=50).windows(slice(None, None, minutes))).indices
    assert np.isfinite([found.us_aqi_nowcast[0, -1], found.european_hourly[0, -1]]).all()
