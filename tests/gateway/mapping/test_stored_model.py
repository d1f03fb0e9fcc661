"""A map model that release 98f1440 trained on the simulated city, and what that release predicted from it."""

import io
import json
import zipfile
from pathlib import Path

import pandas as pd

STORED = Path(__file__).parents[2] / "data/release-98f1440/map"
FILES = ["nodes.csv.gz", "--reference", "reference.csv", "--locations", "locations.csv"]
FILES += ["--roads", "roads.geojson", "--traffic", "jam.csv"]
# The stations fall silent in the last two of these hours, so both of a pollutant's graphs are used.
PREDICT = ["map", "predict", *FILES, "--points", "points.csv", "--from", "2026-03-03T08:00", "--out", "-"]


def test_a_released_model_predicts_the_same(aqgate, monkeypatch):
    monkeypatch.chdir(STORED)
    predicted = pd.read_csv(io.StringIO(aqgate(*PREDICT, "--model", "city.map").out))
    released = pd.read_csv("predicted.csv")
    # Another processor may round the last digit the other way.
    pd.testing.assert_frame_equal(predicted.iloc[:, : released.shape[1]], released, rtol=0, atol=0.11)
    # It holds no measured errors, so its intervals are wide.
    assert (predicted.pm10_high > 2 * predicted.pm10).all()
    assert (predicted.pm10_low < predicted.pm10 / 2).all()


def test_a_model_of_a_later_format_is_refused_as_such(aqgate, monkeypatch, tmp_path):
    monkeypatch.chdir(STORED)
    with zipfile.ZipFile(tmp_path / "later.map", "w") as archive:
        archive.writestr("manifest.json", json.dumps({"format": 2}))
    assert "format 2, from a newer aqgate" in aqgate(*PREDICT, "--model", tmp_path / "later.map", status=2).err
