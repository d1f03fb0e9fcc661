"""The demo's first part: a node that never stood beside a reference learns from a station across town."""

from pathlib import Path

import numpy as np

from firmware_bridge.block import Floats
from firmware_bridge.reference import ReferenceValue
from firmware_bridge.times import DAY, HOUR, Time, format_time
from gateway.config.settings import Settings
from gateway.daemon.recorder import Recorder
from gateway.demo import air
from gateway.store import queries

NODE = "garden"
STATION = "city"
DAYS = 8
WORN_GAIN = 0.45  # of its sensor
LOCAL_SHARE = 0.12  # by which the station's air differs from the garden's


def worn_sensor(truth: dict[str, Floats], noise: np.random.Generator) -> dict[str, Floats]:
    fields = air.plantower(truth, noise)
    return {"pm25_cf1": WORN_GAIN * fields["pm25_cf1"], "temp_c": fields["temp_c"], "rh_pct": fields["rh_pct"]}


def live_the_past_days(settings: Settings, station_file: Path, start: Time) -> None:
    """They go through the daemon's own recorder, an hour a window, so the daemon starts with what they taught."""
    print(f"\n1. The {NODE}'s worn sensor has no calibration, only a public station across town.")
    time = np.arange(start - DAYS * DAY, start, HOUR)
    truth = air.weather_and_pollution(time)
    noise = np.random.default_rng(2)
    station = truth["pm25"] * noise.normal(1, LOCAL_SHARE, len(time))
    rows = [f"{format_time(hour)},{ugm3:.1f}\n" for hour, ugm3 in zip(time.tolist(), station, strict=True)]
    station_file.write_text("".join(["time,pm25\n", *rows]))

    windows = air.as_block(NODE, worn_sensor(truth, noise), time)
    recorder = Recorder(settings)
    for column, hour in enumerate(time.tolist()):
        recorder.record(hour, windows.windows(slice(column, column + 1)), [], {})
        recorder.reference([ReferenceValue(STATION, "pm25", hour, hour + HOUR, round(float(station[column]), 1))])
    said = [standing["message"] for standing in recorder.repair]
    recorder.close()
    _print_days(settings.state_dir, truth["pm25"])
    print("   ", *said)


def _print_days(state_dir: Path, truth: Floats) -> None:
    with queries.opened(state_dir) as database:
        estimates = [reading["pm25"] for _, reading in queries.readings(database, [NODE])]
    values = np.array([estimate["value"] for estimate in estimates], float)
    print("   day    true  served  mean error  basis")
    for day in range(DAYS):
        hours = slice(24 * day, 24 * (day + 1))
        error = np.abs(values - truth)[hours].mean()
        means = f"{truth[hours].mean():7.1f} {values[hours].mean():7.1f} {error:11.1f}"
        print(f"{day + 1:6} {means}  {estimates[hours][-1]['basis']}", flush=True)
