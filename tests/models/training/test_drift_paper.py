"""The concept-drift paper's methods and the node log in `train`, on simulated co-locations."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.times import HOUR, format_time
from models.calibration.folder import Calibration
from models.training.drift_paper.methods import density_ratio
from tests.support.colocation import changed, days, dust, gas, serve, write
from tests.support.repairing import day, scaled


@pytest.fixture
def train(aqgate, tmp_path):
    def run(nodes, reference, *words, status=0):
        words = *write(tmp_path, nodes, reference), "--target", "pm25", "--out", tmp_path / "models", *words
        printed = aqgate("train", *words, status=status)
        return printed.err if status else {n: Calibration.load(tmp_path / "models" / n / "pm25") for n in nodes.nodes}

    return run


def trained_period(calibration):
    return calibration.manifest.trained_period


def fleet(nodes, gains):
    three = replace(nodes.for_nodes(["a"] * len(gains)), nodes=tuple("abc"))
    return replace(three, fields=three.fields | {"pm25_cf1": three.fields["pm25_cf1"] * np.array(gains)[:, None]})


def error(calibration, nodes, reference, first, last):
    values = serve(calibration, days(nodes, 0, last))[1].value[0, first * 24 :]
    return np.abs(values - days(reference, first, last).fields["pm25"][0]).mean()


@pytest.mark.parametrize(("method", "first"), [("last", 3), ("mixed", 6.5), ("next", 10)])
def test_a_window_method_takes_its_week(train, method, first):
    calibration = train(*dust(), "--method", method, "--alert", format_time(day(10)))["a"]
    assert trained_period(calibration) == (day(first), day(first + 7))


def test_the_general_model_is_that_of_the_median_node(train):
    nodes, reference = dust(10)
    general = train(fleet(nodes, [3, 1, 0.9]), reference, "--method", "general")
    assert len({calibration.graphs["white"] for calibration in general.values()}) == 1
    assert general["a"].manifest.scores["mae"] > 10 * general["b"].manifest.scores["mae"]  # each node's own
    assert error(general["a"], nodes, reference, 1, 10) < 1


def test_weights_make_the_training_data_look_like_the_later_data():
    chance = np.random.default_rng(0)
    trained = chance.normal(20, 5, 3000)
    assert np.average(trained, weights=density_ratio(trained, chance.normal(25, 3, 500))) == pytest.approx(25, abs=0.7)


def test_stacking_mends_what_neither_of_its_parts_can_know(train):
    nodes, reference = dust(24)
    nodes = scaled(nodes, "pm25_cf1", 0.7, 10)
    words = "--until", format_time(day(10)), "--alert", format_time(day(18))
    three = fleet(nodes, [1, 1.2, 1.4])
    weighted, stacked = (train(three, reference, "--method", m, *words)["a"] for m in ("weighted", "stacking"))
    assert trained_period(weighted)[1] == day(10)
    assert error(stacked, nodes, reference, 18, 24) < 0.3 * error(weighted, nodes, reference, 18, 24)


def test_a_method_says_what_it_lacks(train):
    assert "needs --alert" in train(*dust(3), "--method", "last", status=2)
    assert "needs --until" in train(*dust(3), "--method", "stacking", "--alert", "2026-06-03", status=2)


def test_a_new_cell_is_trained_without_the_old_ones_past(aqgate, tmp_path):
    nodes, reference = gas(14)
    nodes = changed(nodes, no2_we_mv=nodes.fields["no2_we_mv"] - 90 * (nodes.time >= day(7)))
    log = "--node-log", tmp_path / "log.jsonl"
    aqgate("node", "replace", "a", "no2", "--at", format_time(day(7)), *log)
    aqgate("train", *write(tmp_path, nodes, reference), "--target", "no2", "--out", tmp_path / "models", *log)
    assert trained_period(Calibration.load(tmp_path / "models/a/no2")) == (day(7) + HOUR, day(14))


def test_train_takes_only_the_stay_beside_the_station(train, aqgate, tmp_path):
    log = "--node-log", tmp_path / "log.jsonl"
    aqgate("node", "place", "a", "--at", format_time(day(2)), "--beside", "east", *log)
    aqgate("node", "place", "a", "--at", format_time(day(9)), "--site", "school", *log)
    aqgate("node", "replace", "a", "pm", "--at", format_time(day(11)), *log)
    assert trained_period(train(*dust(), *log)["a"]) == (day(2), day(9))
    aqgate("node", "place", "a", "--at", format_time(day(12)), "--beside", "west", *log)
    assert "east and west" in train(*dust(), *log, status=2)
    assert trained_period(train(*dust(), *log, "--from", format_time(day(10)))["a"]) == (day(12), day(20))
