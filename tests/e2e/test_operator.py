"""The commands that an operator runs beside the daemon."""

import csv
import io
import json
import time

import jsonschema
import numpy as np
import pandas as pd
import pytest

from firmware_bridge.protocols import plantower
from firmware_bridge.times import DAY, HOUR
from gateway.calibrations.archive import Archive
from gateway.config.environment import load_settings, parse_settings
from gateway.daemon.recorder import Recorder
from gateway.diagnostics.scan import serial_ports
from tests.e2e.test_ble import ADDRESSES, LINE, Radio
from tests.e2e.test_faults import own_calibration
from tests.support.rig import AIR
from tests.support.windows import START, block_of, wavy

FRAME = plantower.encode("pms5003", {"pm25_cf1": 60, "pm25_atm": 40, "count_0_3um": 900})


def env_file(rig):
    path = rig.folder / "aqgate.env"
    path.write_text("".join(f"{name}={value}\n" for name, value in rig.env.items() if name.startswith("AQGATE_")))
    return path


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_from_scan_to_check_to_status_as_in_the_readme(rig, aqgate):
    rig.start_broker()
    ports = [rig.node(name) for name in ("first", "second", "mute")]
    rig.keep_sending(lambda: (ports[0].write(FRAME), ports[1].send(AIR)), every=0.05)
    lines = aqgate("scan", *(port.path for port in ports), "--seconds", 0.4).out
    assert "silent" in lines
    assert not any(port.read() for port in ports)
    rig.env = {name: value for name, value in rig.env.items() if "NODES" not in name}
    rig.env |= dict(line.split("=") for line in lines.splitlines() if not line.startswith("#"))
    assert rig.env["AQGATE_NODES__NODE1__FORMAT"] == "pms5003"

    checked = aqgate("check", "--env-file", env_file(rig)).out
    assert "ok    broker" in checked
    assert "ok    calibration of node2 pm25: 11." in checked
    rig.start()
    rig.until(lambda: rig.readings("node1") and len(rig.readings("node2")) > 1)
    assert "the running daemon has" in aqgate("check", "--env-file", env_file(rig)).out
    status = aqgate("status", "--env-file", env_file(rig)).out.splitlines()
    assert status[2].split()[:1] == ["node1"]
    assert any(line.split()[:2] == ["node2", "fair"] and "black stock" in line for line in status)
    assert rig.payloads("status") == ["online"]

    for payload, topic in (("reading", "nodes/node1/reading"), ("health", "health")):
        schema = json.loads(aqgate("schema", payload).out)
        jsonschema.validate(message := json.loads(rig.last(topic)), schema)
        assert message.keys() <= schema["properties"].keys()
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(message | {"time": 1}, schema)


def test_check_says_how_to_mend_each_failure(rig, aqgate):
    port = rig.node("frames")
    rig.node("absent", plugged=False)
    (rig.state / "models/frames/pm25").mkdir(parents=True)
    rig.keep_sending(lambda: port.write(FRAME))
    printed = aqgate("check", "--env-file", env_file(rig), "--seconds", 0.6, status=2)
    for words in ("AQGATE_MQTT_URL", "FRAMES__FORMAT=pms5003", "plug it in", "manifest.json"):
        assert words in printed.out
    assert "broker, node frames, node absent, calibration" in printed.err


def test_scan_finds_ble_nodes(rig, aqgate, monkeypatch):
    radio = Radio(rig)
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", rig.env["DBUS_SYSTEM_BUS_ADDRESS"])
    rig.keep_sending(lambda: [radio.do("send", name, LINE) for name in ADDRESSES], every=0.05)
    lines = aqgate("scan", "--only", "ble", "--seconds", 0.3).out
    assert f"# JSON with pm25_cf1, rh_pct, temp_c\nAQGATE_NODES__NODE1__URL=ble://{ADDRESSES['nordic']}" in lines
    assert lines.count("__URL=") == 5
    assert f"# ble://{ADDRESSES['own']}" in lines


def test_scan_prefers_stable_paths(tmp_path):
    for link in ("serial/by-id/usb-nucleo", "serial/by-path/port-1"):
        (tmp_path / link).parent.mkdir(parents=True)
        (tmp_path / link).symlink_to(tmp_path / "ttyACM0")
    assert [path.name for path in serial_ports(tmp_path) if tmp_path in path.parents] == ["usb-nucleo"]


def test_scan_tries_a_pi_5_s_pins_but_not_a_pi_4_s_bluetooth(tmp_path):
    (tmp_path / "ttyAMA0").touch()
    assert tmp_path / "ttyAMA0" not in serial_ports(tmp_path)
    (tmp_path / "ttyAMA10").touch()
    assert tmp_path / "ttyAMA0" in serial_ports(tmp_path)


def test_a_capture_replays_with_mended_settings(rig, aqgate):
    port, path = rig.node("a"), rig.folder / "capture.csv"
    rig.keep_sending(lambda: port.write(b'{"dust": 40}\n'), every=0.05)
    aqgate("capture", "A", "--env-file", env_file(rig), "--out", path, "--seconds", 0.5)
    assert "File exists" in aqgate("capture", "--env-file", env_file(rig), "--out", path, status=2).err
    rig.configure("a", fields__pm25_atm="dust")
    replayed = rows(aqgate("replay", path, "--env-file", env_file(rig), "--out", "-").out)
    assert {(row["node"], row["pm25_white"]) for row in replayed} == {("a", "27.6")}
    assert sum(int(row["samples"]) for row in replayed) == path.read_text().count(b"dust".hex()) > 3


def test_the_captured_frames_replay(public_data, aqgate):
    replayed = rows(aqgate("replay", public_data / "frames/plantower.csv", "--out", "-").out)
    assert sum(int(row["samples"]) for row in replayed) == 30


@pytest.fixture
def history(tmp_path):
    """Two nodes from 22:00 for four hours; b is silent for a third of its second hour. Gives the env file."""
    variables = {
        "AQGATE_STATE_DIR": str(tmp_path / "state"),
        **{f"AQGATE_NODES__{n}__URL": f"serial:///{n}" for n in "AB"},
    }
    (tmp_path / "state/models/a").mkdir(parents=True)
    (tmp_path / "state/models/a/notes").write_text("mine")
    pm = np.round([[*wavy(150), *wavy(90, 500)], wavy(240)], 2)
    pm[1, 60:80] = np.nan
    block, recorder = block_of(pm25_atm=pm), Recorder(parse_settings(variables))
    block.time[:] += 22 * HOUR
    for column, start in enumerate(block.time.tolist()):
        recorder.record(start, block.windows([column]), [], {})
    (tmp_path / "env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()))
    yield tmp_path / "env", pm
    recorder.close()


def test_an_export_replays_to_the_same_values(history, aqgate, tmp_path):
    aqgate("export", "--env-file", history[0], "--out", tmp_path / "all.csv")
    exported, replayed = (
        rows((tmp_path / "all.csv").read_text()),
        rows(aqgate("replay", tmp_path / "all.csv", "--out", "-").out),
    )
    assert len(exported) == 460
    assert [{name: row[name] for name in replayed[0]} for row in exported] == replayed


def test_a_mean_needs_three_quarters_of_its_minutes(history, aqgate):
    env, pm = history
    hours = rows(aqgate("export", "--env-file", env, "--by", "hour").out)
    assert [(row["time"][11:13], row["node"]) for row in hours][:4] == [
        ("22", "a"),
        ("22", "b"),
        ("23", "a"),
        ("00", "a"),
    ]
    assert float(hours[0]["pm25_atm"]) == pytest.approx(pm[0, :60].mean(), abs=1e-3)
    assert (hours[0]["samples"], hours[3]["pm25_by"], hours[5]["pm25_drift"]) == ("60", "black;white", "drifted")
    for zone, days in (("UTC", 4), ("Europe/Paris", 2)):  # it began at midnight in Paris
        printed = aqgate("export", "--env-file", env, "--by", "day", "--timezone", zone)
        assert (rows(printed.out), f"left out {days} means" in printed.err) == ([], True)
    midnight = time.strftime("%F", time.gmtime((START + DAY) / 1000))
    some = rows(
        aqgate("export", "--env-file", env, "--node", "B", "--from", midnight, "--until", f"{midnight}T00:10").out
    )
    assert [float(row["pm25_atm"]) for row in some] == pm[1, 120:130].tolist()
    assert "it has a, b" in aqgate("export", "--env-file", env, "--node", "c", status=2).err


def test_a_backup_taken_while_the_store_is_open_is_whole(history, aqgate, tmp_path, monkeypatch):
    env, _ = history
    aqgate("backup", tmp_path / "copy", "--env-file", env)
    assert "never overwrites" in aqgate("backup", tmp_path / "copy", "--env-file", env, status=2).err
    original = aqgate("export", "--env-file", env).out
    monkeypatch.setenv("AQGATE_STATE_DIR", str(tmp_path / "copy"))
    assert aqgate("export", "--env-file", env).out == original
    assert (tmp_path / "copy/models/a/notes").read_text() == "mine"


def test_an_export_replays_whatever_a_node_calls_its_fields(tmp_path, aqgate):
    names = ("valid", "temperature", "unit", "value", "parameter", "date", "hour", "station", "ref", "status", "skip")
    variables = {"AQGATE_STATE_DIR": str(tmp_path), "AQGATE_NODES__A__URL": "serial:///a"}
    block, recorder = block_of(pm25_atm=[10, 40], **dict.fromkeys(names, 0)), Recorder(parse_settings(variables))
    for column, start in enumerate(block.time.tolist()):
        recorder.record(start, block.windows([column]), [], {})
    (env := tmp_path / "env").write_text(f"AQGATE_STATE_DIR={tmp_path}")
    aqgate("export", "--env-file", env, "--out", tmp_path / "a.csv")
    aqgate("replay", tmp_path / "a.csv", "--out", tmp_path / "b.csv")
    assert [row["pm25_white"] for row in rows((tmp_path / "b.csv").read_text())] == ["6.7", "27.6"]
    assert aqgate("replay", tmp_path / "b.csv", "--out", "-").out == (tmp_path / "b.csv").read_text()
    pd.read_csv(tmp_path / "b.csv").filter(regex="^(time|node|samples|flags|pm25(?!_atm))").to_csv(
        tmp_path / "c.csv", index=False
    )
    assert "no raw ones" in aqgate("replay", tmp_path / "c.csv", "--out", "-", status=2).err


def test_mistakes_that_would_cost_a_file_or_a_calibration(history, aqgate, tmp_path):
    env, data, models = history[0], tmp_path / "all.csv", tmp_path / "calibrations"
    aqgate("export", "--env-file", env, "--out", data)
    own_calibration(5, "pm25_atm").save(models / "a/pm25")
    assert "no calibration for b" in aqgate("replay", data, "--models", models, "--out", "-").err
    for words, cause in (
        (["replay", data, "--models", models / "a", "--out", "-"], f"give {models}"),
        (["replay", data, "--out", models / "a/pm25/manifest.json"], "part of a calibration"),
        (["replay", data, "--out", tmp_path / "x", "--events", tmp_path / "x"], "same file"),
        (["export", "--env-file", env, "--out", env], "a file of settings"),
        (["export", "--env-file", env, "--from", "2027-02-01", "--until", "2027-01-01"], "before --until"),
    ):
        assert cause in aqgate(*words, status=2).err


def test_a_default_calibration_can_be_rolled_back(history, aqgate, tmp_path):
    own_calibration(5, "pm25_atm").save(tmp_path / "shared/default/pm25")
    aqgate("models", "install", tmp_path / "shared", "--env-file", history[0])
    assert "colocation" in aqgate("models", "explain", "b", "--env-file", history[0]).out
    aqgate("models", "rollback", "default", "--env-file", history[0])
    assert not (tmp_path / "state/models/default/pm25").exists()


def test_catching_up_after_a_crash_does_not_backdate_a_new_calibration(history, tmp_path, caplog):
    own_calibration(5, "pm25_atm").save(tmp_path / "state/models/a/pm25")
    journal = Archive(tmp_path / "state").journal.entries()
    Recorder(load_settings(history[0]))
    assert Archive(tmp_path / "state").journal.entries() == journal
    Recorder(load_settings(history[0]).model_copy(update={"models_dir": tmp_path / "mistyped"}))
    assert "AQGATE_MODELS_DIR: there is no folder" in caplog.text
