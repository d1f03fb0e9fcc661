"""What `status` and the page say of a node, for readings made up by hand."""

import pytest

from firmware_bridge.times import HOUR, MINUTE, format_time
from gateway.overview import GatewayFacts, overview, silence_of

NOW = 500_000 * HOUR


def estimate(value, **changes):
    usual = {"by": "black", "white": value, "black": value, "drift": "ok", "calibration": "c", "basis": "stock"}
    return {"value": value, "low": value / 2, "high": value * 2} | usual | changes


def health(online=True, uptime=HOUR, **more):
    return {
        "time": format_time(NOW),
        "uptime_seconds": uptime // 1000,
        "clock_synchronised": True,
        "protocol": "5",
        "backlog": 0,
        "lost": 0,
        "denied": [],
        "store": {"state": "ok"},
        "ports": {"a": {"online": online, "problem": None}},
    } | more


def view(age=0, gateway=None, flags=(), raw=None, **estimates):
    reading = {
        "time": format_time(NOW - age - MINUTE),
        "seconds": 60,
        "node": "a",
        "flags": list(flags),
        "raw": raw or {},
    }
    (node,) = overview(GatewayFacts("roof", gateway or health(), {"a": reading | estimates}), NOW).nodes
    return node


@pytest.mark.parametrize(("value", "word"), [(3, "good"), (16, "moderate"), (487, "extremely poor")])
def test_the_word_is_that_of_this_reading_and_not_of_the_last_hour(value, word):
    assert view(pm25=estimate(value), index={"european_name": "fair"}).air.word == word


def test_the_worst_pollutant_decides_unless_it_rests_on_a_data_sheet():
    assert view(pm25=estimate(3), no2=estimate(70, basis="colocation")).air.pollutant == "NO₂"
    assert view(pm25=estimate(3), no2=estimate(70, basis="datasheet")).air.word == "good"


@pytest.mark.parametrize(
    ("age", "gateway", "is_current"),
    [
        (2 * MINUTE, health(online=False), True),
        (10 * MINUTE, health(online=False), False),
        (10 * MINUTE, health(), True),  # a node that speaks seldom
        (10 * MINUTE, health(uptime=MINUTE), False),  # from before a restart
    ],
)
def test_an_old_reading_gets_no_verdict(age, gateway, is_current):
    node = view(age, gateway, pm25=estimate(3))
    assert (node.is_current, node.air is not None) == (is_current, is_current)


def test_a_stuck_sensor_needs_a_visit_and_says_nothing_of_the_air():
    node = view(flags=["fault_stuck:pm25_cf1", "fault_stuck:pm25_atm"], pm25=estimate(900))
    assert [problem.words for problem in node.visits] == ["The PM2.5 sensor is stuck."]
    assert node.air is None


def test_the_second_channel_stands_in_for_a_stuck_one():
    node = view(flags=["fault_stuck:pm25_cf1"], raw={"pm25_cf1": 900, "pm25_cf1_b": 4}, pm25=estimate(3))
    assert node.visits
    assert node.air.word == "good"


def test_a_sensor_without_a_value_needs_a_visit_only_once_it_is_overdue():
    nothing = dict.fromkeys(estimate(0))
    assert not view(flags=["no_input:pm25"], pm25=nothing).visits
    assert len(view(flags=["no_input:pm25", "fault_silent:pm25"], pm25=nothing).visits) == 1


def test_a_feed_that_cannot_be_read_is_the_gateways_problem():
    facts = GatewayFacts("roof", health(feeds={"city": "it answers 404", "port": None}), {})
    assert [problem.advice for problem in overview(facts, NOW).problems] == ["It answers 404."]


def test_smoke_needs_no_visit_but_a_drift_does():
    smoke = view(pm25=estimate(400, drift="drifted", cause="beyond_calibration"))
    assert (smoke.visits, len(smoke.remarks)) == ([], 1)
    assert "Check the inlet" in view(pm25=estimate(9, drift="drifted", cause="above_reference")).visits[0].advice


def test_a_silent_feed_is_told_once_and_needs_no_visit():
    standing = {"node": "a", "target": "pm25", "is_problem": True, "message": "Nothing has come from city for days."}
    node = view(gateway=health(repair=[standing]), flags=["reference_silent:pm25"], pm25=estimate(9))
    assert [problem.advice for problem in node.checks] == [standing["message"]]
    assert not node.visits


@pytest.mark.parametrize(("later", "words"), [(MINUTE, ""), (5 * MINUTE, "nothing for 5 minutes"), (-HOUR, "ahead")])
def test_a_gateway_is_judged_by_the_age_of_its_health(later, words):
    silence = silence_of(health(), MINUTE, NOW + later)
    assert words in silence
    assert bool(silence) == bool(words)


def test_a_recent_reading_from_before_a_restart_is_not_current():
    assert not view(age=MINUTE, gateway=health(uptime=MINUTE // 2), pm25=estimate(400)).is_current
