"""Repair with a gateway's files: the recorder, the refit's child, the real daemon, and the operator's commands."""

import json
import shutil
import signal
import sys
import time
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.times import DAY, HOUR, format_time
from gateway.calibrations.archive import Archive
from gateway.offline.file_feed import values_of
from models.training.fit import fit
from tests.support.colocation import days, gas, write
from tests.support.recording import Gateway
from tests.support.repairing import colocation, day, scaled


@pytest.fixture(scope="module")
def repaired_once(tmp_path_factory):
    """A cell that came without a calibration, after eight days beside a station."""
    nodes, reference = gas(12)
    return Gateway(tmp_path_factory.mktemp("repaired")).start().live(days(nodes, 0, 8), reference).stop()


@pytest.fixture
def repaired(repaired_once, tmp_path):
    shutil.copytree(repaired_once.state, tmp_path / "old/state")
    return Gateway(tmp_path / "old")


def test_a_step_of_the_clock_does_not_end_a_refit(tmp_path):
    nodes, reference = gas(12)
    gateway = Gateway(tmp_path).start().live(days(nodes, 0, 3), reference)
    recorder, later = gateway.recorder, days(nodes, 4, 5)
    recorder.record(day(4), later.windows(slice(1)), [], {})
    child = recorder.live.refitter.process
    recorder.record(day(4) + 23 * HOUR, later.windows(slice(23, 24)), [], {})
    assert child.wait() == 0
    gateway.stop()


def test_the_real_daemon_refits_swaps_and_obeys_its_commands(rig, aqgate):
    nodes, reference = gas(12)
    gateway = Gateway(rig.folder)
    gateway.start().live(days(nodes, 0, 3), reference).stop()
    write(rig.folder, nodes, reference)
    port = rig.node("a")
    rig.env = gateway.env | rig.env | {"AQGATE_WINDOW_SECONDS": "600"}
    rig.start_broker()
    rig.keep_sending(lambda: port.send({name: values[0, 100] for name, values in nodes.fields.items()}), 0.02)

    def start_at(moment):
        rig.set_clock(round(moment / 1000 - time.time()), speed=2000)
        rig.start()

    start_at(day(4) - HOUR)
    rig.until(lambda: "is on trial" in rig.log, seconds=240)  # the child yields to every other test
    assert rig.stop() == 0
    assert {reading["no2"]["value"] for reading in rig.readings("a")} == {None}

    gateway.start().live(days(nodes, 5.5, 8), reference).stop()
    start_at(day(8))
    (event,) = rig.until(lambda: rig.events("a", "calibration_promoted"))
    rig.until(lambda: rig.readings("a")[-1]["no2"]["value"])
    estimate = rig.readings("a")[-1]["no2"]
    assert estimate["calibration"] in event["message"]
    assert estimate["basis"] == "repaired"
    assert estimate["value"] == pytest.approx(estimate[estimate["by"]] + estimate["repair"])
    assert estimate["value"] == pytest.approx(reference.fields["no2"][0, 100], abs=4)

    rig.stop(signal.SIGKILL)
    seen = len(rig.readings("a"))
    start_at(day(9))
    rig.until(lambda: len(rig.readings("a")) > seen + 1)
    assert rig.readings("a")[-1]["no2"]["calibration"] == estimate["calibration"]
    aqgate("models", "rollback", "a", *gateway.option)
    rig.until(lambda: rig.readings("a")[-1]["no2"]["value"] is None)


@pytest.mark.parametrize("ending", ["stop", "crash", "reload"])
def test_a_restart_leaves_the_corrections_as_they_were(tmp_path, ending):
    nodes, reference, calibration = colocation()
    nodes = scaled(nodes, "pm25_cf1", 0.8, 0)
    steady, broken = (Gateway(tmp_path / name).install(calibration).start() for name in ("steady", "broken"))
    steady.live(days(nodes, 0, 3), reference)
    broken.live(days(nodes, 0, 2), reference)
    if ending == "reload":
        broken.recorder.reload()
    else:
        if ending == "stop":
            broken.stop()
        broken.start()
        broken.recorder.reference(list(values_of(days(reference, 1.9, 2), ["station"])) * (ending == "crash"))
    broken.live(days(nodes, 2, 3), reference)
    assert broken.estimates("pm25") == steady.estimates("pm25")
    assert steady.estimates("pm25")[-1]["repair"] > 0


def test_a_boot_with_a_stale_clock_costs_no_learning(tmp_path):
    nodes, reference, calibration = colocation()
    nodes = scaled(nodes, "pm25_cf1", 0.8, 0)
    gateway = Gateway(tmp_path).install(calibration).start().live(days(nodes, 0, 3), reference).stop().start()
    stale = days(nodes, 3, 3.1)
    gateway.live(replace(stale, time=stale.time - 400 * DAY)).live(days(nodes, 3.1, 3.2))
    assert gateway.recorder.repair[0]["values_learnt"] > 60
    assert gateway.estimates("pm25")[-1]["repair"] > 1


def test_the_refit_ran_at_the_lowest_priority(repaired_once):
    assert repaired_once.niceness == 19


def test_without_the_train_extra_only_light_corrections_run(tmp_path, monkeypatch):
    nodes, reference, _ = colocation()
    monkeypatch.setitem(sys.modules, "onnx", None)
    gateway = Gateway(tmp_path).start().live(days(nodes, 0, 9), reference)
    assert not hasattr(gateway, "niceness")
    assert "repair" in gateway.estimates("pm25")[-1]


def test_a_lone_station_is_not_guessed_to_be_beside_a_node(tmp_path):
    nodes, reference, _ = colocation()
    gateway = Gateway(tmp_path, nodes__a__beside="").start().live(days(nodes, 0, 2), reference)
    assert {estimate["basis"] for estimate in gateway.estimates("pm25")} == {"stock"}


def test_a_move_that_is_logged_late_takes_back_what_was_learnt(repaired, aqgate):
    nodes, _ = gas(12)
    repaired.start()
    said = aqgate("node", "place", "a", "--at", format_time(day(2)), "--site", "school", *repaired.option).out
    assert "nothing now serves" in said
    repaired.live(days(nodes, 8, 8.1))
    assert repaired.estimates("no2")[-1]["value"] is None
    assert repaired.estimates("no2", day(7))[0]["value"] is not None  # history stays as it was published


def test_a_damaged_node_log_freezes_repair_and_costs_no_reading(repaired, caplog):
    (repaired.state / "node-log.jsonl").write_text('{"time": "soon", "node": "a", "event": "place"}\n')
    repaired.start().live(days(gas(12)[0], 8, 8.1))
    assert "line 1: time:" in caplog.text
    assert repaired.recorder.repair[0]["state"] == "frozen"
    assert repaired.estimates("no2")[-1]["basis"] == "repaired"


def test_an_operators_calibration_displaces_a_repair_and_each_can_come_back(repaired, aqgate, tmp_path):
    nodes, reference = gas(12)
    fitted = repaired.estimates("no2")[-1]["calibration"]
    first, second = (fit(days(nodes, 0, n), days(reference, 0, n), "no2")["a"] for n in (5, 6))
    assert fitted in aqgate("models", *repaired.option).out
    explained = aqgate("models", "explain", "a", *repaired.option).out
    assert all(words in explained for words in ("no2_we_mv", "promoted", "later hours", "Learnt from"))

    hours = iter(range(8 * 24, 12 * 24))
    repaired.start()

    def serving():
        hour = next(hours)
        return repaired.live(nodes.windows(slice(hour, hour + 1))).estimates("no2")[-1]["calibration"]

    for calibration in (first, second):
        calibration.save(tmp_path / "trained/a/no2")
        aqgate("models", "install", tmp_path / "trained", *repaired.option)
        assert serving() == calibration.id
    for former in (first.id, fitted, None):
        aqgate("models", "rollback", "a", *repaired.option)
        assert serving() == former
    assert "no calibration of its own" in aqgate("models", "rollback", "a", *repaired.option, status=2).err
    aqgate("models", "install", second.id, *repaired.option)
    assert serving() == second.id


def test_a_reload_serves_a_new_folder_and_keeps_the_one_that_it_replaced(tmp_path):
    nodes, reference, calibration = colocation()
    gateway = Gateway(tmp_path).install(calibration).start().live(days(nodes, 0, 0.1))
    shutil.rmtree(gateway.state / "models")
    newer = fit(days(nodes, 0, 5), days(reference, 0, 5), "pm25")["a"]
    gateway.install(newer).recorder.reload()
    assert gateway.live(days(nodes, 0.1, 0.2)).estimates("pm25")[-1]["calibration"] == newer.id
    archive = Archive(gateway.state)
    assert archive.find(calibration.id).graphs == calibration.graphs
    assert [(r.former, r.calibration) for r in archive.journal.entries()] == [
        (None, calibration.id),
        (calibration.id, newer.id),
    ]


def test_a_node_moves_with_its_calibration_correction_and_log(repaired, aqgate, tmp_path):
    later, packed = days(gas(12)[0], 8, 9), tmp_path / "a.zip"
    aqgate("node", "place", "a", "--at", format_time(day(8)), "--site", "school", *repaired.option)
    aqgate("node", "export", "a", "--out", packed, *repaired.option)
    new = Gateway(tmp_path / "new", nodes__a__beside="")
    for _ in range(2):
        aqgate("node", "import", packed, *new.option)
    assert aqgate("node", *new.option).out == aqgate("node", "log", "a", *repaired.option).out
    here, there = (gateway.start().live(later).estimates("no2")[-1] for gateway in (repaired, new))
    assert (there["calibration"], "repair" in there) == (here["calibration"], True)
    assert there["value"] == pytest.approx(here["value"], abs=1)


def test_a_file_that_is_no_packed_node_changes_nothing(aqgate, tmp_path):
    gateway, path = Gateway(tmp_path), tmp_path / "a.zip"
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("node.json", json.dumps({"format": 1, "node": "../a", "installed": {}}))
    for source in (path, gateway.env_file):
        assert "was not made by" in aqgate("node", "import", source, *gateway.option, status=2).err
    assert not any(gateway.state.iterdir())


def test_train_reads_the_store_and_obeys_its_log(repaired, aqgate, tmp_path):
    words = "train", repaired.state, "--target", "no2", "--out", tmp_path / "new"
    assert "name one with --station" in aqgate(*words, status=2).err
    assert f"to {format_time(day(8))}" in aqgate(*words, *repaired.option).out
    aqgate("node", "replace", "a", "no2", "--at", format_time(day(1)), *repaired.option)
    aqgate("node", "place", "a", "--at", format_time(day(6)), "--indoors", *repaired.option)
    printed = aqgate(*words, "--station", "station")
    assert f"from {format_time(day(1) + HOUR)} to {format_time(day(6))}" in printed.out  # after the warm-up
    assert "by its log" in printed.err


def test_the_log_is_kept_checked_and_undone(aqgate, tmp_path):
    option = Gateway(tmp_path).option
    aqgate("node", "replace", "A", "no2", "--at", "2026-07-01T12:00+02:00", "--note", "dead", *option)
    assert "from indoors" in aqgate("node", "place", "a", "--at", "2026-06-01", "--indoors", "--near", "x", *option).out
    assert aqgate("node", *option).out.splitlines() == [
        "a  2026-06-01T00:00:00Z  indoors, near x",
        "a  2026-07-01T10:00:00Z  new no2 sensor (dead)",
    ]
    for words, problem in (
        (["place", "b"], "no node b"),
        (["place", "a", "--beside", "x", "--near", "y"], "exclude each other"),
        (["replace", "a", "no2", "--no2-cell", "no2-a43f"], "also needs"),
        (["place", "a", "--at", "1/2/26"], "not a time"),
    ):
        assert problem in aqgate("node", *words, *option, status=2).err
    assert "indoors" in aqgate("node", "undo", "a", *option).out
    assert "indoors" not in aqgate("node", *option).out


def test_the_report_counts_what_was_stored(repaired, aqgate, tmp_path):
    aqgate("node", "place", "a", "--at", format_time(day(9)), "--note", "<script>x</script>", *repaired.option)
    period = "--local-time", "UTC", "--from", format_time(day(0)), "--until", format_time(day(10))
    aqgate("node", "report", "a", "--out", tmp_path / "r.html", *period, *repaired.option)
    page = (tmp_path / "r.html").read_text()
    values = [estimate["value"] for estimate in repaired.estimates("no2") if estimate["value"] is not None]
    expected = ["The longest gap is", "no_calibration:no2", f">{np.mean(values):.1f} ("]
    assert all(words in page for words in [*expected, repaired.estimates("no2")[-1]["calibration"], "later hours"])
    assert "<script>" not in page
    assert "its nodes are a" in aqgate("node", "report", "b", "--out", "-", *repaired.option, status=2).err
