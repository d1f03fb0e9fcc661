"""The metrics by known values, and `evaluate` against `replay`'s output scored with pandas. Sites are simulated."""

import io
import json
import math
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from firmware_bridge.tables import windows
from models.evaluation import metrics
from models.evaluation.standards import EPA, judge_epa

MARKUP = "<b id=x>$a_"
X, Y = np.arange(5.0, 45, 5), np.array([7.0, 11, 18, 21, 29, 32, 40, 43])


def test_uncertainty_matches_the_worked_example():
    fit = metrics.uncertainty(X, Y, 0.67)
    assert (fit.slope, fit.intercept) == pytest.approx((1.068827, 1.076397), abs=1e-6)
    assert fit.at(30) == pytest.approx(22.122, abs=1e-3)
    assert fit.at(fit.crossing(25)) == pytest.approx(25)
    assert fit.within(25)[1] == math.inf
    assert math.isnan(fit.crossing(5))


def test_uncertainty_may_leave_the_limit_again():
    assert metrics.Uncertainty(1.5, -10, 0).within(20) == pytest.approx((10 / 0.6, 10 / 0.4))


def test_scores_skip_what_is_missing():
    x, y = np.array([10, 20, 0, np.nan, 5]), np.array([12, 16, 1, 3, np.nan])
    scores = [score(x, y) for score in (metrics.mae, metrics.rmse, metrics.mape, metrics.bias)]
    assert scores == pytest.approx([7 / 3, 7**0.5, 20, -1 / 3])
    assert metrics.correlation(x, y) == pytest.approx(np.corrcoef(x[:3], y[:3])[0, 1])
    assert metrics.coverage(x, y - 2, y + 2) == pytest.approx(200 / 3)
    assert math.isnan(metrics.correlation(X, np.full(8, 0.1))) and math.isnan(metrics.mae(x[3:], y[3:]))
    assert metrics.between_units(np.array([[9, 19, 5], [11, 21, np.nan]])) == pytest.approx((1.1547, 7.698, 2), 1e-4)


@pytest.mark.parametrize(
    ("target", "reference", "values", "missed"),
    [
        ("pm25", X, Y, []),
        ("pm25", X, X + 6, ["intercept"]),
        ("no2", X, X + 6, []),  # 3.1 ppb
        ("pm25", X, 1.4 * X, ["slope", "rmse"]),
        ("pm25", 10 * X, 11 * X, []),  # by NRMSE
        ("no2", 10 * X, 12 * X, ["rmse"]),
    ],
)
def test_epa_targets(target, reference, values, missed):
    result = judge_epa(EPA[target], reference, values)
    assert (result.missed, result.verdict) == (missed, "FAIL" if missed else "PASS")
    assert judge_epa(EPA[target], reference[:4], values[:4]).verdict is None


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("site"), np.random.default_rng(0)
    time = pd.date_range("2026-03-01", periods=16 * 144, freq="10min", tz="UTC")
    air = 18 * np.exp(0.5 * np.convolve(chance.normal(size=len(time)), np.hanning(40) / 3.8, "same"))
    humidity = 55 + 20 * np.sin(np.arange(len(time)) / 23)
    nodes = [
        pd.DataFrame({"time": time, "node": name, "rh_pct": humidity}).assign(
            pm25_cf1=gain * air * (1 + humidity / 300) + chance.normal(size=len(time)) / 2
        )
        for name, gain in (("a", 1.6), (MARKUP, 1.8))
    ]
    pd.concat(nodes).sample(frac=0.9, random_state=0).to_csv(folder / "nodes.csv", index=False)
    truth = pd.Series(air, time.rename("time"), name="pm25")
    truth.resample("h").mean().to_csv(folder / "reference.csv")
    truth.resample("h", offset="30min").mean().to_csv(folder / "half-past.csv")
    return folder


def inputs(site, reference="reference.csv"):
    return [site / "nodes.csv", "--reference", site / reference, "--target", "pm25"]


@pytest.fixture(scope="module")
def models(site):
    pytest.importorskip("onnx")
    from gateway.cli.main import main

    assert main([*map(str, ["train", *inputs(site), "--until", "2026-03-07", "--out", site / "calibrations"])]) == 0
    return ["--models", site / "calibrations"]


@pytest.mark.parametrize(("reference", "offset"), [("reference.csv", "0min"), ("half-past.csv", "30min")])
def test_scores_are_those_of_replay(aqgate, site, monkeypatch, reference, offset):
    monkeypatch.setattr(windows, "BLOCK_SIZE", 500)  # blocks then end within hours
    found = json.loads(aqgate("evaluate", *inputs(site, reference), "--json", "--from", "2026-03-03").out)
    rows = pd.read_csv(io.StringIO(aqgate("replay", site / "nodes.csv", "--out", "-").out), parse_dates=["time"])
    hours = rows[rows.node == "a"].set_index("time").pm25.resample("h", offset=offset)
    truth = pd.read_csv(site / reference, parse_dates=["time"], index_col="time").pm25
    error = (hours.mean()[hours.count() >= 5] - truth).dropna()["2026-03-03":]
    served = found["nodes"]["a"]["outputs"]["switched"]
    assert served["n"] == len(error)
    assert (served["mae"], served["bias"]) == pytest.approx((error.abs().mean(), error.mean()), abs=1e-3)
    assert served["epa"]["n"] == (error.resample("D").count() >= 18).sum()
    assert found["nodes"]["a"]["calibrations"][0]["basis"] == "stock"
    assert found["agreement"]["raw"]["sd"] > found["agreement"]["switched"]["sd"] > 0


def test_only_held_out_time_is_scored_unless_labelled(aqgate, site, models):
    def scored(*more):
        return json.loads(aqgate("evaluate", *inputs(site), *models, "--json", "--node", "A", *more).out)

    (node,) = scored()["nodes"].values()
    assert (node["scored_on"], node["from"][:10]) == ("held-out", "2026-03-07")
    assert [node["outputs"][name]["eu"][0]["verdict"] for name in ("raw", "switched")] == ["FAIL", "PASS"]
    assert scored("--on", "training")["nodes"]["a"]["until"][:10] <= "2026-03-07"
    assert scored("--on", "all")["scored_on"] == "training and held-out"
    text = aqgate("evaluate", *inputs(site), *models, "--until", "2026-03-06").out
    assert "TRAINING PERIOD" in text
    assert "a (training)" in text
    words = ["evaluate", *inputs(site), *models, "--until", "2026-03-06", "--on", "held-out"]
    assert "no held-out time" in aqgate(*words, status=2).err


def test_a_reference_in_the_wrong_zone_is_named(aqgate, site):
    assert "seem 3 h behind" in aqgate("evaluate", *inputs(site), "--reference-timezone", "UTC+3").out


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        (["--target", "no2"], "no values of no2"),
        (["--node", "z"], "no node 'z'"),
        (["--from", "2030-01-01"], "fewer than two"),
        (["--averaging", "10min"], "cannot be shorter"),
        (["--reference-uncertainty", "nan"], "0 or more"),
    ],
)
def test_bad_input_leaves_no_report(aqgate, site, tmp_path, more, cause):
    pytest.importorskip("matplotlib")
    assert cause in aqgate("evaluate", *inputs(site), "--report", tmp_path / "r.html", *more, status=2).err
    assert not list(tmp_path.iterdir())


def test_the_tables_need_no_extra(site):
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['matplotlib', 'onnx', 'openpyxl', 'scipy', 'sklearn']))"
        "\nfrom gateway.cli.main import main; sys.exit(main())"
    )
    assert "switched" in subprocess.check_output(
        [sys.executable, "-c", code, "evaluate", *inputs(site)], encoding="utf-8"
    )


def test_the_report_in_a_browser(aqgate, site, models, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    aqgate("evaluate", *inputs(site), *models, "--report", report := tmp_path / "r.html", "--about", MARKUP)
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page(viewport={"width": 380, "height": 700})
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(report.as_uri())
        text = page.inner_text("body")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 4
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert page.locator("#x").count() == 0
    assert [url for url in fetched if not url.startswith("data:")] == [report.as_uri()]
    assert all(part in text for part in (f"Node “{MARKUP}”", "coefficients", "PASS", "held-out", "SHA-256"))
    assert str(site) not in text


def test_two_downloads_become_a_calibration_and_a_report(aqgate, shared, tmp_path):
    pytest.importorskip("matplotlib")
    folder = shared / "data/exports"
    words = [folder / "purpleair_download_tool.csv", "--reference", folder / "virginia_station_wrong_zone.csv"]
    words += ["--target", "pm25"]
    assert "--reference-timezone UTC-5" in aqgate("train", *words, "--out", tmp_path, status=2).err
    words += ["--reference-timezone", "UTC-5"]
    aqgate("train", *words, "--until", "2023-07-01", "--out", tmp_path)
    printed = aqgate("evaluate", *words, "--models", tmp_path, "--json", "--report", tmp_path / "r.html").out
    outputs = json.loads(printed)["nodes"]["node"]["outputs"]
    assert [outputs[name]["epa"]["verdict"] for name in ("raw", "switched")] == ["FAIL", "PASS"]
    assert "--reference-timezone UTC-5" in (tmp_path / "r.html").read_text(encoding="utf-8")
