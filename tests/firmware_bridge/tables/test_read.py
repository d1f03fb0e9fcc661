"""Tidy files in any order."""

import argparse
import os
import random
import sys

import numpy as np
import pytest

from firmware_bridge.block import join
from firmware_bridge.errors import InputError
from firmware_bridge.tables import sources, spool, windows
from firmware_bridge.times import HOUR, MINUTE, SECOND, format_time, parse_time
from gateway.cli import reading
from gateway.outputs import output_file

START = parse_time("2026-03-01")
HEADER = "time,node,pm25_cf1,temp_c"


def arguments(*words):
    parser = argparse.ArgumentParser()
    reading.add_node_arguments(parser)
    reading.add_reference_arguments(parser, required=False)
    return parser.parse_args(list(map(str, words)))


def saved(path, rows, header=HEADER):
    path.write_text("\n".join([header, *rows]) + "\n")
    return path


def blocks(*words, **more):
    return list(reading.node_files(arguments(*words)).blocks(**more))


def busy_rows():
    chance = random.Random(1)
    return [
        f"{format_time(START + step * 20 * SECOND)},{node},{chance.randint(1, 90)},{chance.choice(['', 12.5, -3])}"
        for step in range(1500)
        for node in ("a", "B", "c")
        if node != "c" or step > 700
    ]


@pytest.fixture
def small_pieces(monkeypatch):
    monkeypatch.setattr(sources, "_CHUNK_CHARACTERS", 9000)
    monkeypatch.setattr(spool, "CELLS_AT_ONCE", 2000)
    monkeypatch.setattr(spool, "_STRIDE", 16)
    monkeypatch.setattr(spool, "_KEPT_IN_MEMORY", 1000)
    monkeypatch.setattr(windows, "BLOCK_SIZE", 150)


@pytest.mark.parametrize("mess", ["none", "shuffled", "by node", "doubled", "overlapping", "gzip", "quoted"])
def test_order_and_repeats_leave_no_trace(tmp_path, request, mess):
    rows = busy_rows()
    (clean,) = blocks(saved(tmp_path / "clean.csv", rows))
    request.getfixturevalue("small_pieces")
    parts = {
        "shuffled": [random.Random(2).sample(rows, len(rows))],
        "by node": [sorted(rows, key=lambda row: row.split(",")[1])],
        "doubled": [rows + rows[::3]],
        "overlapping": [rows[1500:], rows[:2500]],
        "quoted": [['"' + row.replace(",", '","') + '"' for row in rows]],
    }.get(mess, [rows])
    paths = [saved(tmp_path / f"{index}.csv", part) for index, part in enumerate(parts)]
    if mess == "gzip":
        with output_file(packed := tmp_path / "0.csv.gz") as out:
            out.write(paths[0].read_text())
        paths = [packed]
    pieces = blocks(*paths)
    assert len(pieces) > 4
    assert all(piece.samples.size <= 300 and list(piece.fields) == ["pm25_cf1", "temp_c"] for piece in pieces)
    whole = join(pieces)
    assert whole.nodes == clean.nodes == ("a", "b", "c")
    assert whole.samples[0].tolist() == [3] * 500
    np.testing.assert_equal(vars(whole), vars(clean))


@pytest.mark.parametrize(
    ("seconds", "duration"),
    [
        ([0, 3600, 7200, 18000], HOUR),
        ([0, 7200, 25200, 36000, 75600, 93600], HOUR),
        ([0, 601, 1199, 1800, 2402], 10 * MINUTE),
        ([0, 147, 295, 441, 588], 147 * SECOND),
        ([0, 1, 2, 3], MINUTE),
        ([0], MINUTE),
    ],
)
def test_windows_last_as_long_as_the_rows_are_apart(tmp_path, seconds, duration):
    (block,) = blocks(saved(tmp_path / "a.csv", [f"{format_time(START + s * SECOND)},a,{s % 50},1" for s in seconds]))
    assert block.duration.tolist() == [duration]
    assert block.samples.sum() == len(seconds)


def test_each_node_has_its_own_cadence(tmp_path):
    steps = {"a": HOUR, "b": MINUTE}
    rows = [f"{format_time(START + i * step)},{node},1,2" for node, step in steps.items() for i in range(9)]
    assert blocks(saved(tmp_path / "a.csv", rows))[0].duration.tolist() == [HOUR, MINUTE]


def test_an_export_gives_raw_fields_or_corrected_values(tmp_path):
    header = "time,node,samples,pm25_cf1,pm25,pm25_low,pm25_by,pm25_calibration,pm25_repair,flags"
    rows = [
        "2026-03-01T00:00:00Z,a,26,21,12.4,9,black,123456,0.1,",
        "2026-03-01T00:01:00.250Z,a,25,20,12,9,white,123456,0,x;y",
    ]
    (block,) = blocks(path := saved(tmp_path / "a.csv", rows, header))
    assert (list(block.fields), block.samples.tolist()) == (["pm25_cf1"], [[26, 25]])
    assert blocks(path, role="corrected")[0].fields["pm25"].tolist() == [[12.4, 12]]


def test_corrected_values_come_with_their_flags(tmp_path):
    flags = ["fault_stuck:rh_pct", "fault_channel:pm25_atm", "fog;fault_neighbours:pm25", "fault_stuck:pm25_atm"]
    rows = [f"{format_time(START + i * MINUTE)},a,1,2,3,4,black,{flag}" for i, flag in enumerate(flags)]
    path = saved(tmp_path / "a.csv", rows, "time,node,pm25_atm,pm25_atm_b,temp_c,pm25,pm25_by,flags")
    (block,) = blocks(path, role="corrected")
    assert block.fields["pm25"].tolist() == [[4, 4, 4, 4]]
    assert {flag: raised[0].argmax() for flag, raised in block.flags.items() if raised.sum() == 1} == {
        flag: row for row, cell in enumerate(flags) for flag in cell.split(";")
    }
    assert not blocks(path)[0].flags


def test_other_numbers_pass_and_text_is_named_as_left_out(tmp_path, capsys):
    rows = [f"{format_time(START + i * MINUTE)},a,5,{i},{'candle' if i > 400 else ''}" for i in range(500)]
    (block,) = blocks(saved(tmp_path / "a.csv", rows, "time,node,PM2.5,Wind m/s,event"))
    assert list(block.fields) == ["pm25_raw", "wind_m_s"]
    printed = capsys.readouterr().err
    assert "left out event" in printed
    assert "\r" not in printed


def test_progress_shows_on_a_terminal(tmp_path, monkeypatch):
    ours, theirs = os.openpty()
    with os.fdopen(theirs, "w") as terminal, os.fdopen(ours, "rb", 0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        blocks(saved(tmp_path / "a.csv", busy_rows()))
        monkeypatch.undo()
        assert b"reading a.csv 100%" in screen.read(4000)


def test_a_reference_has_stations(tmp_path):
    rows = ["2026-03-01T00:00:00Z,North,5,x", "2026-03-01T00:00:00Z,South,7,y"]
    path = saved(tmp_path / "a.csv", rows, "time,station,no2,event")
    assert reading.reference_files(arguments("-", "--reference", path)).block().nodes == ("north", "south")
    assert reading.reference_files(arguments("-", "--reference", path, "--station", "SOUTH")).block().fields["no2"] == [
        [7]
    ]
    with pytest.raises(InputError, match=r"no 'east' in a\.csv, only north, south"):
        reading.reference_files(arguments("-", "--reference", path, "--station", "east")).block()


def test_files_without_names_are_never_averaged_unasked(tmp_path):
    paths = [
        saved(
            tmp_path / f"{lag}.csv", [f"{format_time(START + i * MINUTE + lag)},{lag}" for i in range(30)], "time,pm25"
        )
        for lag in (10, 20)
    ]
    with pytest.raises(InputError, match="give --name for each file"):
        blocks(*paths)
    assert blocks(*paths, "--name", "One", "--name", "two")[0].fields["pm25_raw"][:, 0].tolist() == [10, 20]
    rows = [f"{format_time(START + i * MINUTE)},{box},{len(box)}" for i in range(30) for box in ("x", "yy")]
    path = saved(tmp_path / "a.csv", rows, "time,box,pm25")
    assert blocks(path)[0].nodes == ("x", "yy")
    with pytest.raises(InputError, match="HEADER=node"):
        blocks(path, "--column", "box=skip")


def test_an_output_appears_whole_or_not_at_all(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("old")
    link = tmp_path / "link.csv"
    link.symlink_to(path)
    with pytest.raises(KeyboardInterrupt), output_file(path) as out:
        out.write("half")
        raise KeyboardInterrupt
    with pytest.raises(InputError, match="also an input"), output_file(link, [path]):
        pass
    assert (path.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)
    with output_file(link) as out:
        out.write("new")
    assert path.read_text() == "new"


def test_a_name_that_was_guarded_against_formulas_reads_back(tmp_path):
    assert blocks(saved(tmp_path / "a.csv", ["2026-03-01T00:00:00Z,'=cmd(),1,2"]))[0].nodes == ("=cmd()",)


def test_nodes_side_by_side_without_a_value_are_refused(tmp_path):
    rows = [f"{format_time(START + i * MINUTE)},off,50" for i in range(3)]
    path = saved(tmp_path / "a.csv", rows, "time,left,rh_pct")
    with pytest.raises(InputError, match="no node's own column has a usable value"):
        blocks(path, "--column", "left=pm25_raw@one")
