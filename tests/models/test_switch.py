"""Algorithm 1, on simulated air."""

import numpy as np

from models.calibration.stock import stock
from models.switch import SwitchRules
from tests.support.windows import black_box_reading_low, block_of, outcome_of, states, wavy


def test_smoke_hands_over_at_once_is_declared_and_clears():
    outcome = outcome_of(block_of(pm25_atm=[*wavy(240), *wavy(90, 600), *wavy(120)], rh_pct=wavy(450, 50)))
    e = outcome.estimates["pm25"]
    assert np.flatnonzero(np.diff(e.by_white[0])).tolist() == [239, 343]
    assert (e.value[0, 240:330] == e.white[0, 240:330]).all()
    assert 260 < states(e).index("drifted") < 280
    assert [(event.state, event.cause) for event in outcome.events] == [
        (state, "beyond_calibration") for state in ("watch", "drifted", "ok")
    ]
    assert "trust the warning" in outcome.events[1].message


def test_air_that_hovers_at_the_limit_does_not_make_the_switch_chatter():
    top = stock("pm25-atm").manifest.key.seen[1]
    e = outcome_of(block_of(pm25_atm=top + np.random.default_rng(0).normal(0, 5, 600))).estimates["pm25"]
    assert np.diff(e.by_white[0]).sum() <= 1


def test_the_residual_s_magnitude_switches_and_drift_needs_outliers_too():
    block = block_of(pm25_atm=wavy(400, 40), temp_c=[*[1] * 100, 25, *[1] * 99, *[15] * 200])
    e = outcome_of(block, first=black_box_reading_low()).estimates["pm25"]
    assert not e.by_white[0, :220].any()
    assert e.by_white[0, 250:].all()
    assert set(states(e)) == {"ok", "watch"}
    assert (
        not outcome_of(block, first=black_box_reading_low(), rules=SwitchRules(residual_limit=100))
        .estimates["pm25"]
        .by_white.any()
    )
    assert "drifted" in states(
        outcome_of(block, first=black_box_reading_low(), rules=SwitchRules(quantile=0.6)).estimates["pm25"]
    )
