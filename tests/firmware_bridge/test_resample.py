import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_bridge.block import join
from firmware_bridge.open_window import OpenWindow
from firmware_bridge.resample import resample
from firmware_bridge.times import MINUTE

samples = st.lists(st.tuples(st.integers(0, 1), st.integers(0, 4 * MINUTE), st.floats(0, 500)), min_size=1, max_size=40)


def minutes(rows, field="pm25_cf1"):
    node, time, value = map(np.array, zip(*rows, strict=True))
    return resample(("a", "b"), node, time, {field: value}, MINUTE)


def test_a_burst_of_frames_weighs_by_its_time():
    steady = [(0, second * 1000 + 1000, 10.0) for second in range(0, 50, 2)]
    burst = [(0, 50_100 + tick * 200, 100.0) for tick in range(50)]
    block = minutes(steady + burst)
    assert block.fields["pm25_cf1"][0, 0] == pytest.approx((50 * 10 + 10 * 100) / 60, abs=1)  # a plain mean is 70
    assert block.samples.tolist() == [[75], [0]]


@given(samples, st.randoms(use_true_random=False))
def test_any_order_and_chunking_give_means_within_their_samples(rows, chance):
    whole = minutes(rows)
    assert whole.samples.sum() == len(rows)
    for (node, column), mean in np.ndenumerate(whole.fields["pm25_cf1"]):
        own = [value for n, time, value in rows if n == node and time // MINUTE * MINUTE == whole.time[column]]
        assert min(own) - 1e-3 <= mean <= max(own) + 1e-3 if own else np.isnan(mean)
    chance.shuffle(rows)
    parts = join([minutes([row for row in rows if row[1] // MINUTE == start // MINUTE]) for start in whole.time])
    np.testing.assert_allclose(parts.fields["pm25_cf1"], whole.fields["pm25_cf1"], rtol=2e-5, atol=1e-9)


def test_one_glitch_is_left_out_and_flagged():
    block = minutes([(0, 0, 20.0), (0, 1000, 6553.5), (0, 2000, 20.0), (1, 0, 6553.5)], "temp_c")
    assert block.fields["temp_c"].tolist() == [[20], [6553.5]]
    assert block.flags["fault_range:temp_c"].all()


def test_a_missing_field_stays_missing_and_an_open_window_can_be_saved():
    window = OpenWindow(("a", "b"), MINUTE, MINUTE)
    window.add(0, MINUTE + 10, [(("x", "y"), (1, 2), ()), (("x",), (3,), ("warm_up:x",))])
    window.add(1, 5 * MINUTE, [(("x",), (5,), ())])
    block = OpenWindow.from_json(window.to_json()).close()
    np.testing.assert_equal(block.fields, {"x": [[2], [5]], "y": [[2], [np.nan]]})
    assert (block.time.tolist(), block.flags["warm_up:x"].tolist()) == ([MINUTE], [[True], [False]])
