"""Which station a node is compared with."""

import numpy as np

from firmware_bridge.reference import station_of_each
from tests.support.windows import block_of


def test_a_node_whose_own_station_is_empty_does_not_get_another_s():
    reference = block_of(pm25=[[np.nan, np.nan], [5, 6]])
    found = station_of_each(["a", "b", "other"], reference, "pm25")
    np.testing.assert_equal(found.fields["pm25"], [[np.nan, np.nan], [5, 6], [5, 6]])
