"""How the error falls as a co-location grows longer.

The last third of the time beside the reference is the test. For each length, the nodes are calibrated on the days just
before it, so that every calibration is as fresh as any other, and all are scored on the same means.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from firmware_bridge.block import Block, join
from firmware_bridge.errors import InputError
from firmware_bridge.times import DAY, MINUTE, Period
from gateway.offline.files import NodeFiles
from gateway.offline.replay import replay
from gateway.offline.setup import FileSetup
from gateway.terminal import show_progress
from models.calibration.folder import Calibration
from models.calibration.registry import DEFAULT
from models.evaluation import metrics
from models.evaluation.pairing import Pairing, PairingRules
from models.evaluation.pairs import Pairs, shared_times
from models.training.options import TrainOptions

LENGTHS = (2, 4, 7, 14, 30, 60, 120)  # in days
TESTED_SHARE = 1 / 3
LONGEST_TEST = 60 * DAY
HISTORY = 7 * DAY  # before the test, for the inputs that look back and for the checks
WINDOW = 10 * MINUTE  # coarser than a gateway's, so that months fit in memory


@dataclass(frozen=True)
class ByLength:
    tested: Period
    mae: dict[str, dict[int, float]]  # by node and days; 0 days is the stock calibration

    @property
    def days(self) -> list[int]:
        return sorted({days for by_days in self.mae.values() for days in by_days})


def error_by_length(
    files: NodeFiles, reference: Block, setup: FileSetup, rules: PairingRules, everyone: list[Pairs]
) -> ByLength:
    """`everyone` says when the nodes stood beside the reference."""
    from models.training.fit import fit

    together = np.unique(np.concatenate([pairs.time for pairs in everyone]))
    end = int(together[-1]) + everyone[0].period
    tested = Period(max(int(together[round((1 - TESTED_SHARE) * (len(together) - 1))]), end - LONGEST_TEST), end)
    lengths = [days for days in LENGTHS if tested.start - days * DAY >= together[0]]
    if not lengths:
        raise InputError(f"--by-length needs over {LENGTHS[0] / (1 - TESTED_SHARE):.0f} days beside the reference")
    start = tested.start - lengths[-1] * DAY - HISTORY
    names = [pairs.node for pairs in everyone]
    parts = [block.windows((block.time >= start) & (block.time < end)) for block in files.blocks(WINDOW)]
    nodes = join(parts).for_nodes(names)
    cells = {node: cell for node in names if (cell := setup.registry().profile(node).no2_cell)}
    options = TrainOptions(cells=cells, check_lag=False)
    test_rules = replace(rules, span=tested)

    by_days: dict[int, list[Pairs]] = {}
    for number, days in enumerate([0, *lengths]):
        show_progress("calibrating anew", number / (len(lengths) + 1))
        with TemporaryDirectory() as folder, suppress(InputError):  # a length may have too few usable means
            colocation = Period(tested.start - days * DAY, tested.start)
            trained = {}
            if days:
                before = nodes.between(colocation.start - HISTORY, colocation.end)
                trained = fit(before, reference.between(*colocation), rules.target, options)
            by_days[days] = _tested(trained, Path(folder), nodes, reference, setup, test_rules)
    show_progress("", 1)
    return ByLength(tested, _errors(by_days, names))


def _tested(
    trained: dict[str, Calibration], folder: Path, nodes: Block, reference: Block, setup: FileSetup, rules: PairingRules
) -> list[Pairs]:
    """Of the nodes that were trained or, if none was, of all with their stock calibrations."""
    for node, calibration in trained.items():
        calibration.save(folder / node / rules.target)
    (folder / DEFAULT).mkdir(exist_ok=True)
    outcomes = replay(replace(setup, models=folder), [nodes.between(rules.span.start - HISTORY, rules.span.end)])
    everyone = Pairing(rules).pair(outcomes, reference)
    return [pairs.having("switched") for pairs in everyone if pairs.node in trained or not trained]


def _errors(by_days: dict[int, list[Pairs]], nodes: list[str]) -> dict[str, dict[int, float]]:
    errors = {}
    for node in nodes:
        own = {
            days: pairs
            for days, all_pairs in by_days.items()
            for pairs in all_pairs
            if pairs.node == node and len(pairs)
        }
        if own:
            times = shared_times(list(own.values()))
            shared = {days: pairs.at(times) for days, pairs in own.items()}
            errors[node] = {days: metrics.mae(pairs["reference"], pairs["switched"]) for days, pairs in shared.items()}
    if not any(days for by_length in errors.values() for days in by_length):
        raise InputError("--by-length: no node could be calibrated on these files; `aqgate train` says why")
    return errors
