"""The daemon's recorder and `replay` drive one pipeline, so on the same simulated air they give the same values."""

import json

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.times import MINUTE
from tests.support.colocation import days, dust, gas, write
from tests.support.recording import Gateway


@pytest.fixture(scope="module")
def promoted(tmp_path_factory):
    nodes, reference = gas(10)
    folder = tmp_path_factory.mktemp("promoted")
    return Gateway(folder).start().live(nodes, reference).stop(), write(folder, nodes, reference)


@pytest.mark.slow
def test_they_agree_through_a_feed_and_a_promotion(promoted, aqgate, tmp_path):
    gateway, files = promoted
    out, events = tmp_path / "out.csv", tmp_path / "events.jsonl"
    aqgate("replay", *files, "--reference-delay", "0h", "--out", out, "--events", events)
    replayed, live = pd.read_csv(out), pd.DataFrame(gateway.estimates("no2"))
    assert "calibration_promoted" in [json.loads(line)["cause"] for line in events.read_text().splitlines()]
    assert live.repair.count() > 72
    for part in ("value", "low", "high", "white", "black", "repair"):
        column = replayed[f"no2_{part}".removesuffix("_value")]
        np.testing.assert_allclose(column, live[part].astype(float), atol=0.11, err_msg=part)


@pytest.mark.slow
def test_a_gateways_env_file_brings_its_promoted_calibration(promoted, aqgate, tmp_path):
    gateway, (nodes, *reference) = promoted
    aqgate("replay", nodes, *gateway.option, "--out", tmp_path / "out.csv")
    assert set(pd.read_csv(tmp_path / "out.csv").no2_calibration) == {gateway.estimates("no2")[-1]["calibration"]}
    scores = aqgate("evaluate", nodes, *reference, *gateway.option, "--target", "no2", "--json").out
    assert gateway.estimates("no2")[-1]["calibration"] in scores


def test_a_gateways_env_file_brings_its_window(aqgate, tmp_path):
    gateway = Gateway(tmp_path, window_seconds="600")
    nodes, reference = dust(1, MINUTE)
    aqgate("replay", write(tmp_path, days(nodes, 0, 0.25), reference)[0], *gateway.option, "--out", tmp_path / "o.csv")
    assert pd.read_csv(tmp_path / "o.csv").samples.tolist() == [10] * 36
