"""`aqgate evaluate` on simulated sites, against `replay`'s output scored with pandas."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

from firmware_bridge.tables import windows
from tests.support.colocation import changed, gas, write
from tests.support.evaluation_site import Site


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path, {"a": 1.6, "b": 1.8})


@pytest.fixture
def evaluate(aqgate):
    return lambda *words: json.loads(aqgate("evaluate", *words, "--json").out)


@pytest.fixture
def train(aqgate, tmp_path):
    def run(site, name, *words):
        aqgate("train", *site.files(), "--out", tmp_path / name, *words)
        return ["--models", tmp_path / name]

    return run


@pytest.mark.parametrize(("hours_begin", "zone"), [("0min", "UTC"), ("30min", "Asia/Kolkata")])
def test_scores_are_those_of_replay(aqgate, evaluate, site, monkeypatch, hours_begin, zone):
    monkeypatch.setattr(windows, "BLOCK_SIZE", 500)  # blocks then end within hours
    found = evaluate(*site.files(hours_begin), "--from", "2026-03-03", "--local-time", zone)
    rows = pd.read_csv(io.StringIO(aqgate("replay", site.folder / "nodes.csv", "--out", "-").out), parse_dates=["time"])
    hours = rows[rows.node == "a"].set_index("time").pm25.resample("h", offset=hours_begin)
    truth = site.air.resample("h", offset=hours_begin).mean()
    error = (hours.mean()[hours.count() >= 5] - truth).dropna()["2026-03-03":]
    days = error.tz_convert(zone).resample("D")
    daily_error = days.mean()[days.count() >= 18]

    served = found["nodes"]["a"]["outputs"]["switched"]
    assert served["n"] == len(error)
    assert (served["mae"], served["bias"]) == pytest.approx((error.abs().mean(), error.mean()), abs=1e-3)
    assert served["epa"]["n"] == len(daily_error)
    assert served["epa"]["rmse"] == pytest.approx((daily_error**2).mean() ** 0.5, abs=1e-3)
    assert found["nodes"]["a"]["calibrations"][0]["basis"] == "stock"
    assert found["agreement"]["raw"]["sd"] > found["agreement"]["switched"]["sd"] > 0


def test_daily_averaging_goes_by_local_days(evaluate, site):
    found = evaluate(*site.files(), "--averaging", "24h", "--local-time", "America/Denver")
    assert found["nodes"]["a"]["from"].endswith("T07:00:00Z")


@pytest.mark.slow
def test_only_held_out_time_is_scored_unless_labelled(aqgate, evaluate, train, site):
    words = [*site.files(), *train(site, "models", "--until", "2026-03-07"), "--node", "A"]
    (node,) = evaluate(*words)["nodes"].values()
    assert (node["scored_on"], node["from"][:10]) == ("held-out", "2026-03-07")
    assert [node["outputs"][name]["eu"][0]["verdict"] for name in ("raw", "switched")] == ["FAIL", "PASS"]
    assert evaluate(*words, "--on", "training")["nodes"]["a"]["until"][:10] <= "2026-03-07"
    assert evaluate(*words, "--on", "all")["scored_on"] == "training and held-out"
    text = aqgate("evaluate", *words, "--until", "2026-03-06").out
    assert "TRAINING PERIOD" in text
    assert "a (training)" in text
    assert "no held-out time" in aqgate("evaluate", *words, "--until", "2026-03-06", "--on", "held-out", status=2).err


def test_what_training_excluded_is_held_out(evaluate, train, site):
    node = evaluate(*site.files(), *train(site, "models", "--exclude", "2026-03-05/2026-03-09"))["nodes"]["a"]
    assert (node["scored_on"], node["from"][:10], node["until"][:13]) == ("held-out", "2026-03-05", "2026-03-09T00")


def test_no_unit_is_fit_for_the_epas_use_while_the_units_disagree(aqgate, evaluate, tmp_path):
    site = Site(tmp_path, {"a": 1.55, "b": 1.6, "c": 4.5})
    found = evaluate(*site.files())
    assert found["nodes"]["a"]["outputs"]["switched"]["epa"]["missed"] == []
    (use,) = (use for use in found["nodes"]["a"]["uses"] if "EPA" in use["standard"])
    assert use["verdict"] == "FAIL"
    assert "units disagree, chiefly c," in use["why_not"]
    assert "FAIL (between units)" in aqgate("evaluate", *site.files()).out
    assert evaluate(*site.files(), "--node", "a", "--node", "b")["nodes"]["a"]["uses"][-1]["verdict"] == "PASS"


@pytest.mark.slow
def test_calibrations_are_compared_on_time_that_none_has_seen(evaluate, train, site):
    short = train(site, "short", "--until", "2026-03-04")
    long = train(site, "long", "--until", "2026-03-10")
    compared = evaluate(*site.files(), *short, *long, "--models", "stock")["comparison"]["b"]
    assert list(compared) == ["short", "long", "stock"]
    for name, models in {"short": short, "long": long, "stock": []}.items():
        alone = evaluate(*site.files(), *models, "--from", "2026-03-10")["nodes"]["b"]["outputs"]["switched"]
        assert (compared[name]["n"], compared[name]["mae"]) == (alone["n"], alone["mae"])


@pytest.mark.slow
def test_the_error_by_length_is_that_of_training_on_those_days(evaluate, train, site):
    found = evaluate(*site.files(), "--by-length")["by_length"]
    errors = found["mae"]["b"]
    assert list(errors) == ["0", "2", "4", "7"]
    tested_from = pd.Timestamp(found["tested_from"])
    period = ["--from", (tested_from - pd.Timedelta(days=4)).isoformat(), "--until", found["tested_from"]]
    by_hand = evaluate(*site.files(), *train(site, "four", *period), "--from", found["tested_from"])
    assert errors["4"] == pytest.approx(by_hand["nodes"]["b"]["outputs"]["switched"]["mae"], rel=0.05)
    assert errors["7"] < errors["0"] / 2


@pytest.mark.parametrize(
    ("gains", "odd_ones"),
    [((1.6, 1.7, 2.6), ["n2"]), ((1.6, 1.7, 1.8), []), ((1.6, 3.2), []), ((1.6, 0.5, 1.65, 3.4, 1.7), ["n3", "n1"])],
)
def test_without_a_reference_the_odd_one_out_is_named(evaluate, tmp_path, gains, odd_ones):
    site = Site(tmp_path, {f"n{number}": gain for number, gain in enumerate(gains)}, days=9)
    found = evaluate(*site.alone())
    assert found["odd_ones"] == odd_ones
    assert found["agreement"]["switched"]["n"] >= 7


def test_one_node_without_a_reference_is_refused(aqgate, site):
    assert "side by side" in aqgate("evaluate", *site.alone(), "--node", "a", status=2).err
    assert "needs --reference" in aqgate("evaluate", *site.alone(), "--by-length", status=2).err


@pytest.mark.slow
def test_a_stuck_cell_is_named_with_its_time(aqgate, evaluate, tmp_path):
    nodes, reference = gas(days=12)
    working = nodes.fields["no2_we_mv"].copy()
    working[:, 9 * 24 :] = 300
    words = [*write(tmp_path, changed(nodes, no2_we_mv=working), reference), "--target", "no2"]
    aqgate("train", *words, "--until", "2026-06-08", "--out", tmp_path / "models")
    words += ["--models", tmp_path / "models"]
    assert "Faults found: The NO₂ signal is stuck (for 2 days)." in aqgate("evaluate", *words).out
    (fault,) = evaluate(*words)["nodes"]["a"]["faults"]
    assert (fault["flag"], fault["from"][:10]) == ("fault_stuck:no2_we_mv", "2026-06-10")


def test_a_replay_cut_down_to_its_values_is_no_reference(aqgate, site):
    rows = pd.read_csv(io.StringIO(aqgate("replay", site.alone()[0], "--out", "-").out))
    rows.loc[rows.node == "b", ["time", "pm25"]].to_csv(site.folder / "own.csv", index=False)
    assert "own output" in aqgate("evaluate", *site.alone(), "--reference", site.folder / "own.csv", status=2).err


def test_a_reference_in_the_wrong_zone_is_named(aqgate, site):
    assert "seem 3 h behind" in aqgate("evaluate", *site.files(), "--reference-timezone", "UTC+3").out


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--node", "z"], "no node 'z'"),
        (["--from", "2030-01-01"], "fewer than two"),
        (["--averaging", "10min"], "cannot be shorter"),
        (["--reference-uncertainty", "nan"], "0 or more"),
        (["--local-time", "Mars/Olympus"], "not a time zone"),
        (["--by-length", "--until", "2026-03-03"], "days beside the reference"),
    ],
)
def test_bad_input_leaves_no_report(aqgate, site, tmp_path, more, cause):
    (tmp_path / "out").mkdir()
    assert cause in aqgate("evaluate", *site.files(), "--report", tmp_path / "out/r.html", *more, status=2).err
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.slow
def test_the_tables_need_no_extra(site):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'onnx', 'openpyxl', 'scipy', 'sklearn']))"
    program = f"{blocked}; from gateway.cli.main import main; sys.exit(main())"
    assert "switched" in subprocess.check_output([sys.executable, "-c", program, "evaluate", *site.files()], text=True)


@pytest.mark.slow
def test_two_downloads_become_a_calibration_and_a_report(aqgate, evaluate, public_data, tmp_path):
    folder = public_data / "exports"
    words = [folder / "purpleair_download_tool.csv", "--reference", folder / "virginia_station_wrong_zone.csv"]
    words += ["--target", "pm25"]
    assert "--reference-timezone UTC-5" in aqgate("train", *words, "--out", tmp_path, status=2).err
    words += ["--reference-timezone", "UTC-5"]
    aqgate("train", *words, "--until", "2023-07-01", "--out", tmp_path)
    found = evaluate(*words, "--models", tmp_path, "--report", tmp_path / "r.html")
    outputs = found["nodes"]["node"]["outputs"]
    assert [outputs[name]["epa"]["verdict"] for name in ("raw", "switched")] == ["FAIL", "PASS"]
    assert "--reference-timezone UTC-5" in (tmp_path / "r.html").read_text(encoding="utf-8")
