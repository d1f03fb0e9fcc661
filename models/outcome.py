"""What comes out of the core."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from firmware_bridge.block import Block, Mask, join
from firmware_bridge.fields import TARGETS
from firmware_bridge.flags import Flag
from models.calibration.registry import NodeTarget
from models.estimates import Estimates
from models.events import Event
from models.indices import Indices
from models.repair.refit.trial import Promotion, RefitRequest
from models.repair.standing import Standing


@dataclass(frozen=True)
class Outcome:
    block: Block  # the raw windows, with a row for every node that the core knows
    flags: dict[Flag, Mask]
    estimates: dict[str, Estimates] = field(default_factory=dict)  # by target
    targets: list[str] = field(default_factory=list)  # that the block's fields can give, with values yet or not
    indices: Indices | None = None
    events: list[Event] = field(default_factory=list)  # in order of time
    refit_requests: list[RefitRequest] = field(default_factory=list)
    promotions: list[Promotion] = field(default_factory=list)
    repair: dict[NodeTarget, Standing] = field(default_factory=dict)  # as of the last window

    @classmethod
    def joined(cls, parts: Sequence["Outcome"]) -> "Outcome":
        """Of blocks that follow one another."""
        if len(parts) == 1:
            return parts[0]
        flags = join([replace(part.block, fields={}, flags=part.flags) for part in parts]).flags
        estimates = {
            target: Estimates.joined(
                [part.estimates.get(target) or Estimates.blank(part.block.shape) for part in parts]
            )
            for target in TARGETS
            if any(target in part.estimates for part in parts)
        }
        indices = np.concatenate([part.indices or Indices.blank(part.block.shape) for part in parts], axis=2)
        return cls(
            block=join([part.block for part in parts]),
            flags=dict(sorted(flags.items())),
            estimates=estimates,
            targets=[target for target in TARGETS if any(target in part.targets for part in parts)],
            indices=Indices(*indices),
            events=[event for part in parts for event in part.events],
            refit_requests=[request for part in parts for request in part.refit_requests],
            promotions=[promotion for part in parts for promotion in part.promotions],
            repair=parts[-1].repair,
        )
