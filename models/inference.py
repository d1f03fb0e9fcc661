"""Runs each window through the first calibration of its node's chain that can answer it."""

from dataclasses import dataclass, field

import numpy as np

from firmware_bridge.block import Floats, Ints, Mask
from firmware_bridge.fields import senses
from firmware_bridge.flags import Flag
from firmware_bridge.times import SECOND
from models.calibration.folder import Calibration, CalibrationError
from models.calibration.manifest import PREDICTION, Input
from models.calibration.registry import Registry
from models.features import FINE_BIN, FINE_REACH, Features
from models.history import History
from models.qc.checks import Checked

# Flags that cast doubt on a value when they name one of its inputs, and so widen its interval.
DOUBTS = ("warm_up", "saturated", "fault_stuck", "fault_cell", "fault_channel")
LARGEST_ANSWER = 1e7  # µg/m³: beyond it a graph has failed as surely as with NaN


@dataclass
class Answers:
    """Both boxes' outputs for one target. Arrays are [node, window], NaN where no calibration answered."""

    white: Floats
    white_std: Floats
    black: Floats
    black_std: Floats
    key: Floats
    key_mean: Floats  # over the calibration's averaging time
    doubted: Mask
    served: Ints  # indexes `calibrations`; -1 for none
    calibrations: list[Calibration] = field(default_factory=list)
    flags: dict[Flag, Mask] = field(default_factory=dict)

    def flag(self, name: str, rows: Ints, raised: Mask) -> None:
        if raised.any():
            self.flags.setdefault(Flag(name), np.zeros(self.served.shape, bool))[rows] |= raised


def candidates(registry: Registry, nodes: list[str], target: str) -> list[tuple[Calibration, Ints]]:
    """Each calibration with the rows of the nodes that it may serve, in an order that suits every node's chain."""
    rows: dict[Calibration, list[int]] = {}
    depth: dict[Calibration, int] = {}
    for row, node in enumerate(nodes):
        for place, calibration in enumerate(registry.chains[node, target]):
            rows.setdefault(calibration, []).append(row)
            depth[calibration] = max(depth.get(calibration, 0), place)
    return [(calibration, np.array(rows[calibration])) for calibration in sorted(rows, key=depth.__getitem__)]


def infer(
    target: str, chain: list[tuple[Calibration, Ints]], checked: Checked, features: Features, wanted: Mask
) -> Answers:
    white, white_std, black, black_std, key, key_mean = np.full((6, *wanted.shape), np.nan)
    answers = Answers(
        white, white_std, black, black_std, key, key_mean, np.zeros_like(wanted), np.full(wanted.shape, -1)
    )
    passed_over = np.zeros_like(wanted)
    for calibration, rows in chain:
        waiting = wanted[rows] & (answers.served[rows] < 0)
        if waiting.any():
            _answer(answers, calibration, rows, waiting, checked, features)
            if calibration.manifest.basis in ("colocation", "repaired"):
                passed_over[rows] |= waiting & (answers.served[rows] < 0)
    if passed_over.any():  # unless the sensor itself gave nothing, which has its own flag
        heard = np.any([~np.isnan(values) for name, values in checked.doubted.items() if senses(target, name)], axis=0)
        answers.flag(f"calibration_fallback:{target}", np.arange(len(wanted)), passed_over & heard)
    return answers


def _answer(
    answers: Answers, calibration: Calibration, rows: Ints, waiting: Mask, checked: Checked, features: Features
) -> None:
    manifest = calibration.manifest

    def values(spec: Input) -> Floats:
        essential = not spec.optional or senses(manifest.target, spec.field)
        if essential and not spec.span_s and spec.field in checked.doubted:
            return checked.doubted[spec.field][rows]
        return features.values(spec)[rows]

    inputs = {spec.name: values(spec) for spec in manifest.inputs}
    ready = waiting.copy()
    for spec in manifest.inputs:
        if not spec.optional:
            ready &= ~np.isnan(inputs[spec.name]).reshape(*ready.shape, -1).any(axis=2)
    if not ready.any():
        return
    outputs = np.full((4, *ready.shape), np.nan)
    try:
        outputs[:, ready] = calibration.predict({name: column[ready] for name, column in inputs.items()})
    except CalibrationError:
        return
    sane = np.abs(outputs) < LARGEST_ANSWER
    answered = sane[0] & sane[1] & (outputs[1] >= 0)
    black_failed = answered & ~(sane[2] & sane[3] & (outputs[3] >= 0))
    outputs[2:, black_failed] = np.nan
    answers.flag(f"calibration_fallback:{manifest.target}", rows, black_failed)

    if manifest.key.field == PREDICTION:
        key = key_mean = outputs[0]
    else:
        key = checked.doubted.get(manifest.key.field, features.now(manifest.key.field))[rows]
        key_mean = _trailing(features.fine[manifest.key.field], manifest.averaging_s)[rows]
        key_mean = np.where(np.isnan(key_mean), key, key_mean)
    into = answers.white, answers.white_std, answers.black, answers.black_std, answers.key, answers.key_mean
    for array, result in zip(into, (*outputs, key, key_mean), strict=True):
        array[rows] = np.where(answered, result, array[rows])
    answers.served[rows] = np.where(answered, len(answers.calibrations), answers.served[rows])
    answers.calibrations.append(calibration)

    current = [spec for spec in manifest.inputs if not spec.span_s]
    for spec in current:
        if spec.optional:
            answers.flag(f"missing:{spec.field}", rows, answered & np.isnan(inputs[spec.name]))
    doubts = [f"{cause}:{spec.field}" for spec in current for cause in DOUBTS]
    for name in [*doubts, "fog"] if manifest.target.startswith("pm") else doubts:
        if name in checked.block.flags:
            answers.doubted[rows] |= answered & checked.block.flags[Flag(name)][rows]


def _trailing(history: History, seconds: int) -> Floats:
    return history.trailing(max(min(seconds * SECOND, FINE_REACH) // FINE_BIN, 1))
