"""The stock calibrations against their published formulas."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.sensors import PmSensor
from firmware_bridge.times import HOUR
from models.calibration.stock import stock
from models.indices import POLLUTANTS
from models.training.data.examples import truth_for
from tests.support.recording import Gateway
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


@pytest.mark.parametrize(
    ("sensor", "field", "dry", "damp"),
    [
        (None, "pm25_raw", 18.7, 14.8),
        (None, "pm25_cf1", 13.2, 8.5),
        (PmSensor.PLANTOWER, "pm25_raw", 13.2, 8.5),
        (PmSensor.SPS30, "pm25_raw", 22.0, 12.2),
        (PmSensor.SDS011, "pm25_raw", 22.0, 9.1),
        (PmSensor.SDS011, "pm25_atm", 22.0, 9.1),
        (PmSensor.CORRECTED, "pm25_raw", 20.0, 20.0),
    ],
)
def test_each_kind_of_sensor_gets_its_curve(sensor, field, dry, damp):
    outcome = outcome_of(block_of(**{field: [20, 20]}, rh_pct=[35, 90]), pm_sensor=sensor)
    assert outcome.estimates["pm25"].white[0].tolist() == [dry, damp]
    assert ("unknown_sensor:pm25" in outcome.flags) == (sensor is None and field == "pm25_raw")


def test_the_kind_comes_from_the_option_the_setting_or_the_file(aqgate, tmp_path):
    def served(header, *words):
        (tmp_path / "n.csv").write_text(f"time,{header}\n2027-01-01T00:00Z,20\n2027-01-01T00:01Z,20\n")
        printed = aqgate("replay", tmp_path / "n.csv", "--name", "a", "--out", "-", *words).out
        return pd.read_csv(io.StringIO(printed)).pm25_white[0]

    (tmp_path / "env").write_text(f"AQGATE_STATE_DIR={tmp_path}\nAQGATE_NODES__A__SENSOR=Corrected\n")
    assert served("pm25_raw") == 17.6
    assert served("pm25_raw", "--sensor", "plantower") == 11.9
    assert served("pm25_raw", "--env-file", tmp_path / "env") == 20
    assert served("SDS_P2") == 20.2


def test_a_gateway_remembers_the_kind_that_a_node_has_named(tmp_path):
    block = block_of(HOUR, pm25_raw=[20, 21, 20])
    named = replace(block.windows([0]), pm_sensors={"a": PmSensor.CORRECTED})
    gateway = Gateway(tmp_path).start().live(named).live(block.windows([1])).stop().start().live(block.windows([2]))
    assert [(each["value"], each["validated"]) for each in gateway.estimates("pm25")] == [
        (20, False),
        (21, False),
        (20, False),
    ]


def test_pm10_is_the_corrected_fine_part_plus_the_coarse_one_and_counts_in_the_indices():
    outcome = outcome_of(block_of(pm25_atm=[20, 20], pm10_atm=[22, 308], rh_pct=50))
    assert outcome.estimates["pm10"].value[0].tolist() == [13.9, 299.9]
    assert not outcome.estimates["pm10"].calibrations[0].manifest.is_validated
    assert outcome.indices.us_aqi_instant[0].tolist() == [56, 173]
    assert [POLLUTANTS[int(index)] for index in outcome.indices.us_aqi_instant_pollutant[0]] == ["pm25", "pm10"]


@pytest.mark.parametrize("sensor", [None, PmSensor.PLANTOWER])
def test_a_saturated_sensors_low_bound_holds_in_real_smoke(public_data, sensor):
    from benchmarks.colocations import read

    nodes, reference = read("smoke/pilani")
    outcome = outcome_of(nodes.for_nodes(sorted(nodes.nodes)), pm_sensor=sensor)
    truth = truth_for(outcome.block, reference, "pm25")
    saturated = outcome.flags["saturated:pm25_raw"] & ~np.isnan(truth)
    assert saturated.sum() > 100
    assert (outcome.estimates["pm25"].low <= truth)[saturated].mean() > 0.9
