"""`aqgate map` through its commands, on a made-up city and on Krakow."""

import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from tests.support.map_city import HOURS, TIMES, City, degrees

SPOTS = [(1.2, 0.7), (-2.0, 2.5), (2.2, -2.4)]


@pytest.fixture
def city(tmp_path):
    return City(tmp_path)


@pytest.fixture
def train(aqgate):
    def run(city, *words):
        aqgate("map", "train", *city.files(), "--out", city.folder / "city.map", *words)
        return ["--model", city.folder / "city.map"]

    return run


@pytest.fixture
def predict(aqgate):
    def run(*words):
        return pd.read_csv(io.StringIO(aqgate("map", "predict", *words, "--out", "-").out))

    return run


def by_place(table, column="pm10"):
    return table[column].to_numpy().reshape(HOURS, -1).T


def log_error(city, table, spots=SPOTS):
    return np.sqrt(np.mean(np.log(by_place(table) / [city.pm10(*spot) for spot in spots]) ** 2))


def error_of_stations_alone(city, spots=SPOTS):
    """What their mean would give."""
    mean = city.reference.groupby("time").pm10.mean().to_numpy()
    return log_error(city, pd.DataFrame({"pm10": np.repeat(mean, len(spots))}), spots)


@pytest.mark.slow
def test_krakow_default_beats_the_nearest_station(aqgate, public_data):
    folder = public_data / "network/krakow"
    files = [folder / "nodes.csv.gz", "--reference", folder / "reference.csv", "--locations", folder / "locations.csv"]
    scores = json.loads(aqgate("map", "evaluate", *files, "--kind", "default", "--json").out)
    nearest, idw, default = (scores["pm10"][name]["msle"] for name in ("nearest", "idw", "default"))
    assert (nearest, idw) == pytest.approx((0.125, 0.099), abs=0.001)
    assert default <= 0.62 * nearest
    assert all(88 <= scores[name]["default"]["coverage"] <= 98 for name in ("pm25", "pm10"))
    assert [len(scores[name]["default"]["by_station"]) for name in ("pm25", "pm10")] == [3, 8]


def test_nodes_that_read_high_give_the_pattern_and_stations_the_level(city, train, predict):
    table = predict(*city.files(), *train(city), *city.points(*SPOTS))
    assert log_error(city, table) < error_of_stations_alone(city) / 2
    assert (table.pm25 / table.pm10).median() == pytest.approx(0.7, abs=0.03)


def test_hours_without_stations_come_from_the_nodes(city, train, predict):
    model = train(city)
    bar = error_of_stations_alone(city) / 2
    assert log_error(city, predict(*city.files(reference=False), *model, *city.points(*SPOTS))) < bar
    city.reference = city.reference[city.reference.time < TIMES[60]]
    assert log_error(city, predict(*city.files(), *model, *city.points(*SPOTS))) < bar


def test_one_station_is_enough_to_train_but_not_to_evaluate(tmp_path, aqgate, train, predict):
    city = City(tmp_path, stations=1)
    table = predict(*city.files(), *train(city), *city.points(*SPOTS))
    assert log_error(city, table) < 0.8 * error_of_stations_alone(city)
    assert "two stations" in aqgate("map", "evaluate", *city.files(), "--kind", "default", status=2).err


def test_the_map_meets_a_station_at_its_own_value(city, train, predict):
    city.reference.loc[city.reference.station == "s3", "pm10"] *= 2
    table = predict(*city.files(), *train(city), *city.points(city.places["s3"]))
    assert table.pm10.to_numpy() == pytest.approx(city.reference.query("station == 's3'").pm10.to_numpy(), rel=0.02)


def test_a_grid_is_of_the_nodes_last_hour_unless_told(city, train, predict):
    city.nodes = city.nodes[city.nodes.time <= TIMES[90]]
    assert set(predict(*city.files(), *train(city), "--grid", "2x2").time) == {TIMES[90]}


def test_no_estimate_looks_ahead(city, train, predict):
    model = train(city)
    whole = predict(*city.files(), *model, *city.points(*SPOTS), "--at", TIMES[50])
    city.nodes = city.nodes[city.nodes.time <= TIMES[50]]
    city.reference = city.reference[city.reference.time <= TIMES[50]]
    pd.testing.assert_frame_equal(predict(*city.files(), *model, *city.points(*SPOTS), "--at", TIMES[50]), whole)


@pytest.mark.parametrize("stuck_at", [0, 1680])
def test_a_broken_node_draws_no_spot(city, train, predict, stuck_at):
    model = train(city)
    spot = [city.places["n4"]]
    city.nodes.loc[city.nodes.node == "n4", ["pm25_atm", "pm10_atm"]] = stuck_at
    assert log_error(city, predict(*city.files(), *model, *city.points(*spot)), spot) < 0.12


@pytest.mark.parametrize("stations", [3, 8])
def test_a_node_that_reads_lower_never_raises_the_air_beside_it(tmp_path, train, predict, stations):
    city = City(tmp_path, stations)
    for station, node in {"s0": "n0", "s1": "n1", "s2": "n2"}.items():  # a coincidence to learn wrongly from
        city.locations.loc[city.locations.id == node, ["lat", "lon"]] = degrees(*city.places[station])
    city.reference.loc[city.reference.station == "s0", "pm10"] *= 1.5
    city.nodes.loc[city.nodes.node == "n0", "pm10_atm"] *= 0.6
    words = [*train(city), *city.points(city.places["n9"])]
    before = predict(*city.files(), *words).pm10
    city.nodes.loc[city.nodes.node == "n9", "pm10_atm"] *= 0.5
    assert predict(*city.files(), *words).pm10.mean() < before.mean()


def test_the_mask_follows_who_reports(city, aqgate, train, predict):
    model = train(city)
    city.locations.loc[city.locations.id == "n0", ["lat", "lon"]] = degrees(20, 0)
    city.nodes = city.nodes[(city.nodes.node != "n0") | (city.nodes.time < TIMES[10])]
    table = predict(*city.files(), *model, *city.points((22.9, 0), (23.1, 0)))
    assert (~np.isnan(by_place(table))).sum(axis=1).tolist() == [10, 0]
    assert by_place(table, "pm10_sources").sum(axis=1).tolist() == [10, 0]


def test_exports_of_two_gateways_prefer_corrected_values(city, aqgate, train, predict):
    nodes = city.nodes.assign(samples=60, pm25=city.nodes.pm25_atm * 0.64, pm25_low=0, pm25_by="black", flags="")
    city.nodes = nodes
    model = train(city)
    first = nodes.node < "n2"
    whole = predict(*city.files(reference=False), *model, *city.points(*SPOTS))
    parts = [city.write("a.csv", nodes[first].assign(pm25_atm=500.0)), city.write("b.csv", nodes[~first])]
    words = [*city.files(reference=False)[1:], *model, *city.points(*SPOTS)]
    pd.testing.assert_frame_equal(predict(*parts, *words), whole)
    uncorrected = city.write("b.csv", nodes[~first].drop(columns=["pm25", "pm25_low", "pm25_by"]))
    assert predict(parts[0], uncorrected, *words).pm25.to_numpy() == pytest.approx(whole.pm25.to_numpy(), rel=0.05)
    assert "learnt from pm25, and these nodes give pm25_atm" in (
        aqgate("map", "predict", uncorrected, *words, "--out", "-", status=2).err
    )


@pytest.mark.parametrize("flag", ["fault_stuck:pm25_atm", "fog;fault_neighbours:pm25"])
def test_values_that_an_export_blames_stay_off_the_map(city, train, predict, flag):
    city.nodes = city.nodes.assign(pm25=city.nodes.pm25_atm * 0.64, pm25_low=0, flags="")
    words = [*train(city), *city.points(city.places["n4"]), "--at", TIMES[50]]
    blamed = (city.nodes.node == "n4") & (city.nodes.time == TIMES[50])
    city.nodes.loc[blamed, "flags"] = flag
    before = predict(*city.files(), *words).pm25[0]
    city.nodes.loc[blamed, "pm25"] *= 0.5
    assert predict(*city.files(), *words).pm25[0] == before


def test_two_gateways_nodes_of_one_name_are_never_averaged(city, aqgate, train, predict):
    words = [*train(city), *city.points(*SPOTS), "--reference", city.folder / "reference.csv"]
    whole = predict(*city.files(reference=False), *words)
    is_north = city.nodes.node < "n2"
    north = city.write("north.csv", city.nodes[is_north].replace("n1", "garden"))
    south = city.write("south.csv", city.nodes[~is_north].replace("n2", "garden"))
    as_one = city.write("places.csv", city.locations.replace("n1", "garden"))
    refusal = aqgate("map", "predict", north, south, "--locations", as_one, *words, "--out", "-", status=2).err
    assert "north/garden, south/garden" in refusal
    apart = city.write("places.csv", city.locations.replace({"n1": "north/garden", "n2": "south/garden"}))
    pd.testing.assert_frame_equal(predict(north, south, "--locations", apart, *words), whole, atol=0.11)


def test_roads_and_traffic_put_the_kerb_on_the_map(tmp_path, aqgate, train, predict):
    city = City(tmp_path, stations=12, with_traffic=True)
    spots = [(3, 0.5), (2.4, 0.5)]
    words = [*city.files(), *train(city, *city.roads_file(), *city.traffic_file()), *city.points(*spots)]
    kerb, garden = np.log(by_place(predict(*words, *city.roads_file(), *city.traffic_file())))
    truth = np.log(city.pm10(*spots[0]) / city.pm10(*spots[1]))
    assert np.mean(kerb - garden) == pytest.approx(truth.mean(), rel=0.2)
    assert np.corrcoef(kerb - garden, city.jam["east"])[0, 1] > 0.9
    alone = predict(*city.files(reference=False), *words[5:], *city.roads_file(), *city.traffic_file())
    assert alone.pm10.notna().all()
    assert "give --roads" in aqgate("map", "predict", *words, "--out", "-", status=2).err


@pytest.mark.parametrize("kind", ["station", "sensor", "both"])
@pytest.mark.slow
def test_the_papers_networks_learn_the_city(tmp_path, train, predict, kind):
    pytest.importorskip("torch")
    city = City(tmp_path, stations=12, with_traffic=True)
    city.reference.loc[city.reference.station > "s3", "pm25"] = np.nan
    city.nodes = city.nodes.sample(frac=0.9, random_state=0)
    model = train(city, "--kind", kind, *city.roads_file(), *city.traffic_file())
    table = predict(
        *city.files(reference=kind != "sensor"), *model, *city.roads_file(), *city.traffic_file(), *city.points(*SPOTS)
    )
    assert log_error(city, table) < 0.6 * np.log(city.reference.pm10).std()  # what a constant would give


def test_grids_agree_between_csv_geojson_and_points(city, aqgate, train, predict):
    words = [*city.files(), *train(city), "--at", TIMES[7]]
    grid = ["--grid", "4x3", "--bounds", 6.9, 44.97, 7.3, 45.03]
    table = predict(*words, *grid)
    assert table.loc[0, ["lat", "lon"]].tolist() == [45.02, 6.95]
    assert 0 < table.pm10.count() < len(table) == 12
    pd.testing.assert_frame_equal(predict(*words, "--points", city.write("cells.csv", table[["lat", "lon"]])), table)
    aqgate("map", "predict", *words, *grid, "--out", city.folder / "grid.geojson")
    features = json.loads((city.folder / "grid.geojson").read_text(), parse_constant=pytest.fail)["features"]
    properties = pd.DataFrame([feature["properties"] for feature in features])
    pd.testing.assert_frame_equal(properties, table.drop(columns=["lat", "lon"]), check_dtype=False)
    named = city.write("named.csv", pd.DataFrame({"id": ['=A1,"{x}"'], "lat": [45.0], "lon": [7.0]}))
    assert predict(*words, "--points", named).id.tolist() == ['\'=A1,"{x}"']
    aqgate("map", "predict", *words, "--points", named, "--out", city.folder / "named.geojson")
    (point,) = json.loads((city.folder / "named.geojson").read_text())["features"]
    assert (point["properties"]["id"], point["geometry"]["coordinates"]) == ('=A1,"{x}"', [7, 45])
    ring = [[6.9, 45.01], [7.0, 45.01], [7.0, 45.03], [6.9, 45.03], [6.9, 45.01]]
    assert features[0]["geometry"] == {"type": "Polygon", "coordinates": [ring]}


@pytest.mark.parametrize(("lat", "lon"), [(1, -81), (-1, 173)])
def test_another_place_on_earth_gives_the_same_map(city, train, predict, lat, lon):
    """South and west of zero, where a minus sign could be taken for a formula, and across the antimeridian."""
    here = predict(*city.files(), *train(city), "--grid", "5x5")
    city.locations = city.locations.assign(
        lat=city.locations.lat * lat, lon=(city.locations.lon + lon + 180) % 360 - 180
    )
    there = predict(*city.files(), *train(city), "--grid", "5x5")
    assert there.pm10.to_numpy().reshape(5, 5)[::lat] == pytest.approx(
        here.pm10.to_numpy().reshape(5, 5), abs=0.11, nan_ok=True
    )
    assert there.lon.to_numpy() == pytest.approx((here.lon.to_numpy() + lon + 180) % 360 - 180, abs=1e-5)
    assert there.lat.mean() == pytest.approx(here.lat.mean() * lat)


@pytest.mark.slow
def test_predicting_imports_no_extra(city, train):
    words = ["map", "predict", *city.files(), *train(city), "--grid", "9x9", "--out", city.folder / "map.html"]
    blocked = "import sys; sys.modules.update(dict.fromkeys(['onnx', 'torch', 'scipy', 'sklearn', 'pandas']))"
    program = f"{blocked}; from gateway.cli.main import main; sys.exit(main())"
    assert subprocess.run([sys.executable, "-c", program, *words], capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--at", "2030-01-01"], "they run from 2026-03-02T00:00:00Z until 2026-03-07T00:00:00Z"),
        (["--grid", "fine"], "like 500x500"),
        (["--grid", "0m"], "like 500x500"),
        (["--grid", "1m"], "over the limit"),
        (["--bounds", 7.1, 45, 7, 45.1], "WEST SOUTH EAST NORTH"),
        (["--reach", "nan"], "--reach"),
        (["--out", "map.png"], ".csv, .geojson or .html"),
        (["--out", "nodes.csv"], "also an input"),
        (["--model", "nodes.csv"], "no model"),
        (["--traffic", "nodes.csv"], "needs --roads"),
        (["--tiles", "maps.example/{z}.png"], "--tiles must be an address"),
    ],
)
def test_bad_options_name_their_cause_and_write_nothing(city, aqgate, train, monkeypatch, words, cause):
    monkeypatch.chdir(city.folder)
    usual = city.files()
    for option, value in (train(city), ("--out", "out.csv")):
        if option not in words:
            usual = [*usual, option, value]
    before = {path: path.read_bytes() for path in city.folder.iterdir()}
    assert cause in aqgate("map", "predict", *usual, *words, status=2).err
    assert {path: path.read_bytes() for path in city.folder.iterdir()} == before


def test_smoke_that_several_nodes_see_is_not_clipped_away(city, train, predict):
    """Thirty times the usual, over a corner without stations, after training on ordinary air."""
    model = train(city)
    away = {name: np.hypot(*(place - [5, 5])) for name, place in city.places.items()}
    smoky = sorted((name for name in away if name.startswith("n")), key=away.get)[:5]
    city.nodes.loc[city.nodes.node.isin(smoky) & (city.nodes.time >= TIMES[100]), ["pm25_atm", "pm10_atm"]] *= 30
    table = predict(*city.files(), *model, *city.points(city.places[smoky[0]]), "--at", TIMES[101])
    assert 10 < table.pm10[0] / city.pm10(*city.places[smoky[0]])[101] < 45


def test_the_interval_holds_away_from_the_stations(city, train, predict):
    spots = np.random.default_rng(0).uniform(-4, 4, (40, 2))
    table = predict(*city.files(), *train(city), *city.points(*spots))
    truth = np.array([city.pm10(*spot) for spot in spots])
    within = (by_place(table, "pm10_low") <= truth) & (truth <= by_place(table, "pm10_high"))
    assert 0.88 < within.mean() < 0.995
    assert (table.pm10_high / table.pm10_low).median() < 1.6


def test_the_interval_widens_where_stations_differ_in_ways_that_no_node_sees(city, train, predict):
    def width():
        table = predict(*city.files(), *train(city), *city.points(*SPOTS))
        return np.log(table.pm10_high / table.pm10_low).median()

    usual = width()
    city.reference.loc[city.reference.station.isin(["s1", "s4"]), "pm10"] *= 1.6
    assert width() > 2 * usual


def test_pm25_is_never_above_pm10(city, train, predict):
    city.reference["pm25"] = city.reference.pm10 * np.random.default_rng(0).lognormal(0, 0.2, len(city.reference))
    table = predict(*city.files(), *train(city), *city.points(*SPOTS))
    for end in ("", "_low", "_high"):
        assert (table[f"pm25{end}"] <= table[f"pm10{end}"]).all()
    assert log_error(city, table) < error_of_stations_alone(city) / 2


def test_smoke_that_only_pm25_nodes_see_raises_pm10(city, train, predict):
    city.nodes = city.nodes.drop(columns="pm10_atm")
    model = train(city)
    near = sorted(city.nodes.node.unique(), key=lambda name: np.hypot(*(city.places[name] - [5, 5])))
    city.nodes.loc[city.nodes.node.isin(near[:5]) & (city.nodes.time >= TIMES[100]), "pm25_atm"] *= 30
    table = predict(*city.files(), *model, *city.points(city.places[near[0]]), "--at", TIMES[101], "--reach", 9)
    assert table.pm10[0] == table.pm25[0] > 5 * city.pm10(*city.places[near[0]])[101]


def test_roads_need_no_retraining_and_then_change_no_estimate(city, train, predict):
    words = [*city.files(), *train(city), *city.points(*SPOTS)]
    pd.testing.assert_frame_equal(predict(*words, *city.roads_file()), predict(*words))
