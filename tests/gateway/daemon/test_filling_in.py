"""A node that has run for weeks gets a station, whose feed fills in those weeks."""

import shutil

import numpy as np
import pytest

from firmware_bridge.times import DAY, HOUR
from gateway.daemon import live_pipeline
from gateway.daemon.reference_inbox import ReferenceInbox
from gateway.offline.file_feed import values_of
from gateway.store import queries, references
from models.repair.online.hourly_log import OPEN_DAYS
from tests.support.colocation import days, dust
from tests.support.recording import Gateway
from tests.support.repairing import day, scaled

pytestmark = pytest.mark.slow
AGE = 24  # days, which is more than the core keeps open
NODES, REFERENCE = dust(AGE + 1)
NODES = scaled(NODES, "pm25_cf1", 0.6, 0)
BESIDE = {"repair": "light"}
NEAR = {"repair": "light", "nodes__a__beside": "", "nodes__a__near": "station"}


def past(first=0, last=AGE):
    return list(values_of(days(REFERENCE, first, last), ["station"]))


def hour(number):
    return NODES.windows(slice(24 * AGE + number, 24 * AGE + number + 1))


@pytest.fixture(scope="module")
def lone_state(tmp_path_factory):
    return Gateway(tmp_path_factory.mktemp("lone"), nodes__a__beside="").start().live(days(NODES, 0, AGE)).stop().state


@pytest.fixture
def with_station(lone_state, tmp_path, monkeypatch):
    """Restarted with a station, whose feed has not answered before the first window."""
    monkeypatch.setattr(live_pipeline, "RELEARNING_SECONDS", 60)  # so that a busy machine changes nothing
    shutil.copytree(lone_state, tmp_path / "state")
    return lambda settings: Gateway(tmp_path, **settings).start().live(hour(0))


def values_learnt(gateway):
    return gateway.recorder.repair[0]["values_learnt"]


@pytest.mark.parametrize(("settings", "basis"), [(BESIDE, "repaired"), (NEAR, "nearby")], ids=["beside", "near"])
def test_the_next_window_has_learnt_from_all_the_weeks(with_station, settings, basis):
    gateway = with_station(settings)
    gateway.recorder.reference(past())
    before, after = gateway.live(hour(1)).estimates("pm25")[-2:]
    assert (before["basis"], after["basis"]) == ("stock", basis)
    assert values_learnt(gateway) > 0.9 * 24 * AGE
    truth = REFERENCE.fields["pm25"][0, 24 * AGE + 1]
    assert abs(after["value"] - truth) < 0.5 * abs(after[after["by"]] - truth)
    with queries.opened(gateway.state) as database:
        assert list(references.between(database, 0, day(AGE))) == past()


def test_the_weeks_may_come_a_day_at_a_time_and_backwards(with_station):
    gateway = with_station(BESIDE)
    for first in reversed(range(AGE)):
        gateway.recorder.reference(past(first, first + 1))
        if first % 8 == 0:
            gateway.live(hour((AGE - first) // 8))
    assert values_learnt(gateway) > 0.9 * 24 * AGE


@pytest.mark.parametrize("ending", ["restart", "reload"])
def test_relearning_that_is_cut_short_begins_again(with_station, monkeypatch, ending):
    gateway = with_station(BESIDE)
    gateway.recorder.reference(past())
    with monkeypatch.context() as hurried:
        hurried.setattr(live_pipeline, "RELEARNING_SECONDS", 0)
        assert values_learnt(gateway.live(hour(1))) <= 24 * OPEN_DAYS
    if ending == "restart":
        gateway.stop().start()
    else:
        gateway.recorder.reload()
    assert values_learnt(gateway.live(hour(2))) > 0.9 * 24 * AGE


def test_a_frozen_gateway_learns_nothing(with_station):
    gateway = with_station({"repair": "frozen"})
    gateway.recorder.reference(past())
    assert values_learnt(gateway.live(hour(1))) == 0


def test_only_a_new_stretch_of_the_past_counts_as_filled_in(tmp_path):
    state = Gateway(tmp_path).start().stop().state

    def is_filled_by(values):
        inbox = ReferenceInbox(state)  # as after a restart
        inbox.due(day(AGE))
        inbox.take(values)
        inbox.save()
        return inbox.take_filled_stations() == {"station"}

    assert not is_filled_by(past(20, 20 + HOUR / DAY))
    assert not is_filled_by([value._replace(ugm3=np.nan) for value in past(0, 20)])
    assert is_filled_by(past(10, 20))
    assert not is_filled_by(past(10, 20))
    assert not is_filled_by(past(10, AGE))  # the core takes these as they come
    assert is_filled_by(past(0, 2))
    assert is_filled_by(past(2, 10))  # a gap that is too old for the core


def test_a_station_under_a_new_name_replaces_what_the_old_one_taught(tmp_path, monkeypatch):
    monkeypatch.setattr(live_pipeline, "RELEARNING_SECONDS", 60)
    wrong = scaled(REFERENCE, "pm25", 0.5, 0)
    Gateway(tmp_path, **BESIDE).start().live(days(NODES, 0, AGE), wrong).stop()
    renamed = {"nodes__a__beside": "anew", "stations__anew__url": "file:///anew.csv"}
    gateway = Gateway(tmp_path, **BESIDE, **renamed).start().live(hour(0))
    gateway.recorder.reference([value._replace(station="anew") for value in past()])
    value = gateway.live(hour(1)).estimates("pm25")[-1]["value"]
    assert value == pytest.approx(REFERENCE.fields["pm25"][0, 24 * AGE + 1], rel=0.1)
