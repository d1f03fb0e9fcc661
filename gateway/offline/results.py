"""The core's outcomes as `replay` writes them."""

import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import numpy as np

from firmware_bridge.block import Floats, Mask
from firmware_bridge.errors import InputError
from firmware_bridge.fields import ESTIMATE_PARTS
from firmware_bridge.flags import Flag
from firmware_bridge.tables.write import Coded, write_block, write_header
from gateway.outputs import output_file
from gateway.readings import event_payload
from models.drift.states import STATES
from models.estimates import Estimates
from models.outcome import Outcome

SUFFIXES = ("", *(f"_{part}" for part in ESTIMATE_PARTS))


def write_results(
    outcomes: Iterable[Outcome], path: str, events_path: str | None, inputs: Sequence[Path], repaired: bool = False
) -> None:
    suffixes = SUFFIXES if repaired else SUFFIXES[:-1]
    outcomes = iter(outcomes)
    first = next(outcomes)
    if not first.targets:
        raise InputError(f"none of these fields can be corrected: {', '.join(first.block.fields)}; see --column")
    with ExitStack() as stack:
        out = stack.enter_context(output_file(path, inputs))
        events = stack.enter_context(output_file(events_path, inputs)) if events_path else None
        names = [target + suffix for target in first.targets for suffix in suffixes]
        write_header(out, ["node", "samples", *names, "flags"])
        for outcome in chain([first], outcomes):
            shape = outcome.block.shape
            cells = [
                cell
                for target in first.targets
                for cell in _columns(outcome.estimates.get(target), shape)[: len(suffixes)]
            ]
            columns = dict(zip(names, cells, strict=True))
            write_block(
                out,
                outcome.block,
                {"samples": outcome.block.samples, **columns, "flags": _joined(outcome.flags, shape)},
            )
            if events:
                events.writelines(
                    json.dumps(event_payload(event), ensure_ascii=False) + "\n" for event in outcome.events
                )


def _columns(estimates: Estimates | None, shape: tuple[int, int]) -> list[Floats | Coded]:
    if not estimates:
        return [np.full(shape, np.nan)] * len(SUFFIXES)
    answered = estimates.served >= 0
    by = Coded(np.where(answered, estimates.by_white, -1), ["black", "white", ""])
    drift = Coded(np.where(answered, estimates.drift, -1), [*(drift.state for drift in STATES), ""])
    calibration = Coded(estimates.served, [*(calibration.id for calibration in estimates.calibrations), ""])
    interval, boxes = (estimates.low, estimates.high), (estimates.white, estimates.black)
    return [estimates.value, *interval, by, *boxes, drift, calibration, estimates.repair]


def _joined(flags: dict[Flag, Mask], shape: tuple[int, int]) -> Coded:
    codes, combinations = np.zeros(shape, np.intp), [""]
    for name, raised in flags.items():
        former, index = np.unique(codes[raised], return_inverse=True)
        codes[raised] = len(combinations) + index
        combinations += [f"{combinations[code]};{name}".lstrip(";") for code in former]
    return Coded(codes, combinations)
