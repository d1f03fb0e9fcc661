import re
from pathlib import Path

import pytest

from firmware_bridge.errors import InputError
from gateway.config.environment import load_settings, parse_settings
from gateway.config.settings import NodeSettings, Settings, StationSettings

ROOT = Path(__file__).parents[2]
NODE = {"AQGATE_NODES__A__URL": "serial:///dev/ttyUSB0"}


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("AQGATE_MQTT_PASWORD", "s3cr3t", "the nearest is AQGATE_MQTT_PASSWORD"),
        ("AQGTE_ID", "roof", "the nearest is AQGATE_ID"),
        ("MQTT_URL", "mqtt://s3cr3t", "the nearest is AQGATE_MQTT_URL"),
        ("AQGATE_NODES__A__FROMAT", "json", "the nearest is AQGATE_NODES__A__FORMAT"),
        ("AQGATE_NODES_A_URL", "x", "the nearest is AQGATE_NODES__NAME__URL"),
        ("AQGATE_NODES__A__FORMAT", "pms5004", "pms5003"),
        ("AQGATE_NODES__A__URL", "/dev/ttyUSB0", "serial://"),
        ("AQGATE_NODES__A__URL", "serial://dev/ttyUSB0", "three slashes"),
        ("AQGATE_NODES__A__URL", "mqtt://host/a/#/b", "topic"),
        ("AQGATE_NODES__A__URL", "mqtt://host", "topic"),
        ("AQGATE_NODES__B__URL", "serial:///dev/ttyUSB0", "also the URL of a"),
        ("AQGATE_NODES__A/#__URL", "serial:///dev/ttyUSB1", "letters"),
        ("AQGATE_NODES__A__PART_OF", "a", "not itself a part"),
        ("AQGATE_NODES__A__SCALE__TEMP_C", "nan", "finite"),
        ("AQGATE_ID", "roof/+", "letters"),
        ("AQGATE_WINDOW_SECONDS", "7", "divide an hour"),
        ("AQGATE_WINDOW_SECONDS", "a minute", "integer"),
        ("AQGATE_MQTT_URL", "mqtt://user:s3cr3t/x@host", "%2F"),
        ("AQGATE_MQTT_URL", "mqtt://user:12/s3cr3t@host", "%2F"),
        ("AQGATE_MQTT_URL", "http://user:s3cr3t@host", "mqtt://"),
        ("AQGATE_MQTT_PASSWORD", "s3cr3t", "AQGATE_MQTT_USERNAME"),
    ],
)
def test_a_bad_setting_is_refused_by_name_without_its_secret(name, value, words):
    with pytest.raises(InputError) as refusal:
        parse_settings(NODE | {name: value})
    assert name.removesuffix("__URL") in str(refusal.value)
    assert words in str(refusal.value)
    assert "s3cr3t" not in str(refusal.value)


def test_half_a_data_sheet_names_the_other_half():
    with pytest.raises(InputError, match=r"AQGATE_NODES__A: .* NO2_AE_ZERO_MV, NO2_MV_PER_PPB"):
        parse_settings(NODE | {"AQGATE_NODES__A__NO2_CELL": "no2-a43f", "AQGATE_NODES__A__NO2_WE_ZERO_MV": "1"})


def test_an_env_file_as_people_type_it(tmp_path, monkeypatch):
    text = "\ufeff# mine\r\n\r\nexport aqgate_id = Roof # here\r\nTZ=UTC\r\n"
    text += "AQGATE_MQTT_USERNAME=\"me\"\r\nAQGATE_MQTT_PASSWORD='a #${B}'\r\n"
    (tmp_path / "env").write_text(text + "AQGATE_WEB_ADDRESS=\r\nAQGATE_WINDOW_SECONDS=10", newline="")
    monkeypatch.setenv("AQGATE_WINDOW_SECONDS", "20")
    settings = load_settings(tmp_path / "env")
    assert (settings.id, settings.window_seconds, settings.web_address) == ("Roof", 20, None)
    assert settings.mqtt_password.get_secret_value() == "a #${B}"
    assert "${B}" not in repr(settings)


def test_run_says_what_is_wrong(aqgate, tmp_path):
    env = tmp_path / "env"
    assert "No such file" in aqgate("run", "--env-file", env, status=2).err
    env.write_text("AQGATE_ID=roof\n\nAQGATE_MQTT_URL mqtt://host\n")
    assert "line 3" in aqgate("run", "--env-file", env, status=2).err
    env.write_text(f"AQGATE_STATE_DIR={tmp_path}")
    assert "no node is set" in aqgate("run", "--env-file", env, status=2).err


def test_every_line_of_the_example_is_valid(tmp_path):
    (tmp_path / "env").write_text(
        re.sub("(?m)^#(?=AQGATE)", "", (ROOT / "systemd/aqgate.env.example").read_text()).replace("mqtt://", "mqtts://")
    )
    assert load_settings(tmp_path / "env").node_names == ["kitchen", "aq6", "garden"]


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/settings.md").read_text()
    names = [name.upper() for model in (Settings, NodeSettings, StationSettings) for name in model.model_fields]
    assert [name for name in names if not re.search(rf"`(AQGATE_)?{name}(`|__)", manual)] == []
