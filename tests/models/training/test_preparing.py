"""Training takes the nodes a few at a time, which must not show in what it fits."""

import numpy as np

from firmware_bridge.block import Block
from models.training.data import preparing
from models.training.fit import fit
from models.training.options import TrainOptions
from tests.support.colocation import dust


def three_nodes():
    one, reference = dust(8)
    fields = {name: np.repeat(values, 3, axis=0) for name, values in one.fields.items()}
    fields["pm25_cf1"] *= np.array([[0.8], [1], [1.3]])
    fields["pm25_cf1"][2, :40] = np.nan
    return Block(
        tuple("abc"), one.time, np.repeat(one.duration, 3), np.ones((3, len(one.time)), int), fields
    ), reference


def test_nodes_taken_singly_get_the_same_calibrations(monkeypatch):
    together = fit(*three_nodes(), "pm25")
    monkeypatch.setattr(preparing, "CELLS_A_GROUP", 1)
    singly = fit(*three_nodes(), "pm25")
    assert list(singly) == list("abc")
    assert [each.id for each in singly.values()] == [each.id for each in together.values()]


def test_progress_counts_the_nodes_of_each_step(monkeypatch):
    monkeypatch.setattr(preparing, "CELLS_A_GROUP", 1)
    shown = []
    fit(*three_nodes(), "pm25", TrainOptions(progress=lambda *progress: shown.append(progress)))
    steps = [(task, done / 3) for task in ("pairing", "averaging", "fitting") for done in range(3)]
    assert shown == [*steps, ("", 1)]
