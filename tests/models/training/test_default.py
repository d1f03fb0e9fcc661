"""The default calibration on simulated air with a known truth, served by the real core."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.means import coarsen
from firmware_bridge.times import DAY, HOUR, MINUTE
from models.calibration.manifest import PREDICTION
from models.drift.states import BEYOND, STATES
from models.training.fit import fit
from models.training.options import TrainOptions
from tests.support.colocation import START, block, changed, days, dust, gas, plantower, serve


def error(calibration, nodes, reference):
    served = serve(calibration, nodes)[1]
    return np.abs(served.value - reference.fields[calibration.manifest.target]).mean()


def together(*nodes):
    fields = {name: np.vstack([node.fields[name] for node in nodes]) for name in nodes[0].fields}
    names = tuple("abc"[: len(nodes)])
    return Block(names, nodes[0].time, np.repeat(HOUR, len(nodes)), np.vstack([n.samples for n in nodes]), fields)


@pytest.fixture(scope="module")
def trained():
    return fit(*dust(), "pm25")["a"]


def test_it_beats_a_line_on_later_air_with_an_honest_interval(trained):
    nodes, reference = dust(seed=1)
    served, truth = serve(trained, nodes)[1], reference.fields["pm25"]
    line = serve(fit(*dust(), "pm25", TrainOptions("mlr", "ann"))["a"], nodes)[1].white
    assert np.abs(served.value - truth).mean() < 0.8 * np.abs(line - truth).mean()
    assert np.mean((served.low <= truth) & (truth <= served.high)) > 0.9
    assert np.median((served.high - served.low) / truth) < 0.5
    assert served.by_white.mean() < 0.01


def test_the_manifest_tells_what_it_saw(trained):
    manifest = trained.manifest
    assert (manifest.node, manifest.basis, manifest.averaging_s) == ("a", "colocation", 3600)
    assert (manifest.trained_from, manifest.trained_until) == ("2026-06-01T00:00:00Z", "2026-06-21T00:00:00Z")
    assert set(manifest.quantiles) == {"pm25_cf1", "temp_c", "rh_pct", PREDICTION}
    assert manifest.key.quantiles[50] == pytest.approx(np.median(dust()[0].fields["pm25_cf1"]), rel=1e-4)
    assert 0.4 < manifest.scores["mae"] < 1.0  # the reference's own noise gives 0.4
    assert fit(*dust(), "pm25")["a"].id == trained.id


def test_outliers_and_stuck_spells_hardly_move_it(trained):
    nodes, reference = dust()
    signal, truth = nodes.fields["pm25_cf1"][0].copy(), reference.fields["pm25"][0].copy()
    signal[:70] = 880 + np.random.default_rng(0).normal(0, 10, 70)  # wobbles too much for the live check
    signal[150:180], signal[[200, 333]], signal[400:430] = 41.0, (1500, 700), 0
    truth[[250, 260, 350]] = 985
    spoilt = fit(changed(nodes, pm25_cf1=signal), changed(reference, pm25=truth), "pm25")["a"]
    assert error(spoilt, *dust(seed=1)) < 1.15 * error(trained, *dust(seed=1))
    assert spoilt.manifest.key.seen[1] < 1.5 * trained.manifest.key.seen[1]


@pytest.mark.parametrize("lost", [["rh_pct"], ["temp_c"], ["rh_pct", "temp_c"]])
def test_without_a_secondary_input_it_answers_flagged_and_wider(trained, lost):
    nodes, reference = dust(seed=1)
    whole = serve(trained, nodes)[1]
    outcome, served = serve(trained, changed(nodes, **dict.fromkeys(lost, np.full(nodes.shape, np.nan))))
    truth = reference.fields["pm25"]
    assert all(outcome.flags[f"missing:{field}"].all() for field in lost)
    assert (served.high - served.low).mean() > 1.02 * (whole.high - whole.low).mean()
    assert np.mean((served.low <= truth) & (truth <= served.high)) > 0.85


def test_a_summer_whose_aerosol_follows_the_heat_still_serves_a_winter():
    nodes, reference = dust()
    summer = changed(reference, pm25=reference.fields["pm25"] * (1 + 0.015 * (nodes.fields["temp_c"] - 20)))
    later, truth = dust(seed=1)
    winter = changed(later, temp_c=later.fields["temp_c"] - 30)
    served = serve(calibration := fit(nodes, summer, "pm25")["a"], winter)[1]
    assert served.value.mean() == pytest.approx(truth.fields["pm25"].mean(), rel=0.2)  # a line is 45 % low
    mild = serve(calibration, later)[1]
    assert ((served.high - served.low) / served.value).mean() > 1.2 * ((mild.high - mild.low) / mild.value).mean()


@pytest.mark.parametrize(("trained_every", "served_every"), [(HOUR, MINUTE), (MINUTE, HOUR)])
def test_it_serves_at_another_cadence_as_well_as_at_its_own(trained_every, served_every):
    nodes, reference = dust(14, MINUTE)
    calibration = fit(coarsen(days(nodes, 0, 10), trained_every), reference, "pm25")["a"]
    errors = []
    for every in (trained_every, served_every):
        later = coarsen(days(nodes, 10, 14), every)
        served = serve(calibration, later)[1]
        assert not served.by_white.any()
        hourly = coarsen(replace(later, fields={"pm25": served.value}), HOUR).fields["pm25"]
        errors.append(np.abs(hourly - coarsen(days(reference, 10, 14), HOUR).fields["pm25"]).mean())
    assert errors[1] < 1.1 * errors[0] + 0.05


def test_smoke_is_handed_over_at_once_and_declared(trained):
    nodes, reference = dust(1, MINUTE, seed=1)
    truth = reference.fields["pm25"][0] + 700 * (np.arange(1440) >= 1200)
    served = serve(trained, changed(nodes, pm25_cf1=plantower(truth, nodes.fields["rh_pct"])))[1]
    assert served.by_white[0].tolist() == [False] * 1200 + [True] * 240
    np.testing.assert_allclose(served.value[0, 1200:], truth[1200:], rtol=0.2)
    assert STATES[served.drift[0, -1]] == BEYOND


@pytest.mark.parametrize(
    ("data", "target", "field", "gain"), [(dust, "pm25", "pm25_cf1", 1.6), (gas, "no2", "no2_we_mv", 0.2 / 1.9125)]
)
def test_an_episode_of_a_week_is_not_taken_for_a_baseline(data, target, field, gain):
    calibration, (nodes, reference) = fit(*data(), target)["a"], data(seed=1)
    extra = 30 * (nodes.time >= START + 13 * DAY)
    served = serve(calibration, changed(nodes, **{field: nodes.fields[field] + gain * extra}))[1]
    assert served.value[0, -48:].mean() == pytest.approx((reference.fields[target] + extra)[0, -48:].mean(), rel=0.1)


def test_a_node_that_joined_late_borrows_the_episode_that_it_missed():
    nodes, reference = dust()
    truth = reference.fields["pm25"] * np.where(nodes.time < START + 8 * DAY, 4, 1)
    curved = 9 * np.abs(truth) ** 0.6
    first, late = changed(nodes, pm25_cf1=curved), changed(nodes, pm25_cf1=1.2 * curved + 1)
    brief = changed(
        late, **{name: np.where(nodes.time < START + 17 * DAY, np.nan, v) for name, v in late.fields.items()}
    )
    reference = changed(reference, pm25=truth)
    alone, helped = fit(brief, reference, "pm25")["a"], fit(together(brief, first), reference, "pm25")["a"]
    present_throughout = error(fit(late, reference, "pm25")["a"], late, reference)
    assert error(helped, late, reference) < 1.1 * present_throughout < error(alone, late, reference)


def with_coarse(nodes, reference, factor=1.0):
    """The ratio of the two sizes tells the truth all but exactly, and hardly varies: a fit would lean on it."""
    hint = (reference.fields["pm25"] / nodes.fields["pm25_cf1"]).clip(0.3, 1) ** 0.1
    return changed(nodes, pm10_cf1=factor * 1.1 * nodes.fields["pm25_cf1"] * hint)


@pytest.mark.parametrize("field", ["pm10_cf1", "temp_c", "rh_pct"])
@pytest.mark.parametrize("factor", [0.95, 1.05])
def test_a_secondary_input_has_bounded_sway(field, factor):
    nodes, reference = dust()
    reference = changed(reference, pm25=reference.fields["pm25"] * np.repeat([1, 1.4, 0.7, 1.2], 120))
    nodes = with_coarse(nodes, reference)
    calibration = fit(nodes, reference, "pm25")["a"]
    before = serve(calibration, nodes)[1].black
    after = serve(calibration, changed(nodes, **{field: factor * nodes.fields[field]}))[1].black
    assert (np.abs(after - before) < 0.1 * before + 0.1).all()


@settings(max_examples=12)
@given(st.integers(0, 50), st.floats(0.5, 1.4), st.sampled_from([0.002, 0.01, 0.05]))
def test_the_value_never_falls_as_smoke_rises(seed, power, rise):
    nodes, reference = dust(seed=seed)
    calibration = fit(changed(nodes, pm25_cf1=nodes.fields["pm25_cf1"] ** power), reference, "pm25")["a"]
    signal = 20**power * (1 + rise) ** np.arange(-300, 4 / rise).clip(0)
    time = START + 20 * DAY + MINUTE * np.arange(len(signal))
    steady = 1 + 2e-3 * np.sin(time / HOUR)  # or the weather would count as stuck
    smoke = block(time, pm25_cf1=signal, temp_c=20 * steady, rh_pct=55 * steady).windows(signal < 1900)
    value = serve(calibration, smoke)[1].value[0, 300:]
    assert (value >= 0.995 * np.maximum.accumulate(value) - 0.1).all()


def test_clean_air_after_a_plume_has_no_echo():
    nodes, reference = dust()
    lagging = changed(reference, pm25=(reference.fields["pm25"] + np.roll(reference.fields["pm25"], 1)) / 2)
    calibration = fit(nodes, lagging, "pm25")["a"]
    time = START + 20 * DAY + 10 * MINUTE * np.arange(6 * 24 * 9)
    steady = 1 + 2e-3 * np.sin(time / HOUR)  # or the weather would count as stuck
    plume = (time >= time[-1] - 12 * HOUR) & (time < time[-1] - 11 * HOUR)
    air = block(time, pm25_cf1=np.where(plume, 550, 12), temp_c=20 * steady, rh_pct=55 * steady)
    value = serve(calibration, air)[1].value[0]
    np.testing.assert_allclose(value[-65:], value[-80], rtol=0.1)


def test_another_gas_sensor_is_used_and_cannot_run_away_with_the_value():
    nodes, reference = gas()
    random, truth = np.random.default_rng(0), reference.fields["no2"]
    poor = changed(
        nodes,
        no2_we_mv=nodes.fields["no2_we_mv"] + random.normal(0, 3, nodes.shape),
        nox_raw=2000 - 30 * truth + random.normal(0, 20, nodes.shape),
    )
    calibration = fit(poor, reference, "no2")["a"]
    assert error(calibration, poor, reference) < 0.3 * truth.std()
    failed = changed(poor, nox_raw=poor.fields["nox_raw"] - 1e5)
    assert serve(calibration, failed)[1].value.max() < 2 * truth.max()


def test_the_interval_widens_as_the_calibration_ages(trained):
    nodes = dust(seed=1)[0]
    fresh, aged = (serve(trained, replace(nodes, time=nodes.time + age))[1] for age in (0, 200 * DAY))
    np.testing.assert_array_equal(fresh.value, aged.value)
    assert (aged.high - aged.low).mean() > 1.3 * (fresh.high - fresh.low).mean()


def test_a_daily_reference_gives_intervals_that_hold_for_an_hour():
    nodes, reference = dust(60)
    random = np.random.default_rng(0)
    hourly = changed(reference, pm25=reference.fields["pm25"] * random.lognormal(0, 0.15, reference.shape))
    calibration = fit(days(nodes, 0, 40), coarsen(days(hourly, 0, 40), DAY), "pm25")["a"]
    served, truth = serve(calibration, nodes)[1], hourly.fields["pm25"]
    assert ((served.low <= truth) & (truth <= served.high))[0, 40 * 24 :].mean() > 0.87


def test_weights_exclusions_and_a_reference_for_each_node():
    nodes, reference = dust()
    early = nodes.time < START + 10 * DAY
    aged = changed(nodes, pm25_cf1=nodes.fields["pm25_cf1"] * np.where(early, 1.3, 1))
    plain = error(fit(aged, reference, "pm25")["a"], *dust(seed=1))
    for options in (
        TrainOptions(weights=lambda node, time: np.where(time < START + 10 * DAY, 0.01, 1), basis="repaired"),
        TrainOptions(excluded={"a": [(START, START + 10 * DAY)]}, basis="repaired"),
    ):
        calibration = fit(aged, reference, "pm25", options)["a"]
        assert error(calibration, *dust(seed=1)) < 0.6 * plain
        assert calibration.manifest.basis == "repaired"
    both = fit(
        together(nodes, nodes), together(reference, changed(reference, pm25=2 * reference.fields["pm25"])), "pm25"
    )
    assert serve(both["b"], nodes)[1].value.mean() == pytest.approx(
        2 * serve(both["a"], nodes)[1].value.mean(), rel=0.01
    )


@pytest.mark.parametrize(("hours", "averaging_s"), [(2, 60), (12, 600), (72, 3600)])
def test_a_short_run_gets_a_shorter_averaging_time(hours, averaging_s):
    nodes, reference = dust(3, MINUTE)
    assert fit(days(nodes, 0, hours / 24), reference, "pm25")["a"].manifest.averaging_s == averaging_s


@pytest.mark.parametrize(("length", "phase"), [(HOUR, 30 * MINUTE), (DAY, 5 * HOUR)])
def test_a_reference_whose_periods_start_off_the_clock_is_paired_exactly(length, phase):
    nodes = dust(30, 10 * MINUTE)[0]
    means = coarsen(replace(nodes, time=nodes.time - phase), length, 1)
    reference = block(means.time + phase, "station", pm25=0.5 * means.fields["pm25_cf1"])
    manifest = fit(nodes, reference, "pm25", TrainOptions("mlr", "ann"))["a"].manifest
    assert manifest.averaging_s * 1000 == length
    assert manifest.scores["white_mae"] < 0.002


REASONS_TO_REFUSE = (
    r"it shares only (1?\d|2[0-3]) usable means",
    r"(its \w+|the reference) reads \S+ throughout the overlap",
    r"the reference's stamps are \d+ h (behind|ahead of) the node's",
)


@settings(max_examples=40)
@given(st.data())
def test_awkward_data_gives_a_calibration_that_answers_or_a_refusal(data):
    count = data.draw(st.sampled_from([2, 24, 30, 90]))
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    time, wave = START + HOUR * np.arange(count), random.lognormal(2, 0.6, count)
    early = np.arange(count) < count * 0.55
    shapes = [
        wave,
        wave.round(-1),
        np.where(early, 0, wave),
        np.where(early, wave, np.nan),
        np.where(early, np.nan, wave),
    ]
    shapes += [random.random(count), wave - 50, np.full(count, 3.0), 1e-5 * wave]
    target, key = data.draw(st.sampled_from([("pm25", "pm25_atm"), ("no2", "no2_we_mv")]))
    columns = {name: data.draw(st.sampled_from(shapes)) for name in (key, "no2_ae_mv", "pm10_atm", "rh_pct", target)}
    truth = columns.pop(target)
    if data.draw(st.booleans()):  # a healthy sensor among awkward secondary inputs
        columns[key] = truth = wave
    reference = block(time, "station", **{target: truth})
    pair = data.draw(st.sampled_from([("robust", "ensemble"), ("blr", "bnn"), ("blr-log", "ann"), ("pcr", "ensemble")]))
    try:
        calibration = fit(nodes := block(time, **columns), reference, target, TrainOptions(*pair))["a"]
    except InputError as refusal:
        assert re.match(f"a: ({'|'.join(REASONS_TO_REFUSE)})", str(refusal))
        is_plainly_usable = count >= 30 and columns[key] is wave and truth is wave
        assert not is_plainly_usable
    else:
        served = serve(calibration, nodes)[1]
        assert np.isfinite([served.value, served.high, served.black])[:, 0, columns[key] >= 0].all()


@pytest.mark.parametrize("minutes", [2, 5, 15])
@pytest.mark.parametrize("length", [1.5, 5])
def test_a_node_that_speaks_every_few_minutes_can_be_trained(minutes, length):
    nodes, reference = dust(5, MINUTE)
    sparse = days(nodes, 0, length).windows(slice(None, None, minutes))
    assert error(fit(sparse, coarsen(reference, HOUR), "pm25")["a"], nodes, reference) < 0.2 * 15


def test_a_colocation_in_which_the_air_hardly_moved_keeps_the_stock_curves_slope():
    nodes, reference = dust()
    random = np.random.default_rng(0)
    calm = changed(nodes, pm25_cf1=random.normal(10, 0.5, nodes.shape))
    calibration = fit(calm, changed(reference, pm25=random.normal(7, 1, nodes.shape)), "pm25")["a"]
    assert serve(calibration, changed(nodes, pm25_cf1=random.normal(300, 5, nodes.shape)))[1].value.min() > 60
