"""Repair in the core, on simulated co-locations."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.fields import UGM3_PER_PPB
from firmware_bridge.means import coarsen, every
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, EVER, HOUR, MINUTE
from gateway.offline.file_feed import values_of
from models.deployment import Move, Replacement, Stay
from models.repair.reference import ReferenceHours, by_the_hour
from models.repair.rules import RepairRules
from models.snapshot.codec import decode, encode
from models.state import State
from models.training.fit import fit
from tests.support.colocation import changed, days, dust, gas, write
from tests.support.repairing import colocation, day, drifting, error, run, scaled, start, within

ON, FROZEN = RepairRules("on"), RepairRules("frozen")


def test_replay_follows_a_drifting_sensor_and_says_what_it_added(aqgate, tmp_path):
    nodes, reference, calibration = colocation()
    calibration.save(tmp_path / "models/a/pm25")
    before = sorted((tmp_path / "models").rglob("*"))
    source, *feed = write(tmp_path, drifting(nodes), reference)
    errors, truth = [], reference.fields["pm25"][0, -168:]
    for more in ([], [*feed, "--reference-delay", "24h"]):
        aqgate("replay", source, "--models", tmp_path / "models", "--out", tmp_path / "out.csv", *more)
        week = pd.read_csv(tmp_path / "out.csv")[-168:]
        errors.append((week.pm25 - truth).abs().mean())
    assert errors[1] < 0.35 * errors[0]
    assert 0.8 < ((week.pm25_low <= truth) & (truth <= week.pm25_high)).mean() < 0.99
    assert np.allclose(week.pm25, week.pm25_white.where(week.pm25_by == "white", week.pm25_black) + week.pm25_repair)
    assert sorted((tmp_path / "models").rglob("*")) == before


def test_chunking_and_a_saved_state_change_nothing(tmp_path):
    nodes, reference = gas(9, 20 * MINUTE)
    log = [Move(day(8.3), near=("station",))]
    whole = run(start(tmp_path, reference, rules=ON, log=log), nodes)
    assert np.isfinite(whole.repair).any()

    cuts = [0, *np.sort(np.random.default_rng(0).choice(np.arange(1, 648), 60, replace=False)), 648]
    blocks = [nodes.windows(slice(*cuts[i : i + 2])) for i in range(61)]
    repairing = start(tmp_path, reference, rules=ON, log=log)
    first = run(repairing, *blocks[:50])
    before = repairing.pipeline.snapshot()
    saved = decode(encode(before), lambda _: before.repairs["a", "no2"].trial.challenger.calibration)
    assert not saved.problems
    repairing.pipeline.restore(replace(saved.snapshot, reference=before.reference))
    second = run(repairing, *blocks[50:])
    for name in ("value", "low", "high", "served", "cause"):
        np.testing.assert_array_equal(
            np.concatenate([getattr(first, name), getattr(second, name)]), getattr(whole, name)
        )
    assert first.events + second.events == whole.events


def test_no_value_is_used_before_its_delay_has_passed(tmp_path):
    nodes, reference, calibration = colocation()
    feeds = reference, scaled(reference, "pm25", 1.3, 8)
    same, other = (run(start(tmp_path, feed, calibration, delay=DAY), days(nodes, 0, 10)) for feed in feeds)
    assert day(9) + HOUR <= same.time[same.value != other.value][0] < day(9.5)


def test_late_revised_and_withdrawn_values_end_in_the_same_correction(tmp_path):
    nodes, reference, calibration = colocation()
    values = [
        ReferenceValue("station", "pm25", time, time + HOUR, ugm3)
        for time, ugm3 in zip(reference.time[:96].tolist(), reference.fields["pm25"][0].tolist(), strict=False)
    ]
    wrong = [value._replace(ugm3=value.ugm3 + 2) for value in values[20:60]]
    withdrawn = [value._replace(ugm3=np.nan) for value in values[50:60]]
    learnt = []
    for early, late in (([], values[:50] + values[60:]), (wrong, values[::-1] + withdrawn)):
        repairing = start(tmp_path, days(reference, 20, 21), calibration)
        for delivered, part in ((early, days(nodes, 0, 4)), (late, days(nodes, 4, 5))):
            repairing.pipeline.add_reference(delivered)
            run(repairing, part)
        learnt.append(repairing.learnt("pm25").beside[calibration.id].learner.live)
    assert learnt[0].count == learnt[1].count > 70
    np.testing.assert_allclose(learnt[0].mean, learnt[1].mean)


def test_values_of_any_length_become_hours():
    stations, stay = ReferenceHours(), [Stay(-EVER, EVER, ("s",))]
    pieces = [(0, 30, 10), (30, 90, 20), (90, 120, -999), (120, 130, 5), (180, 181, 7)]  # minutes, and µg/m³
    stations.add(ReferenceValue("s", "no2", day(0) + a * MINUTE, day(0) + b * MINUTE, v) for a, b, v in pieces)
    means = stations.during(stay, "no2", day(0) // DAY, 1).ugm3
    np.testing.assert_array_equal(means[:4], [15, 20, np.nan, np.nan])


@pytest.mark.parametrize("minutes", [1, 7, 15])
def test_a_file_s_short_values_give_the_same_hours_as_a_feed_s(minutes):
    reference = dust(2, minutes * MINUTE)[1]
    values = reference.fields["pm25"]
    spoilt = np.random.default_rng(0).choice([1, np.nan, -999], values.shape, p=[0.6, 0.2, 0.2])
    reference = changed(reference, pm25=values * spoilt)
    hours = []
    for block in (reference, by_the_hour(reference)):
        stations = ReferenceHours()
        stations.add(values_of(block, ["s"]))
        hours.append(stations.during([Stay(-EVER, EVER, ("s",))], "pm25", day(0) // DAY, 2).ugm3)
    assert 10 < np.isfinite(hours[0]).sum() < 48
    np.testing.assert_allclose(*hours)


@pytest.mark.slow
def test_a_refit_after_a_night_without_readings_is_tried_an_hour_later(tmp_path):
    nodes, reference = gas(9)
    nodes = nodes.windows(nodes.time % DAY >= 3 * HOUR)
    whole = run(start(tmp_path, reference, rules=ON), nodes)
    singly = run(start(tmp_path, reference, rules=ON), *(nodes.windows([i]) for i in range(len(nodes.time))))
    assert np.isfinite(whole.value).any()
    np.testing.assert_array_equal(whole.value, singly.value)


def test_replay_s_progress_follows_the_repair(aqgate, tmp_path, monkeypatch):
    shown = []
    monkeypatch.setattr("gateway.offline.files.show_progress", lambda *progress: shown.append(progress))
    aqgate("replay", *write(tmp_path, *dust(45)), "--repair", "light", "--out", tmp_path / "out.csv")
    shares = [share for task, share in shown if task == "working"]
    assert np.diff([*shares, 1]).max() < 1 / 3


def test_a_node_that_speaks_every_five_minutes_is_corrected(tmp_path):
    nodes, reference = dust(3, MINUTE)
    result = run(start(tmp_path, coarsen(reference, HOUR)), nodes.windows(slice(None, None, 5)))
    assert np.isfinite(result.repair[-1])


def test_replay_says_when_the_reference_is_of_no_use(aqgate, tmp_path):
    nodes, reference = dust(2)
    for feed, problem in (
        (replace(reference, time=reference.time + 9 * DAY), "share no time"),
        (gas(2)[1], "gives no2"),
    ):
        assert problem in aqgate("replay", *write(tmp_path, nodes, feed), "--out", tmp_path / "out.csv").err


def test_daily_values_correct_too(tmp_path):
    nodes, reference, calibration = colocation()
    nodes = scaled(nodes, "pm25_cf1", 0.7, 0)
    result = run(start(tmp_path, coarsen(reference, DAY), calibration), nodes)
    assert error(result, reference, 23, 30) < 0.4 * error(result, reference, 0, 7)


@pytest.mark.parametrize("kind", ["noise", "stuck", "thousandfold", "doubled"])
def test_a_week_of_garbage_is_not_learnt(tmp_path, kind):
    nodes, reference, calibration = colocation()
    truth, week = reference.fields["pm25"][0], (reference.time >= day(10)) & (reference.time < day(17))
    wrong = {"noise": np.random.default_rng(0).uniform(0, 60, len(truth)), "stuck": 30, "thousandfold": 1000 * truth}
    feed = changed(reference, pm25=np.where(week, wrong.get(kind, 2 * truth), truth))
    sound, result = (
        run(start(tmp_path, each, calibration, delay=DAY), days(nodes, 0, 23)) for each in (reference, feed)
    )
    assert error(result, reference, 13, 23) < 1.1 * error(sound, reference, 13, 23)
    halts = [event.state for event in result.events if event.cause == "repair_halted"]
    assert halts == ["raised", "cleared"]
    assert not sound.flagged("repair_halted:pm25").any()


@pytest.mark.parametrize(("gain", "cause"), [(0.7, "below_reference"), (1.3, "above_reference")])
def test_frozen_repair_changes_nothing_but_still_watches(tmp_path, gain, cause):
    nodes, reference, calibration = colocation()
    result = run(start(tmp_path, reference, calibration, FROZEN), days(scaled(nodes, "pm25_cf1", gain, 9, 14), 0, 18))
    assert np.isnan(result.repair).all()
    assert day(9) < result.time[result.cause == cause][0] < day(12)
    assert result.cause[-1] != cause


def test_a_sensor_that_loses_half_its_gain_is_flagged_and_followed(tmp_path):
    nodes, reference, calibration = colocation()
    result = run(start(tmp_path, reference, calibration, delay=DAY), scaled(nodes, "pm25_cf1", 0.5, 9))
    assert "below_reference" in result.cause[within(result, 10, 13)]
    assert error(result, reference, 17, 30) < 0.25 * error(result, reference, 9, 11)


@pytest.mark.parametrize("first", [9, 11.3, 14, 16.6])
def test_a_feed_that_turns_to_ppb_is_held_back_and_reported(tmp_path, first):
    nodes, reference = gas(24)
    calibration = fit(days(nodes, 0, 7), days(reference, 0, 7), "no2")["a"]
    feed = scaled(reference, "no2", 1 / UGM3_PER_PPB["no2"], first)
    result = run(start(tmp_path, feed, calibration), days(nodes, 0, first + 7))
    assert "repair_halted" in [event.cause for event in result.events if event.time < day(first + 3)]
    if_followed = np.abs(feed.fields["no2"] - reference.fields["no2"])[0, -72:].mean()
    assert error(result, reference, first + 3, first + 7) < 0.3 * if_followed
    assert result.standings["a", "no2"].is_problem


def test_a_correction_learnt_in_clean_air_does_not_suppress_smoke(tmp_path):
    nodes, reference, calibration = colocation()
    smoky = days(scaled(scaled(nodes, "pm25_cf1", 1.4, 0), "pm25_cf1", 40, 12), 0, 12.5)
    result = run(start(tmp_path, reference, calibration, delay=DAY), smoky)
    share = result.repair / (result.value - result.repair)
    assert share[within(result, 11, 12)].mean() < -0.2
    assert share[result.value.argmax()] > -0.1


def test_a_cell_without_a_calibration_gets_one_only_after_a_trial(tmp_path):
    nodes, reference = gas(10)
    result = run(start(tmp_path, reference, rules=ON), nodes)
    (event,) = [event for event in result.events if event.cause == "calibration_promoted"]
    assert day(6) <= event.time <= day(7)
    assert np.isnan(result.value[result.time < event.time]).all()
    assert error(result, reference, 7, 10) < 1.5


def test_a_challenger_that_later_hours_do_not_bear_out_never_serves(tmp_path):
    nodes, reference = gas(20)
    noise = np.random.default_rng(0).uniform(5, 40, reference.shape)
    feed = changed(reference, no2=np.where(reference.time < day(4), reference.fields["no2"], noise))
    replaying = start(tmp_path, feed, rules=ON)
    first = run(replaying, days(nodes, 0, 5))
    assert replaying.learnt("no2").trial.challenger
    assert np.isnan([*first.value, *run(replaying, days(nodes, 5, 20)).value]).all()


@pytest.mark.slow
def test_a_daily_reference_from_local_midnight_yields_a_refit(tmp_path):
    nodes, reference = gas(50)
    daily = coarsen(reference, every(DAY, 5 * HOUR))
    result = run(start(tmp_path, daily, rules=ON), nodes)
    assert "calibration_promoted" in [event.cause for event in result.events]
    assert error(result, reference, 45, 50) < 3


def test_a_challenger_outlives_a_loss_of_the_monitors_state(tmp_path):
    nodes, reference = gas(9)
    replaying = start(tmp_path, reference, rules=ON)
    run(replaying, days(nodes, 0, 5))
    assert replaying.learnt("no2").trial.challenger
    replaying.pipeline.restore(replace(replaying.pipeline.snapshot(), state=State()))
    later = days(nodes, 5, 6)
    without_auxiliary = replace(later, fields={name: later.fields[name] for name in ("no2_we_mv", "temp_c")})
    assert len(run(replaying, without_auxiliary).time) == 24


def test_the_stock_calibration_is_corrected(tmp_path):
    nodes, reference, _ = colocation()
    result = run(start(tmp_path, reference), days(nodes, 0, 8))
    assert error(result, reference, 5, 8) < 0.5 * np.abs(result.repair[within(result, 5, 8)]).mean()


def test_a_challenger_that_wins_and_then_does_worse_is_rolled_back(tmp_path):
    nodes, reference, calibration = colocation()
    nodes = scaled(nodes, "pm25_cf1", 0.8, 7, 23)
    result = run(start(tmp_path, reference, calibration, method="last"), nodes)
    promoted, rolled_back = [event for event in result.events if event.kind == "calibration"]
    assert (promoted.cause, rolled_back.cause) == ("calibration_promoted", "calibration_rolled_back")
    between = (result.time >= promoted.time) & (result.time < rolled_back.time)
    assert ((result.served != calibration.id) == between).all()
    assert np.isfinite(result.value).all()


def test_a_challenger_that_is_no_better_never_serves(tmp_path):
    nodes, reference, calibration = colocation()
    feed = scaled(reference, "pm25", 1.15, 7, 15)  # what it is fitted to does not last
    repairing = start(tmp_path, feed, calibration, method="last")
    first = run(repairing, days(nodes, 0, 18))
    assert repairing.learnt("pm25").trial.challenger
    assert {*first.served, *run(repairing, days(nodes, 18, 30)).served} == {calibration.id}


@pytest.mark.parametrize("move", [Move(day(9)), Move(day(9), indoors=True, beside="station")])
def test_nothing_is_learnt_from_a_station_that_the_node_has_left(tmp_path, move):
    nodes, reference, calibration = colocation()
    feeds = reference, scaled(reference, "pm25", 1.4, 9)
    same, other = (run(start(tmp_path, feed, calibration, ON, [move]), days(nodes, 0, 16)) for feed in feeds)
    np.testing.assert_array_equal(same.value, other.value)
    assert same.events == other.events
    assert np.isfinite(same.repair[-1])


def test_a_new_cell_inherits_neither_calibration_nor_history(tmp_path):
    nodes, reference = gas(16)
    old = fit(days(nodes, 0, 7), days(reference, 0, 7), "no2")["a"]
    nodes = changed(nodes, no2_we_mv=nodes.fields["no2_we_mv"] - 90 * (nodes.time >= day(8.5)))
    assert run(start(tmp_path, reference, old), days(nodes, 0, 10)).flagged("fault_cell:no2_we_mv").any()

    result = run(start(tmp_path, reference, old, ON, [Replacement(day(8.5), "no2")]), nodes)
    assert not result.flagged("fault_cell:no2_we_mv").any()
    assert ((result.served == old.id) == (result.time < day(8.5))).all()
    assert result.flagged("no_calibration:no2")[within(result, 8.5, 12)].all()
    assert error(result, reference, 15, 16) < 3


def test_a_nearby_station_corrects_a_step_but_not_its_own_gap(tmp_path):
    nodes, reference, calibration = colocation(45)
    noise = np.random.default_rng(0).lognormal(0, 0.15, reference.shape)
    nearby = changed(reference, pm25=1.5 * reference.fields["pm25"] * noise)
    result = run(start(tmp_path, nearby, calibration, remote=True), scaled(nodes, "pm25_cf1", 0.5, 22))
    assert np.isnan(result.repair[within(result, 0, 22)]).all()
    assert error(result, reference, 36, 45) < 0.25 * error(result, reference, 22, 28)
    assert [event.state for event in result.events if event.cause == "remote_repair"] == ["raised"]


def test_the_papers_trigger_waits_for_a_shift(aqgate, tmp_path):
    nodes, reference = dust(26)
    fit(days(nodes, 0, 7), days(reference, 0, 7), "pm25")["a"].save(tmp_path / "models/a/pm25")
    warm = changed(nodes, temp_c=nodes.fields["temp_c"] + 6 * (nodes.time >= day(7)))
    words = [*write(tmp_path, scaled(warm, "pm25_cf1", 0.8, 7), reference), "--models", tmp_path / "models"]
    words += ["--out", tmp_path / "out.csv", "--events", tmp_path / "events.jsonl", "--method", "mixed"]
    for distance, swapped in ((0.3, True), (0.95, False)):
        aqgate("replay", *words, "--trigger-distance", distance)
        causes = [json.loads(line)["cause"] for line in (tmp_path / "events.jsonl").read_text().splitlines()]
        assert ("calibration_promoted" in causes) == swapped


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--remote"], "--remote needs --reference"),
        (["--reference", "r.csv", "--remote", "--method", "last"], "must be beside"),
        (["--reference", "r.csv", "--reference-delay", "soon"], "not a duration"),
    ],
)
def test_options_that_do_not_go_together_are_refused(aqgate, words, problem):
    assert problem in aqgate("replay", "n.csv", "--out", "-", *words, status=2).err


@pytest.mark.parametrize(("is_gas", "delay"), [(False, HOUR), (True, DAY)])
def test_skipping_idle_midnights_changes_nothing(tmp_path, is_gas, delay):
    nodes, reference = gas(24) if is_gas else dust(24)
    if not is_gas:
        nodes = changed(nodes, pm25_cf1=nodes.fields["pm25_cf1"] ** 2 / 10)  # far from the stock curve
    by_day = run(start(tmp_path, reference, rules=ON, delay=delay), *(days(nodes, n, n + 1) for n in range(24)))
    assert len(set(by_day.served)) > 1
    uneven = [days(nodes, 0, 6.5), days(nodes, 6.5, 24)]
    for blocks in ([nodes], uneven):
        result = run(start(tmp_path, reference, rules=ON, delay=delay), *blocks)
        np.testing.assert_array_equal(result.value, by_day.value)
        assert result.events == by_day.events
