"""`aqgate evaluate`: the files go through the pipeline, and what comes out is scored."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from firmware_bridge.block import Block
from gateway.offline.colocation_length import ByLength, error_by_length
from gateway.offline.files import NodeFiles, ReferenceFiles
from gateway.offline.replay import replay
from gateway.offline.setup import FileSetup
from models.evaluation.agreement import SideBySide, between_units, side_by_side
from models.evaluation.comparing import Comparison, compare
from models.evaluation.pairing import Pairing, PairingRules
from models.evaluation.pairs import Pairs
from models.evaluation.scoring import Evaluation, evaluate
from models.evaluation.standards import Agreement


@dataclass(frozen=True)
class EvaluationRequest:
    node_files: NodeFiles
    reference_files: ReferenceFiles  # it may have no paths
    setups: Mapping[str, FileSetup]  # by the name of their calibrations; the first is judged, and the rest compared
    rules: PairingRules
    on: str | None
    reference_uncertainty: float
    by_length: bool


@dataclass(frozen=True)
class AgainstReference:
    evaluation: Evaluation
    comparison: Comparison
    by_length: ByLength | None


@dataclass(frozen=True)
class WithoutReference:
    target: str
    side_by_side: SideBySide
    agreement: dict[str, Agreement]  # by output
    left_out: list[str]  # the nodes without values


def evaluate_files(request: EvaluationRequest) -> AgainstReference | WithoutReference:
    target = request.rules.target
    judged_name, *other_names = request.setups
    judged = request.setups[judged_name]
    pairing = Pairing(request.rules)
    if not request.reference_files.paths:
        everyone = _pairs(request, judged, pairing, None)
        found = side_by_side(everyone, target)
        left_out = [pairs.node for pairs in everyone if pairs.node not in found.likeness]
        return WithoutReference(target, found, between_units(found.nodes, target), left_out)

    reference = request.reference_files.block()
    by_name = {judged_name: _pairs(request, judged, pairing, reference)}
    evaluation = evaluate(by_name[judged_name], target, request.on, request.reference_uncertainty, pairing.cautions)
    for name in other_names:
        by_name[name] = _pairs(request, request.setups[name], Pairing(request.rules), reference)
    comparison = compare(by_name, target, request.on, request.reference_uncertainty)
    uncompared = [node.name for node in evaluation.nodes if node.name not in comparison]
    if other_names and uncompared:
        caution = f"The calibrations are not compared ({', '.join(uncompared)}): they share too little held-out time."
        evaluation = replace(evaluation, cautions=[*evaluation.cautions, caution])
    by_length = None
    if request.by_length:
        by_length = error_by_length(request.node_files, reference, judged, request.rules, by_name[judged_name])
    return AgainstReference(evaluation, comparison, by_length)


def _pairs(request: EvaluationRequest, setup: FileSetup, pairing: Pairing, reference: Block | None) -> list[Pairs]:
    """Every node goes through the core, and from the file's start: history and neighbours shape the values."""
    outcomes = replay(setup, request.node_files.blocks(setup.window), colocated=True)
    return pairing.pair(outcomes, reference)
