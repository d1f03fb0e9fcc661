"""Locations, jam factors and roads, as people save them."""

import json

import numpy as np
import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.tables.options import ReadOptions
from firmware_bridge.times import HOUR, parse_time
from gateway.mapping.roads import read_roads
from gateway.mapping.tables import read_locations, read_traffic
from models.mapping.roads import Road

LINE = {"type": "LineString", "coordinates": [[7, 45, 200], [7.1, 45.2, 210]]}


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "file.csv").write_text(text, "utf-8")
        return tmp_path / "file.csv"

    return save


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,lat,lon\nroof,node,50.057,-19.926\n",
        "\ufeffOur network\n\nName;Longitude (°);Latitude (°)\r\n Roof ;-19,926;50,057\r\nkitchen;;\r\n",
        'node\tlat\tlng\n"ROOF"\t50.057°\t−19.926°\nroof\t50.057\t-19.926\n',
    ],
)
def test_locations(saved, text):
    assert read_locations(saved(text), ReadOptions()) == {"roof": (50.057, -19.926)}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("a,120,45", "line 2: '120' is not a latitude"),
        ("a,50°03'N,19", "decimal degrees"),
        ("a,50,19\nA,51,19", "line 3 gives A a second position"),
        ("a,0,0", "open sea"),
        ("a,50,", "only one of"),
        ("a,50,05,19,92", "do not fit the header"),
        ("", "no rows"),
    ],
)
def test_bad_locations(saved, rows, cause):
    with pytest.raises(InputError, match=cause):
        read_locations(saved("id,lat,lon\n" + rows), ReadOptions())


def jams(path, **options):
    time = parse_time("2026-03-02") + HOUR * np.arange(3)
    return read_traffic(
        path, ReadOptions(prefix="--traffic-", **options), [Road("a1", 5, [])], time, print
    ).jam.tolist()


def test_jam_factors_are_hourly_means_and_a_gap_is_the_roads_usual(saved):
    text = (
        "time;road;jam factor\n2026-03-02 01:00;A1;1,5\n2026-03-02 01:30;A1;2,5\n;;\nPage 2;;\n2026-03-02 03:00;a1;8\n"
    )
    assert jams(saved(text), timezone="Europe/Rome") == [[2, 4, 8]]
    assert jams(saved(text), timezone="UTC", stamps="end") == [[1.5, 2.5, 8]]
    with pytest.raises(InputError, match="--traffic-timezone"):
        jams(saved(text))


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2026-03-02T00:00Z,a1,55", "from 0 to 10"),
        ("2026-03-02T00:00Z,b2,5", "b2"),
        ("2020-03-02T00:00Z,a1,5", "any hour"),
    ],
)
def test_bad_jam_factors(saved, row, cause):
    with pytest.raises(InputError, match=cause):
        jams(saved("time,road,jam\n" + row))


def collection(*features):
    return json.dumps({"features": [{"geometry": geometry, "properties": about} for geometry, about in features]})


def test_roads_take_their_class_from_either_property(saved):
    kinds = [{"highway": "trunk_link", "id": 7}, {"highway": "footway"}, {"functional_class": "2"}, None]
    roads = read_roads(saved(collection(*((LINE, each) for each in kinds), (None, {}))))
    assert [(road.name, road.functional_class) for road in roads] == [("7", 4), ("", 2), ("", 1)]
    assert roads[0].lines[0].tolist() == [[45, 7], [45.2, 7.1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[" * 100_000, "not GeoJSON"),
        (collection((LINE | {"coordinates": [[5e5, 5e6], [5e5, 6e6]]}, {})), "WGS 84"),
        (collection((LINE | {"coordinates": [7, 45]}, {})), "feature 1"),
        (collection((LINE | {"type": "MultiLineString", "coordinates": [[]]}, {})), "feature 1"),
        (collection((LINE, {"functional_class": 9})), "functional_class is 9"),
        (collection(), "no LineString"),
    ],
    ids=range(6),
)
def test_bad_roads(saved, text, cause):
    with pytest.raises(InputError, match=cause):
        read_roads(saved(text))
