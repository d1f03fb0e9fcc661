"""The map's features against sums done by hand, and the honesty of its evaluation."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge.block import Block
from firmware_bridge.times import HOUR, MINUTE
from models.mapping.evaluate import evaluate, held_out
from models.mapping.geometry import Plane, sensor_density
from models.mapping.model import MapModel
from models.mapping.network import build_network
from models.mapping.paper import NodeHistories, nearest_stations, plain_inputs
from models.mapping.predict import estimate
from models.mapping.roads import Road, Roads, Traffic
from models.mapping.train import train
from tests.support.map_city import degrees

HOURS = 30


def block(prefix, step, **fields):
    rows, windows = next(iter(fields.values())).shape
    names = tuple(f"{prefix}{row}" for row in range(rows))
    return Block(names, np.arange(windows) * step, np.full(rows, step), np.ones((rows, windows), int), fields)


def line_network(stations, nodes=None, step=HOUR):
    """Station k stands k km east of the origin, and node k half a kilometre north of it."""
    nodes = np.random.default_rng(0).uniform(10, 40, (7, HOURS)) if nodes is None else nodes
    places = {f"{kind}{k}": degrees(k, north) for kind, north in (("s", 0), ("n", 0.5)) for k in range(9)}
    return build_network(
        block("n", step, pm25=nodes, pm10=nodes), block("s", HOUR, pm25=stations, pm10=stations), places
    )


@pytest.fixture
def stations():
    return np.random.default_rng(1).uniform(10, 40, (7, HOURS))


@pytest.mark.parametrize("kind", ["default", pytest.param("both", marks=pytest.mark.slow)])
def test_a_left_out_station_touches_neither_inputs_nor_training(stations, kind):
    if kind != "default":
        pytest.importorskip("torch")
    changed = stations * np.where(np.arange(7) == 2, 5, 1)[:, None]
    before, after = (held_out(line_network(each), 2, [kind]) for each in (stations, changed))
    assert list(before["pm10"]) == ["nearest", "idw", kind]
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize(("kind", "least"), [("default", 0.7), pytest.param("station", 0.5, marks=pytest.mark.slow)])
def test_training_never_shows_a_station_its_own_value(kind, least):
    """Stations of pure noise cannot be told from one another; a model that had seen its own would trust the nearest."""
    if kind != "default":
        pytest.importorskip("torch")
    network = line_network(np.expm1(np.random.default_rng(2).normal(4, 0.5, (7, 600))), np.full((3, 600), 50.0))
    beside = network.stations.position[[3]] + [0, 1.0 if kind == "default" else 0]
    values = estimate(train(network, kind), network, beside, np.arange(600), np.inf).values["pm10"][0]
    truth = network.stations.values["pm10"][3]
    assert np.std(np.log1p(values) - truth) > least * np.std(truth)


def test_scores_are_means_over_stations_of_hand_sums():
    stations = np.repeat([[10.0], [20.0], [50.0]], HOURS, axis=1)
    stations[2, :5] = np.nan
    network = line_network(stations)
    network = replace(network, stations=replace(network.stations, position=np.array([[0, 0], [1, 0], [3.0, 0]])))
    scores = evaluate(network, [], len)["pm10"]
    assert scores["nearest"].mae == pytest.approx((10 + 10 + 30) / 3)
    assert scores["nearest"].msle == pytest.approx(np.mean(np.log([11 / 21, 21 / 11, 51 / 21]) ** 2), rel=1e-5)
    last = next(row for row in scores["idw"].by_station if row.station == "s2")
    assert (last.hours, last.mae) == (HOURS - 5, pytest.approx(50 - (10 / 9 + 20 / 4) / (1 / 9 + 1 / 4)))


def test_the_five_nearest_skip_the_silent(stations):
    stations[1, 0] = stations[2:, 1] = np.nan
    network = line_network(stations)
    values, inverse = nearest_stations(network, "pm10", network.stations.position[:1], np.arange(2))
    assert np.expm1(values[0, 0]) == pytest.approx(stations[[0, 2, 3, 4, 5], 0], rel=1e-5)
    assert np.isnan(values[0, 1]).tolist() == [False, False, True, True, True]
    assert inverse[0, 1] == pytest.approx([10, 1 / 1.1, 0, 0, 0], rel=1e-3)


def test_a_history_is_sixteen_readings_that_end_with_the_hour(stations):
    network = line_network(stations, np.arange(1.0, 25)[None], 5 * MINUTE)
    first, second = np.expm1(NodeHistories(network, 5 * MINUTE).of(np.array([0, 0]), np.arange(2))[:, 0])
    assert first == pytest.approx([np.nan] * 4 + list(range(1, 13)), rel=1e-5, nan_ok=True)
    assert second == pytest.approx(range(9, 25), rel=1e-5)


@pytest.mark.slow
def test_onnx_gives_what_pytorch_gave(stations):
    pytest.importorskip("torch")
    from models.mapping.fit_paper import train_network

    network = line_network(stations, np.random.default_rng(3).uniform(5, 50, (4, HOURS)))
    hours = np.arange(HOURS)
    engine = train_network(network, "both", HOUR)
    point = np.array([[0.3, 0.2]])
    model = MapModel(train(network, "default").manifest.model_copy(update={"kind": "both"}), engine.graphs())
    plain, nodes = plain_inputs(network, "both", point, hours)
    served = estimate(model, network, point, hours, np.inf).values
    wanted = np.expm1(engine(plain[0], nodes[0], hours).detach().numpy()).T
    assert served["pm10"][0] == pytest.approx(wanted[1], rel=1e-4)
    assert served["pm25"][0] == pytest.approx(wanted.min(axis=0), rel=1e-4)


def test_road_kernels_match_their_integrals():
    """Along a straight road the kernel integrates to 2 d, and at a distance d from it to 2 d K₁(1)."""
    plane = Plane.around(np.array([degrees(0, 0)]))
    lines = [np.array([degrees(east, -3), degrees(east, 3)]) for east in (0, 2)]
    traffic = Traffic({"big": 0}, np.array([[5.0, 0.0]], np.float32))
    roads = Roads([Road("big", 4, lines[:1]), Road("small", 1, lines[1:])], plane, traffic)
    found = roads.features(np.array([[0, 0], [0.1, 0], [2, 0], [1, 0]]), np.arange(2))
    beside = 0.2 * 0.60191
    assert np.expm1(found["roads"][:, 0]) == pytest.approx([0.2, beside, 0.2, 0], rel=0.01)
    assert np.expm1(found["major_roads"][:, 0]) == pytest.approx([0.2, beside, 0, 0], rel=0.01)
    assert np.expm1(found["traffic"][:, 0]) == pytest.approx([4, 20 * beside, 0, 0], rel=0.01)
    assert not found["traffic"][:, 1].any()


def test_distances_and_density():
    paris_and_london = np.array([[48.8566, 2.3522], [51.5074, -0.1278]])
    first, second = Plane.around(paris_and_london).project(paris_and_london)
    assert np.hypot(*(first - second)) == pytest.approx(343.6, abs=0.1)
    assert sensor_density(np.zeros((1, 2)), np.array([[0, 0], [6, 8.0]])) == pytest.approx([1 + np.exp(-1)])
