"""`export` and `replay` write one table, from the command line."""

import csv
import io
import json
import shutil

import pytest

from firmware_bridge.times import MINUTE, format_time
from gateway.payloads import encode
from tests.support import stores
from tests.support.stores import START, fill, fill_format_1, history, reading


@pytest.fixture
def state(tmp_path, monkeypatch):
    monkeypatch.setenv("AQGATE_STATE_DIR", str(tmp_path / "state"))
    return tmp_path / "state"


def table(printed):
    return list(csv.DictReader(io.StringIO(printed.out)))


def measured(minute, raw, *flags, node="a", drift="ok"):
    estimate = {"value": raw / 2, "low": 0.0, "high": raw, "by": "white", "drift": drift, "calibration": "c1"}
    content = {"raw": {"pm25_atm": raw}, "pm25": estimate | {"basis": "stock"}, "flags": list(flags), "samples": 2}
    entry = reading(node, minute, **content)
    del entry.content["no2"]
    return entry


def test_every_value_is_exported_unchanged_from_either_format(aqgate, state):
    entries = history("ba", 300)
    fill_format_1(state, entries)
    former = aqgate("export")
    shutil.rmtree(state)
    fill(state, entries, unpacked=50)
    assert aqgate("export").out == former.out
    expected = sorted(stores.readings_of(entries), key=lambda each: (each["time"], each["node"]))
    for row, each in zip(table(former), expected, strict=True):
        assert (row["time"], row["node"], row["flags"]) == (each["time"], each["node"], ";".join(each["flags"]))
        assert {name: float(row[name]) for name in each["raw"]} == each["raw"]
        assert (float(row["no2_low"]), row["pm25_by"]) == (each["no2"]["low"], each["pm25"]["by"])
    assert list(map(json.loads, aqgate("export", "--payloads", "reading").out.splitlines())) == expected
    assert aqgate("export", "--payloads", "event").out == f"{encode(entries[16].content)}\n"


def test_a_period_has_only_its_own_columns(aqgate, state):
    fill(state, [measured(minute, 10.0) if minute < 100 else reading("a", minute) for minute in range(200)])
    rows = table(aqgate("export", "--from", format_time(START + MINUTE), "--until", format_time(START + 90 * MINUTE)))
    assert (len(rows), "no2" in rows[0], "temp_c" in rows[0]) == (89, False, False)


def test_invalid_values_stay_out_of_a_mean_and_doubtful_ones_count(aqgate, state):
    entries = [measured(minute, 10.0) for minute in range(120)]
    entries[7] = measured(7, 10.0)
    entries[7].content["raw"]["pm25_atm"] = 65535.0
    entries[20] = measured(20, 500.0, "fault_stuck:pm25_atm", drift="drifted")
    entries[70] = measured(70, 610.0, "saturated:pm25_atm", "fog")
    fill(state, entries)
    shown = ("pm25_atm", "pm25", "pm25_valid", "pm25_drift", "samples", "flags")
    assert [[row[name] for name in shown] for row in table(aqgate("export", "--by", "hour"))] == [
        ["10", "5", "true", "drifted", "120", "fault_stuck:pm25_atm"],
        ["20", "10", "true", "ok", "120", "fog;saturated:pm25_atm"],
    ]
    assert [index for index, row in enumerate(table(aqgate("export"))) if row["pm25_valid"] == "false"] == [20]


@pytest.mark.parametrize("pace", [2, 5, 15])
def test_completeness_goes_by_the_node_s_own_pace(aqgate, state, pace):
    entries = [measured(minute, 10.0) for minute in range(0, 1440, pace)]
    entries += [measured(minute, 10.0, node="half") for minute in range(1440) if minute % 60 < 30]
    fill(state, sorted(entries, key=lambda entry: entry.time))
    printed = aqgate("export", "--by", "hour")
    assert [(row["node"], row["pm25"]) for row in table(printed)] == [("a", "5")] * 24
    assert "left out 24 means" in printed.err


def test_means_do_not_depend_on_how_the_store_is_cut(aqgate, state):
    fill(state, [measured(minute, minute // 1440, node=node) for minute in range(6 * 1440) for node in "abc"], 100)
    rows = table(aqgate("export", "--by", "day", "--timezone", "Etc/GMT-6"))
    assert [(row["time"][8:13], row["pm25_atm"]) for row in rows if row["node"] == "c"] == [
        ("28T18", "0"),
        *((f"0{day}T18", f"{day - 0.25}") for day in range(1, 6)),
    ]


def test_replay_gives_the_same_columns_and_means_and_both_describe_them(aqgate, state, tmp_path):
    fill(state, [measured(minute, 10.0 + minute % 7, *["fog"] * (minute == 5)) for minute in range(180)])
    aqgate("export", "--out", tmp_path / "minutes.csv")
    tables = {}
    for command in (["export"], ["replay", tmp_path / "minutes.csv"]):
        out, described = tmp_path / "Hours 1.csv", tmp_path / "datapackage.json"
        aqgate(*command, "--by", "hour", "--out", out, "--metadata", described)
        rows = tables[command[0]] = list(csv.DictReader(io.StringIO(out.read_text())))
        package = json.loads(described.read_text())
        (resource,) = package["resources"]
        units = {field["name"]: field.get("unit") for field in resource["schema"]["fields"]}
        assert (resource["path"], list(units), units["pm25_low"]) == (out.name, list(rows[0]), "µg/m³")
        assert {flag["name"] for flag in package["flags"]} == {*";".join(row["flags"] for row in rows).split(";")} - {
            ""
        }
        assert package["calibrations"] == [
            {"id": rows[0]["pm25_calibration"], "target": "pm25", "basis": ["stock"], "nodes": ["a"]}
        ]
        assert aqgate("--version").out == f"aqgate {package['software']['version']}\n"
    assert list(tables["export"][0]) == list(tables["replay"][0])
    assert [row["pm25_atm"] for row in tables["export"]] == [row["pm25_atm"] for row in tables["replay"]]
    assert "--metadata" in aqgate("export", "--metadata", described, status=2).err


@pytest.mark.parametrize("make", [fill, fill_format_1])
@pytest.mark.parametrize("page", [0, 1, 2, 30])
def test_export_and_backup_of_a_damaged_store_give_the_rest_and_say_so(aqgate, state, tmp_path, caplog, make, page):
    entries = history("ab", 150)
    make(state, entries, **({"unpacked": 150} if make is fill else {}))
    whole = aqgate("export").out.splitlines()
    with (state / "store.sqlite").open("r+b") as file:
        file.seek(page * 4096)
        file.write(bytes(4096))
    damaged = (state / "store.sqlite").read_bytes()
    rest = aqgate("export").out.splitlines()
    assert set(rest) <= set(whole)
    assert f"lacks {len(whole) - len(rest)} messages" in caplog.text
    assert len(whole) - len(rest) <= 6
    assert f"{len(whole) - len(rest)} of its messages" in aqgate("backup", tmp_path / "copy", status=2).err
    assert len(stores.stored_readings(tmp_path / "copy")) == len(rest) - 1
    assert (state / "store.sqlite").read_bytes() == damaged
