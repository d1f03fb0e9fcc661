"""The writer of tidy CSV."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.tables.write import write_rows
from firmware_bridge.times import format_time


def written(time, *columns):
    write_rows(out := io.StringIO(), np.array(time), columns)
    return list(csv.reader(io.StringIO(out.getvalue(), newline="")))


@given(st.lists(st.floats(-1e12, 1e12) | st.just(np.nan), min_size=1, max_size=20), st.integers(0, 4 * 10**12))
def test_numbers_are_written_to_six_digits(values, time):
    for (stamp, text), value in zip(written([time] * len(values), np.array(values)), values, strict=True):
        assert stamp == format_time(time)
        assert float(text or "nan") == pytest.approx(value, rel=5.01e-6, abs=1e-12, nan_ok=True)
        assert not text.endswith(".") and not ("." in text and text.endswith("0")) and text != "-0"


def test_text_stays_text():
    texts = ["=cmd()", "-1+1", 'a,"b"\nc', "ü;x", ""]
    rows = written([0] * 5, texts, np.array([0, -7, 10_000, 123_456_789, 5]))
    assert [row[1] for row in rows] == ["'=cmd()", "'-1+1", *texts[2:]]
    assert [row[2] for row in rows] == ["0", "-7", "10000", "123456789", "5"]
