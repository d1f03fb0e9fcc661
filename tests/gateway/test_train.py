"""`aqgate train` and its checks before a fit."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, HOUR
from models.training.fit import fit
from models.training.options import TrainOptions
from tests.support.colocation import changed, days, dust, gas, write


@pytest.fixture
def train(aqgate, tmp_path):
    def run(*words, data=None, target="pm25", status=0):
        files = write(tmp_path, *(data or dust()))
        usual = () if "--target" in words else ("--target", target)
        return aqgate("train", *files, *usual, "--out", tmp_path / "out", *words, status=status)

    return run


def manifest(tmp_path, node="a"):
    return json.loads((tmp_path / "out" / node / "pm25" / "manifest.json").read_text())


def test_replay_serves_what_train_wrote(train, aqgate, tmp_path):
    printed = train("--from", "2026-06-02", "--until", "2026-06-15", "--exclude", "2026-06-12/2026-06-16")
    assert "robust + ensemble, from 2026-06-02T00:00:00Z to 2026-06-12T00:00:00Z" in printed.out
    aqgate("replay", tmp_path / "nodes.csv", "--models", tmp_path / "out", "--out", tmp_path / "out.csv")
    served = pd.read_csv(tmp_path / "out.csv", dtype={"pm25_calibration": str})
    assert served.pm25_calibration[0] in printed.out
    assert np.abs(served.pm25 - dust()[1].fields["pm25"][0])[-100:].mean() < 1


def test_chosen_inputs_and_working_days(train, tmp_path):
    train("--inputs", "rh_pct, pm25_cf1", "--working-days", "Asia/Seoul", "--holiday", "2026-06-03,2026-06-08")
    inputs = [spec for spec in manifest(tmp_path)["inputs"] if not spec["span_s"]]
    assert [spec["field"] for spec in inputs] == ["pm25_cf1", "rh_pct", "working_day"]
    assert inputs[2]["calendar"]["holidays"] == ["2026-06-03", "2026-06-08"]


def test_the_default_and_the_bayesian_pair_need_no_heavy_library(tmp_path):
    words = [str(word) for word in ("train", *write(tmp_path, *dust(4)), "--target", "pm25", "--out", tmp_path)]
    code = f"""
import sys
from gateway.cli.main import main
assert main({words}) == main({words} + ["--white", "blr", "--black", "bnn"]) == 0
assert not {{"sklearn", "torch", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--node", "b"], "there is no node b; the nodes are a"),
        (["--inputs", "pm25_cf1,co2_ppm"], "it has no values of co2_ppm"),
        (["--inputs", "pm25"], "it has no values of pm25"),
        (["--from", "2026-06-09", "--until", "2026-06-02"], "--from must be before --until"),
        (["--from", "2027-01-01"], "no data in that period"),
        (["--until", "2020-01-01"], "no data in that period"),
        (["--until", "2026-06-01T10:00"], "shares only 10 usable means of 60 min"),
        (["--exclude", "2026-06-02"], "write it as FROM/UNTIL"),
        (["--exclude", "2026-01-01/2027-01-01"], "shares only 0 usable"),
        (["--working-days", "Mars/Olympus"], "is not a time zone"),
        (["--working-days", "UTC", "--holiday", "25.12.2026"], "write dates like 2027-12-25"),
        (["--holiday", "2026-12-25"], "--holiday needs --working-days"),
        (["--target", "no2"], "the reference has no values of no2; it has pm25"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(train, tmp_path, words, message):
    assert message in train(*words, status=2).err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["../up", ".hidden", "a/b"])
def test_a_node_name_stays_inside_the_models_folder(train, name):
    nodes, reference = dust(3)
    assert "cannot name a folder" in train(data=(replace(nodes, nodes=(name,)), reference), status=2).err


@pytest.mark.parametrize(("data", "target"), [(dust, "pm25"), (gas, "no2")])
@pytest.mark.parametrize("hours", [-8, 2])
def test_a_clock_hours_off_is_refused_with_the_option_that_mends_it(train, data, target, hours):
    nodes, reference = data()
    shifted = nodes, replace(reference, time=reference.time + hours * HOUR)
    assert f"--reference-timezone UTC{hours:+d}" in train(data=shifted, target=target, status=2).err
    assert "stamps are" not in train("--reference-timezone", f"UTC{hours:+d}", data=shifted, target=target).err
    assert "stamps are" not in train("--timezone", f"UTC{-hours:+d}", data=shifted, target=target).err
    train("--ignore-lag", data=shifted, target=target)


def test_hour_ending_stamps_get_a_warning_that_mends_them(train):
    nodes, reference = dust()
    late = nodes, replace(reference, time=reference.time + HOUR)
    assert "pass --reference-stamps end" in train(data=late).err
    assert "stamps are" not in train("--reference-stamps", "end", data=late).err


def test_a_poor_overlap_is_described():
    nodes, reference = dust()

    def said(nodes, reference):
        lines = []
        fit(nodes, reference, "pm25", TrainOptions(say=lines.append))
        return "\n".join(lines)

    assert said(nodes, reference) == ""
    assert "the overlap is only 72 h" in said(days(nodes, 0, 3), reference)
    assert "too little to fix the slope" in said(nodes, changed(reference, pm25=9 + reference.fields["pm25"] / 20))
    assert "hardly follows the reference" in said(nodes, dust(seed=5)[1])
    assert "not using rh_pct" in said(changed(nodes, rh_pct=np.full(nodes.shape, 99.9)), reference)
    with pytest.raises(InputError, match=r"runs from 2026-06-01T00:00:00Z to 2026-06-20T23.*from 2026-07-01"):
        fit(nodes, replace(reference, time=reference.time + 30 * DAY), "pm25")
    with pytest.raises(InputError, match="choose one with --station"):
        two = reference.for_nodes(["station", "station"])
        fit(nodes, replace(two, nodes=("north", "south")), "pm25")


def test_a_node_without_the_sensor_does_not_stop_the_others(train, tmp_path):
    nodes, reference = dust(8)
    both = replace(nodes.for_nodes(["a", "a"]), nodes=("a", "b"))
    both.fields["pm25_cf1"][1] = np.nan
    assert "left out b: it has no pm25 sensor" in train(data=(both, reference)).err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]


def test_the_station_in_the_wrong_zone_is_caught(aqgate, public_data, tmp_path):
    exports = public_data / "exports"
    words = ["train", exports / "purpleair_download_tool.csv", "--target", "pm25", "--out", tmp_path / "out"]
    words += ["--reference", exports / "virginia_station_wrong_zone.csv"]
    refusal = aqgate(*words, status=2).err
    assert "5 h behind" in refusal and "--reference-timezone UTC-5" in refusal
    aqgate(*words, "--reference-timezone", "UTC-5", "--name", "a")
    assert manifest(tmp_path)["scores"]["mae"] < 1.2


def test_no_real_site_is_refused_or_taken_for_lagging(aqgate, public_data, tmp_path):
    for site in sorted((public_data / "sites").iterdir()):
        spec = json.loads((site / "site.json").read_text())
        words = ["--target", spec["targets"][0], "--until", spec["train_until"], "--out", tmp_path / site.name]
        said = aqgate("train", site / "nodes.csv", "--reference", site / "reference.csv", *words).err
        assert "warning: left out" not in said and "stamps are" not in said


def test_real_smoke_is_reported_after_training_on_ordinary_air(aqgate, public_data, tmp_path):
    folder = public_data / "smoke" / "pilani"
    reference = pd.read_csv(folder / "reference.csv")
    reference.query("event != 'extreme' and pm25 < 150").to_csv(tmp_path / "ordinary.csv", index=False)
    aqgate(
        "train", folder / "nodes.csv", "--reference", tmp_path / "ordinary.csv", "--target", "pm25", "--out", tmp_path
    )
    aqgate("replay", folder / "nodes.csv", "--models", tmp_path, "--out", tmp_path / "out.csv")
    smoke = reference.query("event == 'extreme' and pm25 > 300").rename(columns={"pm25": "truth"})
    smoke = smoke.merge(pd.read_csv(tmp_path / "out.csv"), on="time")
    assert (smoke.pm25 > 225).mean() >= 0.98
    assert (abs(smoke.pm25 - smoke.truth) / smoke.truth).mean() < 0.4
    assert smoke[smoke.pm25_drift == "drifted"].node.nunique() == 3
