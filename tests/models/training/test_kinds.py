"""Each kind of box against an independent implementation or a known truth, and its graph against the fitted model."""

from dataclasses import replace
from datetime import date

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.linear_model import BayesianRidge, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from firmware_bridge.errors import InputError
from firmware_bridge.times import parse_time
from models.calibration.folder import open_graph
from models.calibration.manifest import Calendar
from models.features import working_days
from models.training.estimators import gaussian_process
from models.training.estimators.kinds import WHITE_BOXES, black_box
from models.training.fit import fit
from models.training.onnx.numpy_backend import computed
from models.training.options import BLACK_KINDS, WHITE_KINDS, TrainOptions
from models.training.spread import Spread, export
from tests.support.colocation import block, changed, days, dust, examples_of, gas, serve


def matrix(examples):
    return np.column_stack([examples.x[spec.name] for spec in examples.plain])


def through_onnx(model, examples, x):
    session = open_graph(export(model, Spread(1, 0.1), examples))
    return session.run(["mean", "std"], {given.name: np.float32(x[given.name]) for given in session.get_inputs()})


@pytest.mark.parametrize("kind", [*WHITE_KINDS, *BLACK_KINDS])
def test_a_box_follows_later_air_and_its_graph_agrees_with_it(kind):
    if kind == "lstm":
        pytest.importorskip("torch")
    options = TrainOptions(black=kind) if kind in BLACK_KINDS else TrainOptions(white=kind)
    whole = examples_of(*gas(9), "no2", options) if kind == "alphasense" else examples_of(*dust(9), "pm25", options)
    past, later = whole.rows(slice(150)), whole.rows(slice(150, None))
    model = (black_box(options).fit if kind in BLACK_KINDS else WHITE_BOXES[kind])(past)
    assert np.abs(model.predict(later) - later.y).mean() < 0.5 * np.abs(past.y.mean() - later.y).mean()

    random, holed = np.random.default_rng(0), dict(whole.x)
    for spec in model.inputs:
        if spec.optional:
            holed[spec.name] = np.where(random.random(holed[spec.name].shape) < 0.2, np.nan, holed[spec.name])
    holed[whole.key] = holed[whole.key] * np.where(np.arange(len(whole)) < 5, 50, 1)
    mean, std = through_onnx(model, past, holed)
    np.testing.assert_allclose(mean, model.predict(replace(whole, x=holed)), rtol=1e-3, atol=0.05)
    assert np.isfinite(std).all() and (std >= 0.999).all()


@pytest.mark.parametrize(
    ("kind", "peer"),
    [
        ("mlr", LinearRegression()),
        ("blr", make_pipeline(StandardScaler(), BayesianRidge(tol=1e-9))),
        ("pcr", make_pipeline(StandardScaler(), PCA(0.95), LinearRegression())),
    ],
)
def test_a_line_matches_scikit_learn_and_its_coefficients_give_its_values(kind, peer):
    nodes, reference = dust()
    nodes = changed(nodes, pm10_cf1=1.2 * nodes.fields["pm25_cf1"] + 0.05 * np.sin(nodes.time))
    examples = examples_of(nodes, reference, "pm25", TrainOptions(inputs=list(nodes.fields)))
    model = WHITE_BOXES[kind](examples)
    np.testing.assert_allclose(
        model.predict(examples), peer.fit(matrix(examples), examples.y).predict(matrix(examples)), atol=1e-3
    )
    stated = sum(value * examples.x.get(name, 1) for name, value in model.details["coefficients"].items())
    np.testing.assert_allclose(stated, model.predict(examples), atol=1e-6)


@pytest.mark.parametrize(("data", "target"), [(dust, "pm25"), (gas, "no2")])
def test_the_default_white_box_is_what_its_coefficients_say(data, target):
    examples = examples_of(*data(), target)
    model = WHITE_BOXES["robust"](examples)
    names = examples.x | {"intercept": 1, "min": np.minimum, "max": np.maximum, "sqrt": np.sqrt}
    if "level" in model.details:
        names["level"] = eval(model.details["level"], names)
    stated = sum(value * eval(term, names) for term, value in model.details["coefficients"].items())
    gaps = np.abs(stated - model.predict(examples))
    assert np.percentile(gaps, 90) < 0.01  # the rest lie at the edges of the training, where terms are bounded


def test_the_log_form_recovers_a_power_law_far_beyond_its_data():
    nodes, reference = dust()
    examples = examples_of(nodes, changed(reference, pm25=0.3 * (1 + nodes.fields["pm25_cf1"]) ** 1.2 - 1), "pm25")
    model = WHITE_BOXES["blr-log"](examples)
    assert model.details["coefficients"]["log(1+pm25_cf1)"] == pytest.approx(1.2, abs=0.005)
    mean, _ = through_onnx(model, examples, {"pm25_cf1": [999], "temp_c": [20], "rh_pct": [50]})
    assert mean[0] == pytest.approx(0.3 * 1000**1.2, rel=0.02)


def test_the_epa_box_takes_the_atmospheric_channel_and_gives_the_published_values():
    nodes, reference = dust()
    nodes = changed(nodes, pm25_atm=nodes.fields["pm25_cf1"])
    examples = examples_of(nodes, reference, "pm25", TrainOptions(white="epa"))
    mean, _ = through_onnx(
        WHITE_BOXES["epa"](examples), examples, {"pm25_atm": [10, 100, 500], "rh_pct": [50, np.nan, 50]}
    )
    np.testing.assert_allclose(mean, [6.68, 80.04, 568.97], atol=0.01)


def test_the_alphasense_box_finds_the_cell_and_its_sensitivity():
    details = WHITE_BOXES["alphasense"](examples_of(*gas(), "no2")).details
    assert details["cell"] == "no2-a43f"
    slope = details["coefficients"]["no2_we_mv - factor[no2-a43f](temp_c)*no2_ae_mv"]
    assert slope == pytest.approx(1.9125 / 0.2, rel=0.01)


@pytest.mark.parametrize(("kind", "data", "target"), [("epa", gas, "no2"), ("alphasense", dust, "pm25")])
def test_a_formula_for_another_sensor_is_refused(kind, data, target):
    with pytest.raises(InputError, match=f"--white {kind} corrects"):
        fit(*data(), target, TrainOptions(white=kind))


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        ("squared exponential", kernels.RBF(1.5)),
        ("rational quadratic", kernels.RationalQuadratic(1.5, alpha=1)),
        ("matern 5/2", kernels.Matern(1.5, nu=2.5)),
        ("matern 3/2", kernels.Matern(1.5, nu=1.5)),
        ("exponential", kernels.Matern(1.5, nu=0.5)),
    ],
)
def test_a_process_matches_scikit_learn(name, kernel):
    random = np.random.default_rng(0)
    z, later = random.normal(size=(60, 3)), 1.5 * random.normal(size=(30, 3))
    y = np.sin(z).sum(axis=1)
    head = gaussian_process.conditioned(
        gaussian_process.Hyperparameters(name, np.array([1.5]), 2.0, 0.2), z, y, np.ones(60)
    )
    mean, std = GaussianProcessRegressor(2.0 * kernel, alpha=0.2, optimizer=None).fit(z, y).predict(later, True)
    np.testing.assert_allclose(computed(lambda points: head(points)[0], later), mean, atol=0.03)
    np.testing.assert_allclose(computed(lambda points: head(points)[1], later), std**2, atol=0.03)


def test_a_process_costs_the_same_to_serve_however_long_it_trained():
    def size(count):
        z = np.random.default_rng(0).normal(size=(count, 3))
        head = gaussian_process.conditioned(
            gaussian_process.Hyperparameters("exponential", np.ones(1), 1, 0.1), z, z[:, 0], np.ones(count)
        )
        examples = examples_of(*dust(4), "pm25")
        return len(export(replace(WHITE_BOXES["mlr"](examples), head=head), Spread(1, 0.1), examples))

    assert size(400) == size(3000)


def test_grubbs_takes_the_outliers_and_nothing_else():
    grubbs_outliers = pytest.importorskip("models.training.estimators.lstm").grubbs_outliers
    residuals = np.random.default_rng(1).normal(size=300)
    assert not grubbs_outliers(residuals).any()
    residuals[[7, 90]] = 6, -30
    assert np.flatnonzero(grubbs_outliers(residuals)).tolist() == [7, 90]


def test_the_lstm_finds_a_delay_keeps_a_true_peak_and_answers_from_a_cold_start():
    pytest.importorskip("torch")
    nodes, reference = dust(16)
    signal = nodes.fields["pm25_cf1"][0].copy()
    signal[100:104] = 150
    nodes, truth = changed(nodes, pm25_cf1=signal), 0.4 * signal + 0.3 * np.roll(signal, 6)
    options = TrainOptions(black="lstm", calendar=Calendar(zone="Asia/Seoul"), inputs=["pm25_cf1"])
    calibration = fit(nodes, changed(reference, pm25=truth), "pm25", options)["a"]
    assert calibration.manifest.black.details["look_back_hours"] >= 12
    assert serve(calibration, nodes)[1].black[0, 101] > 0.8 * truth[101]
    after_a_gap = np.r_[200:230, 300:384]
    black = serve(calibration, nodes.windows(after_a_gap))[1].black[0]
    assert np.abs(black - truth[after_a_gap]).mean() < 0.15 * truth.mean()


def test_working_days_follow_the_zone_and_the_holidays():
    calendar = Calendar(zone="Asia/Kolkata", holidays=(date(2026, 6, 9),))
    times = ["06-05T18:29", "06-05T18:30", "06-07T18:30", "06-08T18:30", "06-09T18:30"]  # midnight there is 18:30 UTC
    assert working_days(calendar, np.array([parse_time(f"2026-{t}") for t in times])).tolist() == [1, 0, 1, 0, 1]


def test_a_working_day_effect_is_learnt_and_served():
    nodes = dust(28)[0]
    calendar = Calendar(zone="Asia/Seoul")
    truth = 0.5 * nodes.fields["pm25_cf1"][0] + 7 * working_days(calendar, nodes.time)
    options = TrainOptions("mlr", "bnn", calendar=calendar)
    calibration = fit(days(nodes, 0, 20), block(nodes.time, "station", pm25=truth), "pm25", options)["a"]
    assert calibration.manifest.white.details["coefficients"]["working_day"] == pytest.approx(7)
    np.testing.assert_allclose(serve(calibration, nodes)[1].white[0], truth, atol=0.06)
