"""The stock calibrations against their published formulas."""

import numpy as np
import pytest

from models.calibration.stock import stock
from tests.support.windows import block_of, outcome_of


def test_the_epa_curves_have_their_published_values_and_no_jump():
    white = outcome_of(block_of(pm25_atm=[10, 40, 100, 235, 500], pm25_cf1=999, rh_pct=50)).estimates["pm25"].white
    assert white[0].tolist() == [6.7, 27.6, 80.0, 200.0, 569.0]
    assert outcome_of(block_of(pm25_cf1=[500, 700], rh_pct=50)).estimates["pm25"].white[0].tolist() == [263.4, 484.1]
    levels = np.arange(0, 2600, 0.1)
    for channel in ("atm", "cf1"):
        white, _, black, _ = stock(f"pm25-{channel}").predict({f"pm25_{channel}": levels, "rh_pct": levels * 0 + 90})
        assert 0 <= np.diff(white).min() <= np.diff(white).max() < 0.6
        assert (np.abs(black - white) <= 0.5 + 0.05 * white + 1e-3).all()


def test_without_humidity_it_is_flagged_and_wider_and_never_negative():
    outcome = outcome_of(block_of(pm25_atm=[30, 30, 0, np.nan], rh_pct=[50, np.nan, 90, 50]))
    e = outcome.estimates["pm25"]
    assert e.value[0, 0] == e.value[0, 1]
    assert e.high[0, 1] > e.high[0, 0] + 1
    assert (e.white[0, 2], e.low[0, 2]) == (0, 0)
    assert np.isnan(e.value[0, 3])
    assert outcome.flags["missing:rh_pct"][0].tolist() == [False, True, False, False]
    assert outcome.flags["no_input:pm25"][0].tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("cell", "temperature", "factor"), [("no2-a43f", 35, 2.2), ("no2-a43f", -40, 0.8), ("no2-b43f", 45, -0.65)]
)
def test_the_data_sheet_formula(cell, temperature, factor):
    constants = {"no2_we_zero_mv": 200, "no2_ae_zero_mv": 210, "no2_mv_per_ppb": 0.25}
    e = outcome_of(
        block_of(no2_we_mv=[220], no2_ae_mv=214, temp_c=temperature), no2_cell=cell, constants=constants
    ).estimates["no2"]
    assert e.value[0, 0] == pytest.approx((20 - factor * 4) / 0.25 * 1.9125, abs=0.06)
    assert e.high[0, 0] - e.value[0, 0] > 45
