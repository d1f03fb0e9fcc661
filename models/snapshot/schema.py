"""Format 2 of the saved state: JSON, packed with gzip.

Coefficients, signals and state arrays are saved under their names, so a release may add or remove any of them. A key
that this release does not know is passed over, and a new key needs a default. Any other change raises FORMAT, and
comes with a migration. Arrays are numpy's .npy, in base64.
"""

import base64
import io
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, JsonValue, PlainSerializer, PlainValidator

FORMAT = 2


def _array_from(saved: object) -> NDArray[Any]:
    if isinstance(saved, np.ndarray):
        return saved
    array: NDArray[Any] = np.load(io.BytesIO(base64.b64decode(str(saved))))
    return array


def _array_text(array: NDArray[Any]) -> str:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return base64.b64encode(buffer.getbuffer()).decode()


SavedArray = Annotated[Any, PlainValidator(_array_from), PlainSerializer(_array_text)]


class _Saved(BaseModel):
    model_config = ConfigDict(extra="ignore", defer_build=True)


class SavedFilter(_Saved):
    coefficients: list[str]
    mean: SavedArray
    covariance: SavedArray
    hour: int
    count: int
    hours_learnt: int
    typical_innovation: float
    highest_level: float
    lean: float = 0.0


class SavedLog(_Saved):
    """Hourly arrays end with the last hour of `day`. See HourlyLog."""

    day: int
    signal_names: list[str]
    scale_count: SavedArray
    scale_centre: SavedArray
    scale_deviation: SavedArray
    day_scales: SavedArray
    signals: SavedArray
    signal_sums: SavedArray
    output_sums: SavedArray
    hourly: dict[str, SavedArray]


class SavedProgress(_Saved):
    hour: int
    learns_from: int
    newest_reference: int
    silent_hours: int
    hindsight_until: int
    stale_hour: int
    stale_hours: int
    reviewed_day: int
    is_shifted: bool
    seems_indoors: bool
    problem: str | None
    bias: int
    unseen_level: float
    bound: tuple[float, float]  # the half-width, and the reliance on it
    expected_bound: tuple[float, float]


class SavedCorrector(_Saved):
    calibration: str
    model: str
    settled: SavedFilter
    log: SavedLog
    progress: SavedProgress


class SavedStay(_Saved):
    start: int
    end: int
    stations: list[str]
    is_near: bool


class SavedChallenger(_Saved):
    calibration: str
    since_hour: int
    is_former_champion: bool


class SavedTrial(_Saved):
    challenger: SavedChallenger | None
    counted_until_hour: int
    fresh_hours: int
    wait_hours: int
    alert_hour: int | None
    shift_distance: float
    unannounced: tuple[str, str] | None


class SavedRepair(_Saved):
    node: str
    target: str
    first_hour: int
    sensors_since: int
    day: int
    moved: int
    stays: list[SavedStay]
    correctors: list[SavedCorrector]
    trial: SavedTrial
    inherited_share: float | None = None


class SavedState(_Saved):
    """Each entry is an owner, a subject, a name and a value. Arrays have a row for each node."""

    nodes: list[str]
    arrays: list[tuple[str, str, str, SavedArray]]
    times: list[tuple[str, str, str, SavedArray]]
    marks: list[tuple[str, str, str, int]]


class SavedSnapshot(_Saved):
    """Its parts are checked one by one, so that a damaged one costs no other."""

    format: int
    state: JsonValue
    repairs: list[JsonValue]
    pm_sensors: dict[str, str] = {}
