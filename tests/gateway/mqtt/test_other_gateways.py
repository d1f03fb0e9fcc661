"""Retained topics of other releases, and of strangers."""

import json
from types import SimpleNamespace

import pytest

from firmware_bridge.times import parse_time
from gateway.mqtt.other_gateways import BrokerGateways
from gateway.overview import overview
from gateway.reports.status import as_text

NOW = parse_time("2027-01-02T07:16:05Z")
# As the first release sends them.
HEALTH = {
    "time": "2027-01-02T07:16:00Z",
    "gateway": "roof",
    "uptime_seconds": 86400,
    "clock_synchronised": True,
    "protocol": "5",
    "readings": 1440,
    "backlog": 0,
    "lost": 0,
    "denied": [],
    "store": {"state": "ok", "mb": 1.1, "max_mb": 12000.0, "problem": None},
    "ports": {name: {"online": True, "samples": 9, "refused": 0, "problem": None} for name in ("kitchen", "shed")},
}
ESTIMATE = {"value": 11.4, "low": 1.8, "high": 21.0, "by": "black", "white": 11.5, "black": 11.4, "drift": "ok"}
ESTIMATE |= {"calibration": "c3fa9c17", "basis": "stock"}
READING = {"time": "2027-01-02T07:15:00Z", "gateway": "roof", "node": "kitchen", "samples": 26, "seconds": 60}
READING |= {"pm25": ESTIMATE, "raw": {"pm25_cf1": 21.0}, "flags": []}


def view_after(**payloads):
    gateways = BrokerGateways()
    for topic, content in ({"health": HEALTH, "nodes/kitchen/latest": READING} | payloads).items():
        gateways.hear(SimpleNamespace(topic=f"aqgate/roof/{topic}", payload=json.dumps(content).encode()))
    (facts,) = gateways.facts(NOW)
    return overview(facts, NOW)


def test_an_older_and_a_newer_release_are_shown_without_their_removed_nodes():
    newer = READING | {"node": "shed", "pm25": ESTIMATE | {"basis": "satellite"}, "more": 1}
    view = view_after(**{"nodes/shed/latest": newer, "nodes/removed/latest": READING})
    assert [(node.name, node.air.word) for node in view.nodes] == [("kitchen", "fair"), ("shed", "fair")]
    assert not view.problems


@pytest.mark.parametrize(
    "content",
    [
        [],
        {},
        READING | {"time": "noon"},
        READING | {"pm25": ESTIMATE | {"value": "11"}},
        READING | {"pm25": {"low": 1}},
    ],
)
def test_what_cannot_be_read_is_named_and_costs_only_itself(content):
    view = view_after(**{"nodes/shed/latest": content})
    assert "aqgate/roof/nodes/shed/latest" in view.problems[0].advice
    assert [node.air is not None for node in view.nodes] == [True, False]


def test_another_gateways_words_reach_the_terminal_as_text():
    ports = {"kitchen": HEALTH["ports"]["kitchen"] | {"problem": "it said \x1b[2J"}}
    assert "it said \\u001b[2J." in as_text(view_after(health=HEALTH | {"ports": ports}))
