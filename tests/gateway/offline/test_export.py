"""The means of `export --by hour`."""

import csv
import io

from firmware_bridge.times import MINUTE
from gateway.offline.export import periods, write_history


def hourly(pm_by_minute, stuck=()):
    def readings():
        for minute, pm in pm_by_minute.items():
            flags = ["fault_stuck:pm25_atm"] if minute in stuck else []
            yield minute * MINUTE, {"node": "a", "samples": 1, "seconds": 60, "raw": {"pm25_atm": pm}, "flags": flags}

    out = io.StringIO()
    write_history(out, readings, periods("hour", "UTC"))
    return [float(row["pm25_atm"]) for row in csv.DictReader(io.StringIO(out.getvalue()))]


def test_invalid_values_stay_out_of_a_mean():
    assert hourly(dict.fromkeys(range(60), 10) | {7: 65535, 20: 500}, stuck=[20]) == [10]


def test_completeness_goes_by_the_node_s_own_pace():
    assert hourly(dict.fromkeys(range(0, 60, 5), 10)) == [10]
    assert hourly(dict.fromkeys(range(30), 10)) == []
