import numpy as np
import pytest

from models.evaluation.limits import RangedMeans, exceedances
from models.evaluation.standards import CEN, EPA, EU, judge_cen, judge_epa, judge_eu

AIR = np.arange(5.0, 45, 5)


@pytest.mark.parametrize(
    ("target", "reference", "values", "missed"),
    [
        ("pm25", AIR, AIR + 2, []),
        ("pm25", AIR, AIR + 6, ["intercept"]),
        ("pm10", AIR, AIR + 9, []),
        ("no2", AIR, AIR + 6, []),  # 3.1 ppb
        ("pm25", AIR, 1.4 * AIR, ["slope", "rmse"]),
        ("pm25", 10 * AIR, 11 * AIR, []),  # by NRMSE
        ("no2", 10 * AIR, 12 * AIR, ["rmse"]),
        ("so2", AIR, 1.25 * AIR, []),
        ("o3", AIR, 1.25 * AIR, ["slope"]),
        ("co", 20 * AIR, 20 * AIR + 70, ["intercept"]),  # 0.06 ppm
    ],
)
def test_epa_targets(target, reference, values, missed):
    result = judge_epa(EPA[target], reference, values)
    assert (result.missed, result.verdict) == (missed, "FAIL" if missed else "PASS")
    assert judge_epa(EPA[target], reference[:4], values[:4]).verdict is None


def test_the_older_directive_judges_pm25_at_30():
    """An offset of 7 is 56 % at 25, and 47 % at 30."""
    newer, older = (judge_eu(objective, AIR, AIR + 7, 0) for objective in EU["pm25"])
    assert (newer.reu, newer.verdict) == (pytest.approx(56), "FAIL")
    assert (older.reu, older.verdict) == (pytest.approx(140 / 3), "PASS")


@pytest.mark.parametrize(
    ("values", "sensor_class"),
    [
        (AIR + 7, 1),
        (AIR + 8, 2),
        (AIR + 16, 3),
        (AIR + 31, None),
        (1.4 * (AIR - 30) + 30, 2),
        (0.4 * (AIR - 30) + 30, None),
    ],
)
def test_a_cen_class_needs_both_its_uncertainty_and_its_slope(values, sensor_class):
    result = judge_cen(CEN["pm25"], AIR, values, 0)
    assert (result.sensor_class, result.verdict) == (sensor_class, "PASS" if sensor_class else "FAIL")


def test_exceedances_run_from_the_certain_to_the_possible():
    values = np.array([10, 14, 15.04, 16, 30, np.nan])
    assert exceedances(RangedMeans(values, values - 3, values + 3), 15) == (2, 1, 4, 5)
