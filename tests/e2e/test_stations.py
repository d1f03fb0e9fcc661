"""The real daemon, with stations at local stand-ins for AirNow and OpenAQ, and on a topic."""

import json
import time

import numpy as np
import pytest

from firmware_bridge.times import DAY, HOUR, format_time
from gateway.store import queries, references
from tests.support.colocation import days, dust, plantower
from tests.support.recording import Gateway
from tests.support.repairing import day, scaled
from tests.support.services import KEY, AirNowServer, Following, OpenAQServer, openaq_hours, running_mean, this_hour

AGE = 20  # days
GAIN = 0.6
PEAK = 45  # µg/m³; about twice the highest daily mean


@pytest.mark.parametrize("service", ["airnow", "openaq"])
def test_a_node_that_has_run_for_weeks_learns_from_a_new_feed_and_keeps_its_peaks(rig, service):
    nodes, reference = dust(AGE)
    hourly = reference.fields["pm25"][0]
    Gateway(rig.folder, nodes__a__beside="").start().live(scaled(days(nodes, 0, AGE), "pm25_cf1", GAIN, 0)).stop()
    by_hour = dict(zip(reference.time.tolist(), hourly.round(1), strict=True))
    airnow = AirNowServer(rig, {"080310026": {"PM25": by_hour.get}}, newest=day(AGE) - 2 * HOUR)
    openaq = OpenAQServer(rig, {1: openaq_hours(reference.time, running_mean(hourly), observed="24:00:00")})
    rig.env |= {
        "AQGATE_AIRNOW_URL": airnow.url,
        "AQGATE_OPENAQ_URL": openaq.url,
        "AQGATE_OPENAQ_KEY": KEY,
        "AQGATE_STATIONS__CITY__URL": {"airnow": "airnow://080310026", "openaq": "openaq://1"}[service],
        "AQGATE_STATIONS__CITY__POLL_SECONDS": "0.1",
        "AQGATE_WINDOW_SECONDS": "60",
        "AQGATE_REPAIR": "light",
        "AQGATE_LOG_LEVEL": "debug",
    }
    port = rig.node("a", beside="city")
    rig.start_broker()
    rig.keep_sending(lambda: port.send({"pm25_cf1": GAIN * plantower(PEAK, 55), "rh_pct": 55, "temp_c": 20}), 0.05)
    rig.set_clock(round(day(AGE) / 1000 - time.time()), speed=60)
    rig.start()

    least_learnt = 0.85 * {"airnow": 24 * AGE, "openaq": AGE}[service]
    rig.until(lambda: any(each["values_learnt"] > least_learnt for each in rig.health().get("repair", [])))
    rig.until(lambda: rig.readings("a")[-1]["pm25"]["basis"] == "repaired")
    estimate = rig.readings("a")[-1]["pm25"]
    assert estimate["white"] < 0.55 * PEAK
    # Twenty daily means teach less than their hours. Taken for hours, they would leave the peak at half its height.
    assert {"airnow": 0.85, "openaq": 0.7}[service] * PEAK < estimate["value"] < 1.1 * PEAK

    def stored_values():
        with queries.opened(rig.state) as database:
            return [value for value in references.between(database, 0, day(AGE)) if not np.isnan(value.ugm3)]

    # The newest hours come first, so the node can be repaired while the oldest are still being fetched.
    rig.until(lambda: len(stored_values()) >= 24 * AGE - 1)
    assert rig.stop() == 0
    stored = stored_values()
    assert len(stored) >= 24 * AGE - 1
    assert {value.end - value.start for value in stored} == {{"airnow": HOUR, "openaq": DAY}[service]}
    assert not rig.events(cause="feed_down")
    assert KEY not in rig.log + str(rig.messages) + "".join(airnow.requests)


def test_a_station_on_a_topic(rig):
    rig.start_broker()
    late, early = this_hour() - 2 * HOUR, this_hour() - 5 * HOUR
    first = [
        {"time": format_time(late), "pm25": 8, "NO2_ppb": 10, "site": "x"},
        {"time": format_time(early), "pm25": 5},
    ]
    rig.client.publish("stations/hall", json.dumps(first), qos=1, retain=True).wait_for_publish()
    feed = Following(rig, hall={"url": f"mqtt://127.0.0.1:{rig.port}/stations/hall"})
    rig.until(lambda: (feed.values(), feed.values("no2")) == ({late: 8, early: 5}, {late: 19.12}))
    rig.client.publish("stations/hall", '{"time": "2027-01-02T07:00:00", "pm25": 1}')
    assert "timezone" in rig.until(lambda: feed.problems)[0]
    rig.client.publish("stations/hall", json.dumps({"time": format_time(late), "pm25": 9, "no2": None}))
    rig.until(lambda: (feed.values(), feed.values("no2")) == ({late: 9, early: 5}, {late: None}))
    assert (feed.lengths(), feed.problems[1:]) == ({HOUR}, [""])
