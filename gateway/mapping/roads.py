"""Roads from GeoJSON."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.errors import InputError
from firmware_bridge.tables.file import node_name
from models.mapping.roads import Road

LARGEST_FILE = 200 * 2**20  # it is parsed whole, in memory
LONGEST_STREET_NAME = 60  # a label on the map
# OpenStreetMap's `highway`; its other values, such as footway, carry no cars.
HIGHWAY_CLASSES = {
    "motorway": 5,
    "trunk": 4,
    "primary": 3,
    "secondary": 2,
    "tertiary": 2,
    "residential": 1,
    "unclassified": 1,
    "living_street": 1,
    "service": 1,
    "road": 1,
}


def read_roads(path: Path) -> list[Road]:
    if path.stat().st_size > LARGEST_FILE:
        raise InputError(f"{path} is over {LARGEST_FILE >> 20} MiB; crop it to the network")
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not GeoJSON: {error}") from None
    features = content.get("features") if isinstance(content, dict) else None
    if not isinstance(features, list):
        raise InputError(f"{path} is not a GeoJSON FeatureCollection")
    roads = []
    for number, feature in enumerate(features, 1):
        try:
            if road := _road(feature):
                roads.append(road)
        except InputError as error:
            raise InputError(f"{path}, feature {number}: {error}") from None
        except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
            raise InputError(f"{path}, feature {number}: it is not a well-formed GeoJSON feature") from None
    if not roads:
        raise InputError(f"{path} has no LineString or MultiLineString that is a road")
    return roads


def _road(feature: dict[str, Any]) -> Road | None:
    """None for a feature that is no road for cars."""
    geometry = feature["geometry"] or {}
    properties = feature.get("properties") or {}
    if geometry.get("type") not in ("LineString", "MultiLineString") or not geometry["coordinates"]:
        return None
    functional_class = _functional_class(properties.get("functional_class"), properties.get("highway"))
    if functional_class is None:
        return None
    lines = [geometry["coordinates"]] if geometry["type"] == "LineString" else geometry["coordinates"]
    name = next((each for each in (properties.get("id"), feature.get("id")) if each is not None), "")
    street = str(properties.get("name") or "")[:LONGEST_STREET_NAME]
    return Road(node_name(str(name)), functional_class, [_line(line) for line in lines], street)


def _functional_class(stated: object, highway: object) -> int | None:
    if stated is not None:
        digit = str(stated).removesuffix(".0")
        if digit not in ("1", "2", "3", "4", "5"):
            raise InputError(f"functional_class is {stated!r}; it runs from 1, a residential street, to 5, a motorway")
        return int(digit)
    if highway:
        return HIGHWAY_CLASSES.get(str(highway).removesuffix("_link"))
    return HIGHWAY_CLASSES["road"]


def _line(positions: list[list[float]]) -> Floats:
    degrees = np.array([(lat, lon) for lon, lat, *_ in positions], float)
    if len(degrees) < 2:
        raise InputError("a line needs two positions")
    if not (np.abs(degrees) <= (90, 180)).all():
        raise InputError("its coordinates are not longitude and latitude; export the roads in WGS 84 (EPSG:4326)")
    return degrees
