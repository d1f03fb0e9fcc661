"""An evaluation as JSON. docs/evaluate.md lists the keys, and programs rely on them."""

import json
import math
from dataclasses import asdict, is_dataclass

from firmware_bridge.times import SECOND, format_time
from gateway.offline.evaluating import AgainstReference, WithoutReference
from gateway.reports.evaluation.uses import NodeUses, worst_first
from models.evaluation.pairs import Fault
from models.evaluation.standards import EPA


def as_json(result: AgainstReference | WithoutReference) -> str:
    content = _without_reference(result) if isinstance(result, WithoutReference) else _against_reference(result)
    return json.dumps(_plain(content), indent=2)


def _against_reference(result: AgainstReference) -> object:
    evaluation = result.evaluation
    uses_of = {each.node.name: each for each in worst_first(evaluation)}
    by_length = result.by_length
    return {
        "target": evaluation.target,
        "scored_on": evaluation.scored_on,
        "averaging_s": evaluation.period // SECOND,
        "local_time": str(evaluation.nodes[0].pairs.zone),
        "reference_uncertainty": evaluation.reference_uncertainty,
        "cautions": evaluation.cautions,
        "epa_targets": EPA[evaluation.target],
        "nodes": {node.name: _node(uses_of[node.name]) for node in evaluation.nodes},
        "agreement": evaluation.agreement,
        "odd_ones": evaluation.odd_ones,
        "comparison": result.comparison,
        "by_length": by_length and {"tested_from": format_time(by_length.tested.start), "mae": by_length.mae},
    }


def _node(uses: NodeUses) -> object:
    node = uses.node
    pairs = node.pairs
    described = {"basis", "trained_from", "trained_until"}
    return {
        "scored_on": node.scored_on,
        "from": format_time(pairs.extent.start),
        "until": format_time(pairs.extent.end),
        "answered": node.answered,
        "raw_field": pairs.raw_field,
        "calibrations": [{"id": each.id, **each.manifest.model_dump(include=described)} for each in pairs.calibrations],
        "uses": uses.uses,
        "faults": list(map(_fault, node.faults)),
        "outputs": node.scores,
    }


def _fault(fault: Fault) -> object:
    start, end = map(format_time, fault.period)
    return {"flag": fault.flag, "from": start, "until": end, "means": fault.means}


def _without_reference(result: WithoutReference) -> object:
    found = result.side_by_side
    faults = {pairs.node: list(map(_fault, pairs.faults)) for pairs in found.nodes}
    return {
        "target": result.target,
        "averaging_s": found.nodes[0].period // SECOND,
        "local_time": str(found.nodes[0].zone),
        "output": found.output,
        "nodes": {node: asdict(likeness) | {"faults": faults[node]} for node, likeness in found.likeness.items()},
        "agreement": result.agreement,
        "odd_ones": found.odd_ones,
    }


def _plain(value: object) -> object:
    """JSON has no NaN, and our other JSON counts time in seconds."""
    if is_dataclass(value) and not isinstance(value, type):
        fields = dict(vars(value))
        if "period" in fields:
            fields["averaging_s"] = fields.pop("period") // SECOND
        return _plain(fields)
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return round(value, 4) if math.isfinite(value) else None
    return value
