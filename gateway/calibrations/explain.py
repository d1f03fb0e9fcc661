"""Calibrations in words."""

from collections.abc import Iterator, Mapping

from pydantic import JsonValue

from firmware_bridge.fields import TARGETS
from gateway.calibrations.install import Calibrations
from gateway.calibrations.saved_learning import last_saved
from gateway.reports.text_table import TextTable
from models.calibration.folder import Calibration
from models.calibration.manifest import Manifest
from models.calibration.registry import Registry
from models.repair.node_repair import NodeRepair
from models.repair.repairer import standing_of

NEWEST_ENTRIES = 20  # of the history of all nodes

_ORIGINS = {
    "stock": "a stock curve for this kind of sensor, not fitted to this node",
    "datasheet": "the cell's data sheet, not fitted to this node",
    "transfer": "fitted to the corrected values of nodes that stood beside this one",
    "colocation": "fitted to a reference instrument that stood beside this node",
    "repaired": "fitted by the gateway to the station beside this node",
}


def listing(calibrations: Calibrations, only: str | None) -> Iterator[str]:
    if only:
        calibrations.check_known(only)
    repairs = last_saved(calibrations.settings.state_dir).snapshot.repairs
    rows = []
    problems: dict[str, None] = {}
    for node in [only] if only else calibrations.nodes:
        registry = calibrations.registry(node)
        problems |= dict.fromkeys(registry.problems.values())
        for target in TARGETS:
            if serving := calibrations.serving(registry, node, target):
                manifest = serving.manifest
                repair = _repair_in_brief(registry, node, target, repairs.get((node, target)))
                error = f"{manifest.scores['mae']:.2f}" if "mae" in manifest.scores else ""
                rows.append([node, target, serving.id, manifest.basis, manifest.trained_until or "", repair, error])
    header = ["node", "target", "id", "basis", "trained until", "repair", "MAE"]
    yield TextTable("Serving", header, rows, 6).as_text() if rows else "There are no nodes and no calibrations."
    yield from (f"cannot serve: {problem}" for problem in problems)
    entries = calibrations.history(only) if only else calibrations.archive.journal.entries()[-NEWEST_ENTRIES:]
    if entries:
        yield "History"
        yield from (f"  {entry}" for entry in entries)


def explanation(calibrations: Calibrations, source: str) -> Iterator[str]:
    node = source.lower()
    if node not in calibrations.nodes:
        for owned in calibrations.opened(source):
            yield from _described(calibrations, owned.calibration)
        return
    registry = calibrations.registry(node)
    repairs = last_saved(calibrations.settings.state_dir).snapshot.repairs
    for target in TARGETS:
        if serving := calibrations.serving(registry, node, target):
            yield from _described(calibrations, serving)
            yield _fact("repair", _repair_in_full(registry, node, target, repairs.get((node, target))))


def _described(calibrations: Calibrations, calibration: Calibration) -> Iterator[str]:
    manifest = calibration.manifest
    yield f"{calibration.id}: {manifest.target}, {manifest.basis}"
    yield _fact("origin", _ORIGINS[manifest.basis])
    if manifest.trained_from:
        yield _fact("trained", f"on {manifest.node}, {manifest.trained_from} to {manifest.trained_until}")
    for parent in manifest.parents:
        yield _fact("lineage", f"{parent.node}, then served by {parent.calibration} ({parent.basis})")
    for name, digest in manifest.sources.items():
        yield _fact("source", f"{name}, SHA-256 {digest[:16]}…")
    if manifest.made_by:
        yield _fact("made by", f"aqgate {manifest.made_by}")
    if "mae" in manifest.scores:
        yield _fact("held out", _scores(manifest.scores))
    yield _fact("inputs", _inputs(manifest))
    yield _fact("white box", f"{manifest.white.kind}: the simple model, which serves in unfamiliar air")
    yield from _details(manifest.white.details, indent=16)
    yield _fact("black box", _black_box(manifest) if calibration.has_black_box else "none")
    if manifest.note:
        yield _fact("note", manifest.note)
    for entry in calibrations.archive.journal.entries():
        if calibration.id in (entry.calibration, entry.former):
            yield _fact("history", str(entry))


def _fact(name: str, text: str) -> str:
    return f"  {name:<11} {text}"


def _scores(scores: Mapping[str, float]) -> str:
    words = [f"its mean error (MAE) was {scores['mae']:.2f} µg/m³"]
    if "bias" in scores:
        words.append(f"its bias {scores['bias']:+.2f}")
    if "coverage" in scores:
        words.append(f"its 90 % interval held {scores['coverage']:.0%}")
    if "examples" in scores:
        words.append(f"over {scores['examples']:.0f} means")
    return ", ".join(words)


def _inputs(manifest: Manifest) -> str:
    needed = dict.fromkeys(spec.field for spec in manifest.inputs if not spec.optional)
    optional = dict.fromkeys(spec.field for spec in manifest.inputs if spec.field not in needed)
    words = [f"needs {', '.join(needed) or 'nothing'}"]
    if optional:
        words.append(f"also uses {', '.join(optional)}")
    if hours := max(spec.look_back_s for spec in manifest.inputs) / 3600:
        words.append(f"looks back up to {hours:g} h")
    return "; ".join(words)


def _black_box(manifest: Manifest) -> str:
    low, high = manifest.key.seen
    return (
        f"{manifest.black.kind}: it serves while {manifest.key.field} is from {low:.4g} to {high:.4g} and it stays "
        f"within {manifest.residual_limit:.3g} µg/m³ of the white box"
    )


def _details(details: Mapping[str, JsonValue], indent: int) -> Iterator[str]:
    for name, value in details.items():
        if isinstance(value, dict):
            yield f"{'':{indent}}{name}:"
            yield from _details(value, indent + 2)
        else:
            items = value if isinstance(value, list) else [value]
            words = (f"{item:.5g}" if isinstance(item, float) else str(item) for item in items)
            yield f"{'':{indent}}{name}: {', '.join(words)}"


def _repair_in_brief(registry: Registry, node: str, target: str, repair: NodeRepair | None) -> str:
    if not repair:
        return ""
    standing = standing_of(repair, registry.profile(node), registry.fallbacks[node, target])
    return ", ".join(filter(None, [f"{standing.state} ({standing.values_learnt} values)", _trial(repair)]))


def _repair_in_full(registry: Registry, node: str, target: str, repair: NodeRepair | None) -> str:
    if not repair:
        return "not at work"
    standing = standing_of(repair, registry.profile(node), registry.fallbacks[node, target])
    return f"{standing.message} {_trial(repair)}".strip()


def _trial(repair: NodeRepair) -> str:
    challenger = repair.trial.challenger
    if not challenger:
        return ""
    return f"{challenger.calibration.id} {'in reserve' if challenger.is_former_champion else 'on trial'}"
