"""What a caller may choose about a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from firmware_bridge.progress import Progress, unshown
from firmware_bridge.times import Period

if TYPE_CHECKING:  # `aqgate train --help` reads this file, and must not wait for numpy
    from firmware_bridge.block import Floats, Ints
    from firmware_bridge.recording import Windows
    from models.calibration.folder import Calibration
    from models.calibration.manifest import Calendar, Parent
    from models.training.estimators.own_model import OwnModel

WHITE_KINDS = ("robust", "mlr", "blr", "blr-log", "pcr", "epa", "alphasense")
BLACK_KINDS = ("ensemble", "ann", "bnn", "gpr", "pcr-gpr", "lstm")


@dataclass(frozen=True)
class Inheritance:
    """What a calibration takes over from the nodes that served as its reference."""

    parents: Sequence["Parent"]
    base: float  # their standard deviation is base + share × value
    share: float
    upward: float
    is_validated: bool
    golden: "tuple[Calibration, Windows] | None" = None  # its calibration and windows, if there is just one


@dataclass(frozen=True)
class TrainOptions:
    white: str = WHITE_KINDS[0]
    black: str = BLACK_KINDS[0]
    own_model: "OwnModel | None" = None  # takes the black box's place
    inputs: Sequence[str] = ()  # fields; empty chooses them from the target
    calendar: "Calendar | None" = None  # adds the working-day input
    cells: Mapping[str, str] = field(default_factory=dict)  # by node: its NO₂ cell's type, where that is known
    excluded: Mapping[str, Sequence[Period]] = field(default_factory=dict)  # by node
    held_out: Sequence[Period] = ()  # those of them that the user chose, which are a fair test afterwards
    weights: "Callable[[str, Ints], Floats] | None" = None  # given a node and its examples' starts; 0 drops one
    basis: Literal["colocation", "transfer", "repaired"] = "colocation"
    inheritance: Inheritance | None = None
    sources: Mapping[str, str] = field(default_factory=dict)  # as in the manifest
    check_lag: bool = True
    say: Callable[[str], None] = lambda line: None  # told of warnings, and why a node is left out
    progress: Progress = unshown
