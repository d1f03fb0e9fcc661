"""Small files in layouts that users really bring, against their right answers."""

import io

import pandas as pd
import pytest

from tests.support import cases

# What a case that may be refused needs besides, as its message advises.
SETTLED_BY = {
    "ebam_unitless_mg.csv": ["--column", "ConcHr=pm25:mg/m3"],
    "madavi_wider_rows.csv": ["--extra-cells", "drop"],
}
REFUSED = {"excel_utf16.txt": "save it as CSV UTF-8"}


def assert_right(printed, case):
    table = pd.read_csv(io.StringIO(printed.out))
    assert len(table) == case["rows"]
    assert table.time.min() == case["first_time"]
    cases.assert_holds(table.mean(numeric_only=True), case["means"])


@pytest.mark.parametrize("name", cases.FILES)
def test_a_case_is_read_rightly_or_refused_with_the_way_on(aqgate, name):
    case = cases.FILES[name]
    words = ["import", cases.FOLDER / name, "--out", "-", *case["options"]]
    if name in REFUSED:
        assert REFUSED[name] in aqgate(*words, status=2).err
        return
    if name in SETTLED_BY:
        assert SETTLED_BY[name][0] in aqgate(*words, status=2).err.splitlines()[-1]
    assert_right(aqgate(*words, *SETTLED_BY.get(name, [])), case)


@pytest.mark.parametrize("change", [str.upper, str.lower, lambda text: text.replace("\n", "\r\n\r\n")])
@pytest.mark.parametrize("name", [name for name in cases.FILES if name.endswith(".csv")])
def test_a_case_saved_again_reads_the_same(aqgate, tmp_path, name, change):
    case = cases.FILES[name]
    (tmp_path / name).write_bytes(change((cases.FOLDER / name).read_text(encoding="utf-8")).encode())
    assert_right(aqgate("import", tmp_path / name, "--out", "-", *case["options"], *SETTLED_BY.get(name, [])), case)
