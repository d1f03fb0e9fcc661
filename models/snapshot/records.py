"""A snapshot in memory."""

from dataclasses import dataclass, field

from firmware_bridge.sensors import PmSensor
from models.calibration.registry import NodeTarget
from models.repair.node_repair import NodeRepair
from models.repair.reference import ReferenceHours
from models.state import State


@dataclass
class Snapshot:
    state: State = field(default_factory=State)
    repairs: dict[NodeTarget, NodeRepair] = field(default_factory=dict)
    reference: ReferenceHours = field(default_factory=ReferenceHours)  # not saved with the rest: the store has it
    pm_sensors: dict[str, PmSensor] = field(default_factory=dict)  # by node, as the nodes have named them
