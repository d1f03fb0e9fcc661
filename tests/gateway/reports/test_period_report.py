"""`aqgate report` on simulated nodes, against their readings summed with pandas."""

import io
import re
from html import unescape

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.times import DAY, HOUR, MINUTE, format_time
from tests.support.history import gateway_with_history
from tests.support.windows import START, block_of, wavy

pytestmark = pytest.mark.slow  # filling the store takes a second or two

HOURS = 10 * 24
UTC = ["--local-time", "UTC"]


@pytest.fixture
def report(aqgate):
    """The page's text, with | between cells and other parts."""

    def run(*words, command=("report",)):
        html = aqgate(*command, *words, "--out", "-").out.partition("<body>")[2]
        assert "<script" not in html
        return unescape(re.sub(r"\s*(<[^>]*>\s*)+", "|", html))

    return run


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """Node a is well. From the sixth day b is dead, c's PM sensor is dead, and d's is stuck. Node e never spoke."""
    pm25 = np.array([wavy(HOURS, 30, seed) * np.linspace(0.3, 1.5, HOURS) for seed in range(4)])
    humidity = np.tile(wavy(HOURS, 50), (4, 1))
    later = np.s_[5 * 24 :]
    pm25[1, later] = humidity[1, later] = pm25[2, later] = np.nan
    pm25[3, later] = 999
    return gateway_with_history(
        tmp_path_factory.mktemp("gateway"), block_of(HOUR, pm25_cf1=pm25, rh_pct=humidity), "abcde"
    )


def day(number):
    return format_time(START + number * DAY)[:10]


def readings(aqgate, gateway, node):
    exported = aqgate("export", *gateway, "--node", node, "--by", "window").out
    return pd.read_csv(io.StringIO(exported), parse_dates=["time"], index_col="time")[["pm25", "pm25_low", "pm25_high"]]


def with_range(means):
    return f"{means.pm25:.1f} ({means.pm25_low:.1f} to {means.pm25_high:.1f})"


@pytest.mark.parametrize("zone", ["UTC", "America/Denver", "Australia/Sydney"])  # Sydney's clocks change in these days
def test_days_exceedances_and_patterns_are_in_local_time(aqgate, report, gateway, zone):
    text = report(*gateway, "--node", "a", "--local-time", zone)
    hours = readings(aqgate, gateway, "a").tz_convert(zone)
    days = hours.resample("D").mean()[hours.pm25.resample("D").count() >= 18]
    for date, means in days.iterrows():
        shown = re.search(rf"{date:%a} {date.day} {date:%b %Y}\|(\S+) \((\S+) to (\S+)\)", text)
        assert list(map(float, shown.groups())) == pytest.approx(means.tolist(), abs=0.051)
    count, least, most = (days.round(1) > 15).sum()
    assert 0 < count < len(days)
    assert f"|a|{len(days)}|{count} ({least} to {most})|" in text
    assert f"|a|{with_range(hours.mean())}|" in text
    by_hour = hours.pm25.groupby(hours.index.hour).median()
    assert f"Highest in the hour from {by_hour.idxmax():02}:00 ({by_hour.max():.1f})" in text
    by_weekday = days.pm25.groupby(days.index.day_name()).median()
    assert f"lowest on {by_weekday.idxmin()}s ({by_weekday.min():.1f})" in text


@pytest.mark.parametrize(("node", "cause"), [("b", ""), ("c", "sensor gave nothing"), ("d", "sensor is stuck")])
def test_what_died_counts_as_missing_and_stays_out_of_the_mean(aqgate, report, gateway, node, cause):
    text = report(*gateway, *UTC, command=("node", "report", node))
    assert "PM2.5 has valid values for 50.0 % of the period. The longest gap is 5 days, from 9 Oct 2024, 00:00." in text
    assert cause in text
    assert f"|{node}|{with_range(readings(aqgate, gateway, node)[: day(4)].mean())}|too few values|" in text


def test_a_network_names_the_nodes_that_gave_too_little(aqgate, gateway, tmp_path):
    printed = aqgate("report", *gateway, *UTC, "--out", tmp_path / "r.html").out.splitlines()
    assert [line.partition(":")[0] for line in printed if re.match("[a-e]:", line)] == list("ebcd")
    assert "e: Gave no readings in this period." in printed


def test_a_period_without_readings_is_reported_as_that(report, gateway):
    text = report(*gateway, "--from", day(20), "--until", day(22), "--timezone", "Europe/Paris")
    assert "From 24 Oct 2024, 00:00 to 26 Oct 2024, 00:00, Europe/Paris time." in text
    assert text.count("Gave no readings in this period.") == 5


def test_exports_and_raw_files_give_the_figures_of_the_store(aqgate, report, gateway, tmp_path):
    def figures(*words):
        text = report(*words, "--node", "a", "--node", "d")
        return text.partition("against the limits")[2].partition("|PM2.5 at a|")[0]

    aqgate("export", *gateway, "--out", tmp_path / "export.csv")
    raw = pd.read_csv(tmp_path / "export.csv")[["time", "node", "pm25_cf1", "rh_pct"]]
    raw.to_csv(tmp_path / "raw.csv", index=False)
    of_store = figures(*gateway, "--timezone", "Europe/Paris")
    assert "50.0 %" in of_store
    assert figures(tmp_path / "export.csv", "--timezone", "Europe/Paris") == of_store
    assert figures(tmp_path / "raw.csv", "--local-time", "Europe/Paris") == of_store
    both = [tmp_path / "export.csv", tmp_path / "raw.csv"]
    assert "raw.csv has no corrected values" in aqgate("report", *both, "--out", "-", status=2).err


def test_an_export_without_its_intervals_is_refused(aqgate, gateway, tmp_path):
    exported = pd.read_csv(io.StringIO(aqgate("export", *gateway).out))
    exported.drop(columns=["pm25_low", "pm25_high"]).to_csv(tmp_path / "cut.csv", index=False)
    assert "without pm25_low" in aqgate("report", tmp_path / "cut.csv", "--out", "-", status=2).err


def test_clean_air_is_called_that(report, tmp_path):
    text = report(*gateway_with_history(tmp_path, block_of(HOUR, pm25_cf1=wavy(48, 3))), *UTC)
    assert "Within the WHO's daily guideline on every day that could be judged (2)." in text


def test_daily_rows_give_days_but_no_hours(aqgate, report, gateway, tmp_path):
    aqgate("export", *gateway, "--node", "a", "--by", "day", "--out", tmp_path / "days.csv")
    text = report(tmp_path / "days.csv", *UTC)
    assert "valid values for 100.0 %" in text
    assert "|a|10|" in text
    assert "a typical day" not in text


def test_a_node_that_speaks_every_ten_minutes_is_complete(report, tmp_path):
    pm25 = np.where(np.arange(2 * 1440) % 10 == 9, wavy(2 * 1440), np.nan)
    text = report(*gateway_with_history(tmp_path, block_of(MINUTE, pm25_cf1=pm25)), "--from", day(0), *UTC)
    assert "valid values for 100.0 % of the period. Its correction" in text
    assert "|a|2|" in text


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--node", "z"], "its nodes are a, b, c, d, e"),
        (["--from", "1950-01-01"], "over 30 years"),
        (["--from", "2999-01-01"], "in the future"),
        (["--local-time", "CET"], "not a time zone"),
        (["--models", "."], "is for files"),
    ],
)
def test_bad_options_name_their_cause_and_write_nothing(aqgate, gateway, tmp_path, words, cause):
    assert cause in aqgate("report", *gateway, *words, "--out", tmp_path / "r.html", status=2).err
    assert not list(tmp_path.iterdir())
