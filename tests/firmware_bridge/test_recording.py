"""A recording gives back what went in, however it is cut."""

from dataclasses import replace

import numpy as np
import pytest

from firmware_bridge import recording
from firmware_bridge.block import Block, join
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.recording import Recording, in_pieces
from firmware_bridge.times import ALWAYS, MINUTE

FLAG = Flag.of(Cause.RANGE, "x")


def blocks(seed):
    """Nodes, fields and flags come and go. The values are eighths, which single precision holds exactly."""
    random = np.random.default_rng(seed)
    for number, (nodes, names) in enumerate([("ab", "x"), ("b", "xy"), ("ca", "y"), ("abc", "xy")]):
        shape = len(nodes), 50
        fields = {name: random.integers(0, 8000, shape) / 8 for name in names}
        flags = {FLAG: random.random(shape) < 0.5} if number % 2 else {}
        time = (60 * number + np.arange(50)) * MINUTE
        yield Block(tuple(nodes), time, np.full(len(nodes), MINUTE), random.integers(1, 60, shape), fields, flags)


def assert_same(found, expected):
    assert found.nodes == expected.nodes
    np.testing.assert_equal(
        (found.time, found.duration, found.samples, found.fields, found.flags),
        (expected.time, expected.duration, expected.samples, expected.fields, expected.flags),
    )


@pytest.mark.parametrize("in_memory", [1, 2**20])
@pytest.mark.parametrize("seed", range(5))
def test_any_nodes_and_period_are_those_of_the_joined_blocks(monkeypatch, seed, in_memory):
    monkeypatch.setattr(recording, "_KEPT_IN_MEMORY", in_memory)
    random = np.random.default_rng(seed)
    nodes = random.permutation(list("abc"))[: random.integers(1, 4)].tolist()
    start, end = np.sort(random.integers(-10, 250, 2)) * MINUTE
    found = Recording.of(blocks(seed)).for_nodes(nodes).between(start, end)
    assert_same(found, join(list(blocks(seed))).for_nodes(nodes).between(start, end))


def test_what_came_before_a_node_s_start_is_left_out():
    whole = Recording.of(blocks(0))
    cut = replace(whole, starts={"b": 70 * MINUTE}).between(*ALWAYS)
    expected = whole.between(*ALWAYS).fields["x"]
    expected[1, cut.time < 70 * MINUTE] = np.nan
    np.testing.assert_equal(cut.fields["x"], expected)
    assert not cut.samples[1, cut.time < 70 * MINUTE].any()


def test_pieces_are_small_and_add_up_to_the_period(monkeypatch):
    monkeypatch.setattr(recording, "CELLS_A_PIECE", 21)
    whole = Recording.of(blocks(0))
    pieces = list(in_pieces([whole], 20 * MINUTE, 200 * MINUTE))
    assert {piece.samples.size for piece in pieces[:-1]} == {21}
    assert {piece.fields["x"].dtype for piece in pieces} == {np.dtype(float)}
    assert_same(join(pieces), whole.between(20 * MINUTE, 200 * MINUTE))
