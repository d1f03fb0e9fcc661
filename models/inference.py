"""Runs each window through the first of its node's fallbacks that can answer it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import other_channel, senses
from firmware_bridge.flags import Cause, Effect, Flag
from firmware_bridge.times import ALWAYS, DAY, SECOND
from models.calibration.folder import BoxOutputs, Calibration, CalibrationError
from models.calibration.manifest import PREDICTION, Input
from models.features import Features
from models.qc.checks import Checked

LARGEST_ANSWER = 1e7  # µg/m³: beyond it a graph has failed as surely as with NaN
GAIN_DRIFT_TIME = 30 * DAY
ALL_NODES = slice(None)


class Candidate(NamedTuple):
    calibration: Calibration
    rows: Ints  # of the nodes that it may serve


@dataclass
class Answers:
    """Both boxes' outputs for one target. Arrays are [node, window], NaN where no calibration answered."""

    boxes: BoxOutputs
    key: Floats  # the key input
    key_mean: Floats  # over the calibration's averaging time
    other_channel: Floats  # what the white box makes of a disagreeing channel that was not used
    upward: Floats  # how many times as far the interval reaches above the value as below it
    saturated: Mask  # the key input is at the top of the sensor's range
    doubted: Mask  # a flag on an input widens the interval
    served: Ints  # indexes `calibrations`; -1 for none
    calibrations: list[Calibration] = field(default_factory=list)
    flags: dict[Flag, Mask] = field(default_factory=dict)

    @classmethod
    def blank(cls, shape: tuple[int, ...]) -> "Answers":
        key, key_mean, other = np.full((3, *shape), np.nan)
        boxes = BoxOutputs(*np.full((4, *shape), np.nan))
        saturated, doubted = np.zeros((2, *shape), bool)
        return cls(boxes, key, key_mean, other, np.ones(shape), saturated, doubted, np.full(shape, -1))

    @property
    def answered(self) -> Mask:
        return self.served >= 0

    def raise_flag(self, cause: Cause, subject: str, raised: Mask, rows: Ints | slice = ALL_NODES) -> None:
        if raised.any():
            self.flags.setdefault(Flag.of(cause, subject), np.zeros(self.served.shape, bool))[rows] |= raised


def candidates(fallbacks_by_row: Sequence[Sequence[Calibration]]) -> list[Candidate]:
    """Each calibration once, in an order that suits every node's fallbacks."""
    rows: dict[Calibration, list[int]] = {}
    depth: dict[Calibration, int] = {}
    for row, fallbacks in enumerate(fallbacks_by_row):
        for place, calibration in enumerate(fallbacks):
            rows.setdefault(calibration, []).append(row)
            depth[calibration] = max(depth.get(calibration, 0), place)
    return [Candidate(calibration, np.array(rows[calibration])) for calibration in sorted(rows, key=depth.__getitem__)]


def infer(target: str, line_up: Sequence[Candidate], checked: Checked, features: Features, wanted: Mask) -> Answers:
    answers = Answers.blank(wanted.shape)
    passed_over = np.zeros_like(wanted)
    for candidate in line_up:
        rows = candidate.rows
        waiting = wanted[rows] & (answers.served[rows] < 0)
        if waiting.any():
            _answer(answers, candidate, waiting, checked, features)
            if candidate.calibration.manifest.is_fitted:
                passed_over[rows] |= waiting & (answers.served[rows] < 0)
    if passed_over.any():  # unless the sensor itself gave nothing, which has its own flag
        heard = np.any([~np.isnan(values) for name, values in checked.possible.items() if senses(target, name)], axis=0)
        answers.raise_flag(Cause.FALLBACK, target, passed_over & heard)
    return answers


def _answer(answers: Answers, candidate: Candidate, waiting: Mask, checked: Checked, features: Features) -> None:
    calibration, rows = candidate
    manifest = calibration.manifest
    inputs = {spec.name: _input(spec, manifest.target, checked, features)[rows] for spec in manifest.inputs}
    ready = waiting.copy()
    for spec in manifest.inputs:
        if not spec.optional:
            ready &= ~np.isnan(inputs[spec.name]).reshape(*ready.shape, -1).any(axis=2)
    if not ready.any():
        return

    boxes = _aged(calibration, _predict(calibration, inputs, ready), features.block.time)
    answered = ~np.isnan(boxes.white)
    answers.raise_flag(Cause.FALLBACK, manifest.target, answered & np.isnan(boxes.black), rows)
    key, key_mean = _key_input(candidate, boxes, checked, features)
    into = *answers.boxes, answers.key, answers.key_mean, answers.upward
    for array, result in zip(into, (*boxes, key, key_mean, np.array(manifest.upward)), strict=True):
        array[rows] = np.where(answered, result, array[rows])
    answers.served[rows] = np.where(answered, len(answers.calibrations), answers.served[rows])
    answers.calibrations.append(calibration)

    for spec in manifest.inputs:
        if spec.optional and not spec.span_s:
            answers.raise_flag(Cause.MISSING, spec.field, answered & np.isnan(inputs[spec.name]), rows)
    saturated = checked.block.flags.get(Flag.of(Cause.SATURATED, manifest.key.field))
    if saturated is not None:
        answers.saturated[rows] |= answered & saturated[rows]
    answers.doubted[rows] |= answered & _doubted(calibration, checked)[rows]
    _try_other_channel(answers, candidate, inputs, answered, checked)


def _input(spec: Input, target: str, checked: Checked, features: Features) -> Floats:
    """The sensor itself, and any input that the graphs cannot do without, is used even where it is doubted."""
    is_essential = not spec.optional or senses(target, spec.field)
    if is_essential and not spec.span_s and spec.field in checked.possible:
        return checked.possible[spec.field]
    return features.values(spec)


def _predict(calibration: Calibration, inputs: dict[str, Floats], ready: Mask) -> BoxOutputs:
    """NaN where a box gives no sane answer. Without the white box, the black one does not serve either."""
    outputs = np.full((4, *ready.shape), np.nan)
    try:
        outputs[:, ready] = calibration.predict({name: values[ready] for name, values in inputs.items()})
    except CalibrationError:
        return BoxOutputs(*outputs)
    means, stds = outputs[::2], outputs[1::2]
    white_is_sane, black_is_sane = (np.abs(means) < LARGEST_ANSWER) & (stds >= 0) & (stds < LARGEST_ANSWER)
    outputs[:, ~white_is_sane] = np.nan
    outputs[2:, ~black_is_sane] = np.nan
    return BoxOutputs(*outputs)


def aged_share(calibration: Calibration, time: Ints) -> Floats:
    """The gain wanders with the season and the sensor's age: its variance is gain_drift² × (1 − exp(−age / τ))."""
    trained = calibration.trained_period or ALWAYS
    age = np.maximum(np.maximum(time - trained.end, trained.start - time), 0)
    share: Floats = calibration.manifest.gain_drift * np.sqrt(-np.expm1(-age / GAIN_DRIFT_TIME))
    return share


def _aged(calibration: Calibration, boxes: BoxOutputs, time: Ints) -> BoxOutputs:
    if not calibration.manifest.gain_drift:
        return boxes
    share = aged_share(calibration, time)
    white_std = np.hypot(boxes.white_std, share * boxes.white)
    return boxes._replace(white_std=white_std, black_std=np.hypot(boxes.black_std, share * boxes.black))


def _key_input(candidate: Candidate, boxes: BoxOutputs, checked: Checked, features: Features) -> tuple[Floats, Floats]:
    """Its value in each window, and its mean over the calibration's averaging time."""
    manifest, rows = candidate.calibration.manifest, candidate.rows
    name = manifest.key.field
    if name == PREDICTION:
        return boxes.white, boxes.white
    now = (checked.possible[name] if name in checked.possible else features.now(name))[rows]
    mean = features.trailing(name, manifest.averaging_s * SECOND)[rows]
    return now, np.where(np.isnan(mean), now, mean)


def _doubted(calibration: Calibration, checked: Checked) -> Mask:
    subjects = {spec.field for spec in calibration.manifest.inputs if not spec.span_s}
    subjects |= {other_channel(name) for name in subjects}
    if calibration.manifest.target.startswith("pm"):
        subjects.add("")  # fog
    doubted = np.zeros(checked.block.shape, bool)
    for flag, raised in checked.block.flags.items():
        if flag.subject in subjects and flag.has(Effect.WIDENS):
            doubted |= raised
    return doubted


def _try_other_channel(
    answers: Answers, candidate: Candidate, inputs: dict[str, Floats], answered: Mask, checked: Checked
) -> None:
    calibration, rows = candidate
    key = calibration.manifest.key.field
    if key not in checked.dismissed:
        return
    dismissed = checked.dismissed[key][rows]
    disagree = answered & ~np.isnan(dismissed)
    if disagree.any():
        swapped = {
            spec.name: dismissed for spec in calibration.manifest.inputs if spec.field == key and not spec.span_s
        }
        white = _predict(calibration, inputs | swapped, disagree).white
        answers.other_channel[rows] = np.where(disagree, white, answers.other_channel[rows])
