"""A reference's values at the periods that they cover, and what that does for a node's peaks."""

import json
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.tables.references import ReferenceReader
from firmware_bridge.times import DAY, HOUR, format_time
from tests.support.colocation import START, dust, gas, write
from tests.support.services import openaq_hours, running_mean

NODES, REFERENCE = dust(30)
FILES = "nodes.csv", "reference.csv"
HOURLY = REFERENCE.fields["pm25"][0]
NO2 = gas(30, seed=1)[1].fields["no2"][0]


def archive(path, *series):
    """As OpenAQ's archive has it: stamps at the hour's end, and no word of what a value covers."""
    lines = ["location_id,sensors_id,location,datetime,lat,lon,parameter,units,value"]
    for station, target, values in series:
        for start, value in zip(REFERENCE.time.tolist(), values, strict=True):
            lines.append(f"1,2,{station},{format_time(start + HOUR)},51,0,{target},µg/m³,{value:.1f}")
    path.write_text("\n".join(lines), "utf-8")
    return path


def parts(path, said=None, **options):
    return ReferenceReader(
        [path], ReadOptions(role="reference"), (said if said is not None else []).append, **options
    ).parts()


def test_each_station_and_target_keeps_its_own_length(tmp_path):
    series = ("a", "pm25", running_mean(HOURLY)), ("a", "no2", NO2), ("b", "pm25", HOURLY), ("b", "no2", NO2)
    said = []
    pm25, no2 = parts(archive(tmp_path / "a.csv", *series), said)
    assert (list(pm25.duration), list(no2.duration)) == ([DAY, HOUR], [HOUR, HOUR])
    daily = pm25.samples[0] > 0
    assert list(pm25.time[daily]) == list(range(START, START + 30 * DAY, DAY))
    assert pm25.fields["pm25"][0, daily] == pytest.approx(HOURLY.reshape(30, 24).mean(axis=1), abs=0.051)
    assert pm25.fields["pm25"][1] == pytest.approx(HOURLY, abs=0.051)
    assert no2.fields["no2"][0] == pytest.approx(NO2, abs=0.051)
    assert "pm25 of a moves like a running mean over 24 hours" in said[-1]


@pytest.mark.parametrize("covers", [HOUR, 8 * HOUR])
def test_the_user_has_the_last_word(tmp_path, covers):
    (part,) = parts(archive(tmp_path / "a.csv", ("a", "pm25", running_mean(HOURLY))), covers=covers)
    assert (list(part.duration), len(part.time)) == ([covers], 30 * DAY // covers)


def test_one_target_at_two_stated_lengths_is_still_asked_about(tmp_path):
    rows = [f"{format_time(START)},{format_time(START + length)},5" for length in (HOUR, DAY)]
    (tmp_path / "a.csv").write_text("\n".join(["start,end,pm25", *rows]))
    with pytest.raises(InputError, match="mixes averaging times"):
        parts(tmp_path / "a.csv")


@pytest.mark.slow
def test_repair_from_running_means_keeps_the_peaks(aqgate, tmp_path):
    node_file = write(tmp_path, NODES, REFERENCE)[0]
    unlabelled = archive(tmp_path / "archive.csv", ("a", "pm25", running_mean(HOURLY)))
    labelled = tmp_path / "answer.json"
    labelled.write_text(
        json.dumps({"results": openaq_hours(REFERENCE.time, running_mean(HOURLY), observed="24:00:00")})
    )
    truth = HOURLY[-14 * 24 :]
    is_peak = truth > np.quantile(truth, 0.9)

    def share_of_peaks(*reference, repair="light"):
        aqgate("replay", node_file, "--reference", *reference, "--repair", repair, "--out", tmp_path / "out.csv")
        values = pd.read_csv(tmp_path / "out.csv")["pm25"].to_numpy()[-len(truth) :]
        return values[is_peak].mean() / truth[is_peak].mean()

    unrepaired = share_of_peaks(unlabelled, repair="frozen")
    assert share_of_peaks(unlabelled, "--reference-covers", "1h") < unrepaired - 0.1
    assert unrepaired + 0.05 < share_of_peaks(unlabelled) < 1.05
    assert share_of_peaks(labelled) == share_of_peaks(unlabelled)


@pytest.mark.slow
def test_real_nodes_keep_their_peaks(aqgate, public_data, tmp_path):
    """The running means are made from each station's hours. Run with -s for the figures."""
    shares = defaultdict(list)
    for site in ("denver-lacasa", "denver-globeville", "kampala-embassy", "kolkata", "london-sps30", "virginia"):
        nodes, reference = (pd.read_csv(public_data / "sites" / site / name, parse_dates=["time"]) for name in FILES)
        nodes = nodes[nodes["node"] == nodes["node"][0]].set_index("time").select_dtypes("number")
        nodes = nodes.resample("h").mean()[: 60 * 24]
        nodes.to_csv(tmp_path / "nodes.csv")
        truth = reference.set_index("time")["pm25"].resample("h").mean().reindex(nodes.index)
        truth.rolling(24, min_periods=18).mean().round(1).to_csv(tmp_path / "means.csv")
        judged = truth[14 * 24 :]
        peaks = judged[judged > judged.quantile(0.9)]
        for way, options in {"as the values show": (), "as hours": ("--reference-covers", "1h")}.items():
            files = tmp_path / "nodes.csv", "--reference", tmp_path / "means.csv", "--out", tmp_path / "out.csv"
            aqgate("replay", *files, "--repair", "light", *options)
            values = pd.read_csv(tmp_path / "out.csv", index_col="time", parse_dates=True)["pm25"]
            values = values.reindex(peaks.index).dropna()
            shares[way].append(round(float(values.mean() / peaks[values.index].mean()), 2))
    print(dict(shares))
    assert np.median(shares["as the values show"]) == pytest.approx(1, abs=0.12)
    assert np.median(shares["as hours"]) < 0.8
