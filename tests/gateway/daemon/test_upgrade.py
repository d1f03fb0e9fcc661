"""What release 98f1440 stored opens whole, and no change or fault of ours wipes what was learnt."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from firmware_bridge.block import Block
from firmware_bridge.times import HOUR, parse_time
from gateway.calibrations.archive import Archive
from gateway.calibrations.saved_learning import SNAPSHOT
from gateway.store import queries
from models.calibration.folder import Calibration
from models.repair.online import priors
from models.repair.repairer import Repairer
from tests.support.colocation import days
from tests.support.recording import Gateway
from tests.support.repairing import colocation, scaled

RELEASED = Path(__file__).parents[2] / "data" / "release-98f1440"
NEXT_DAY = [json.loads(line) for line in (RELEASED / "next-day.jsonl").read_text().splitlines()]
TARGET_OF = {"a": "no2", "b": "pm25", "c": "pm25"}
THREE_NODES = {f"nodes__{node}__url": f"serial:///dev/tty{node}" for node in "bc"}


def next_day(nodes="abc"):
    time = np.unique([parse_time(reading["time"]) for reading in NEXT_DAY])
    fields = {}
    for reading in (reading for reading in NEXT_DAY if reading["node"] in nodes):
        place = nodes.index(reading["node"]), np.searchsorted(time, parse_time(reading["time"]))
        for name, value in reading["raw"].items():
            fields.setdefault(name, np.full((len(nodes), len(time)), np.nan))[place] = value
    truth = [reading["reference"] for reading in NEXT_DAY if reading["node"] == "a"]
    station = {target: np.array([[hour[target] for hour in truth]]) for target in ("pm25", "no2")}
    windows = Block(tuple(nodes), time, np.full(len(nodes), HOUR), np.ones((len(nodes), len(time)), int), fields)
    return windows, Block(("station",), time, np.array([HOUR]), np.ones((1, len(time)), int), station)


def compared(gateway, node):
    """This release's estimates over the next day, and the former release's readings."""
    with queries.opened(gateway.state) as database:
        readings = queries.readings(database, [node], parse_time(NEXT_DAY[0]["time"]))
        ours = [reading[TARGET_OF[node]] for _, reading in readings]
    return ours, [reading for reading in NEXT_DAY if reading["node"] == node]


@pytest.fixture
def upgraded(tmp_path):
    gateway = Gateway(tmp_path, id="old", **THREE_NODES)
    with zipfile.ZipFile(RELEASED / "state.zip") as file:
        file.extractall(gateway.state)
    return gateway


def test_every_calibration_keeps_its_id(upgraded):
    folders = [path.parent for path in (upgraded.state / "calibrations").rglob("manifest.json")]
    assert len(folders) == 5
    assert [Calibration.load(folder).id for folder in folders] == [folder.name for folder in folders]


def test_the_learnt_corrections_carry_on(upgraded, caplog):
    upgraded.start()
    assert upgraded.recorder.store.outbox.backlog > 600
    upgraded.live(*next_day())
    assert "cannot be read" not in caplog.text
    for node, target in TARGET_OF.items():
        ours, theirs = compared(upgraded, node)
        assert [(each["calibration"], each["basis"]) for each in ours] == [
            (reading[target]["calibration"], "repaired") for reading in theirs
        ]
        values, former = np.array([[a["value"], b[target]["value"]] for a, b in zip(ours, theirs, strict=True)]).T
        truth = np.array([reading["reference"][target] for reading in theirs])
        assert np.abs(values - former).mean() < 0.07 * former.mean()
        assert np.abs(values - truth).mean() < np.abs(former - truth).mean() + 0.4
    assert upgraded.recorder.live.pipeline.snapshot().repairs["c", "pm25"].trial.challenger.calibration.id == "cc24c7e5"


def test_the_commands_read_the_log_and_the_journal(upgraded, aqgate):
    assert "at roof, outdoors, beside station (simulated)" in aqgate("node", "log", "c", *upgraded.option).out
    listed = aqgate("models", *upgraded.option).out
    assert all(words in listed for words in ("ce30f229", "cb497ad4", "Over 70 later hours", "cc24c7e5 on trial"))


@pytest.mark.parametrize("node", ["b", "c"])
def test_a_packed_node_brings_its_correction(tmp_path, aqgate, node):
    gateway = Gateway(tmp_path, **THREE_NODES)
    aqgate("node", "import", RELEASED / f"node-{node}.zip", *gateway.option)
    gateway.start().live(next_day(node)[0].windows(slice(6)))
    ours, theirs = compared(gateway, node)
    assert {estimate["basis"] for estimate in ours} == {"repaired"}
    former = [reading["pm25"]["repair"] for reading in theirs[:6]]
    assert np.mean([estimate["repair"] for estimate in ours]) == pytest.approx(np.mean(former), abs=1.2)


def test_a_key_from_a_later_release_does_not_drop_a_line_of_the_journal(upgraded):
    journal = Archive(upgraded.state).journal
    before = len(journal.entries())
    journal.path.write_text(journal.path.read_text().replace('{"time"', '{"later":1,"time"'))
    assert len(journal.entries()) == before
    assert upgraded.start().live(next_day()[0].windows(slice(1))) and compared(upgraded, "a")[0][0]["value"]


@pytest.fixture
def learnt(tmp_path):
    """A gateway that has learnt for five days that its sensor reads low, and the sixth day's windows."""
    nodes, reference, calibration = colocation()
    nodes = scaled(nodes, "pm25_cf1", 0.7, 0)
    return Gateway(tmp_path).install(calibration).start().live(days(nodes, 0, 5), reference), days(nodes, 5, 6)


def is_still_corrected(gateway, hours):
    estimates = gateway.estimates("pm25")[-hours:]
    return all(estimate.get("repair", 0) > 0.15 * estimate["value"] for estimate in estimates)


def test_a_release_without_one_of_the_terms_keeps_the_rest(learnt, monkeypatch):
    gateway, later = learnt
    gateway.stop()
    fewer = replace(priors.PM_BESIDE, priors=tuple(p for p in priors.PM_BESIDE.priors if p.form != priors.Form.BEND))
    monkeypatch.setitem(priors.MODELS, fewer.name, fewer)
    assert is_still_corrected(gateway.start().live(later.windows(slice(3))), 3)


def test_a_damaged_snapshot_is_rebuilt_from_the_store(learnt, caplog):
    gateway, later = learnt
    gateway.recorder.checkpoint()
    gateway.recorder.store.checkpoint({SNAPSHOT: b"damaged"})
    gateway.recorder.store.close()
    assert is_still_corrected(gateway.start().live(later.windows(slice(4))), 2)
    assert "learnt again from the store" in caplog.text


def test_a_fault_of_ours_costs_neither_the_raw_values_nor_the_learning(learnt, monkeypatch):
    gateway, later = learnt
    with monkeypatch.context() as patch:
        patch.setattr(Repairer, "correct", lambda *_: 1 / 0)
        gateway.live(later.windows(slice(3)))
    with queries.opened(gateway.state) as database:
        last = [reading for _, reading in queries.readings(database, start=int(later.time[0]))]
    assert [(reading["flags"], "pm25_cf1" in reading["raw"]) for reading in last] == [(["not_corrected"], True)] * 3
    gateway.live(later.windows(slice(3, 5)))
    assert all(estimate["repair"] > 1 for estimate in gateway.estimates("pm25", int(later.time[3])))
