"""The core's outcomes as `replay` writes them."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import TextIO

import numpy as np

from firmware_bridge.block import Floats, Ints
from firmware_bridge.errors import InputError
from firmware_bridge.tables.write import Categorical
from gateway.offline.corrected_csv import TableOptions, write_table
from gateway.offline.rows import FLAGS, ReadingRows, joined_texts
from gateway.outputs import output_file
from gateway.readings import event_payload
from models.drift.states import STATES
from models.estimates import Correction, Estimates, published_basis
from models.outcome import Outcome

Cells = tuple[Ints, Ints]  # nodes and windows


def write_results(
    outcomes: Iterable[Outcome], options: TableOptions, events_path: str | None, inputs: Sequence[Path]
) -> None:
    outcomes = iter(outcomes)
    first = next(outcomes)
    if not first.targets:
        raise InputError(f"none of these fields can be corrected: {', '.join(first.block.fields)}; see --column")
    fields = list(first.block.fields)
    targets = list(first.targets)
    with ExitStack() as files:
        outcomes = chain([first], outcomes)
        if events_path:
            outcomes = _writing_events(outcomes, files.enter_context(output_file(events_path, inputs)))
        write_table((_rows(outcome, fields, targets) for outcome in outcomes), fields, targets, options, inputs)


def _writing_events(outcomes: Iterable[Outcome], out: TextIO) -> Iterator[Outcome]:
    for outcome in outcomes:
        out.writelines(json.dumps(event_payload(event), ensure_ascii=False) + "\n" for event in outcome.events)
        yield outcome


def _rows(outcome: Outcome, fields: list[str], targets: list[str]) -> ReadingRows:
    block = outcome.block
    windows, nodes = np.nonzero(block.samples.T)
    cells = nodes, windows
    absent = np.full(len(nodes), np.nan)
    numbers = {name: block.fields[name][cells] if name in block.fields else absent for name in fields}
    texts = {FLAGS: joined_texts({flag: raised[cells] for flag, raised in outcome.flags.items()}, len(nodes))}
    for target in targets:
        estimates = outcome.estimates.get(target) or Estimates.blank(block.shape)
        numbers |= {name: values[cells] for name, values in _numbers(target, estimates).items()}
        texts |= _texts(target, estimates, cells)
    node = Categorical(nodes, block.nodes)
    return ReadingRows(block.time[windows], node, block.duration[nodes], block.samples[cells], numbers, texts)


def _numbers(target: str, estimates: Estimates) -> dict[str, Floats]:
    return {
        target: estimates.value,
        f"{target}_low": estimates.low,
        f"{target}_high": estimates.high,
        f"{target}_white": estimates.white,
        f"{target}_black": estimates.black,
        f"{target}_repair": estimates.repair,
    }


def _texts(target: str, estimates: Estimates, cells: Cells) -> dict[str, Categorical]:
    served = estimates.served[cells]

    def where_served(codes: Ints, names: list[str]) -> Categorical:
        return Categorical(np.where(served >= 0, codes, len(names)), [*names, ""])

    calibrations = estimates.calibrations
    bases = [published_basis(calibration, correction) for calibration in calibrations for correction in Correction]
    return {
        f"{target}_by": where_served(estimates.by_white[cells].astype(np.intp), ["black", "white"]),
        f"{target}_drift": where_served(estimates.drift[cells], [drift.state for drift in STATES]),
        f"{target}_calibration": where_served(served, [calibration.id for calibration in calibrations]),
        f"{target}_basis": where_served(served * len(Correction) + estimates.correction[cells], bases),
    }
