"""Calibrations in words."""

import json
from collections.abc import Iterator

from firmware_bridge.fields import TARGETS
from gateway.calibrations.archive import Record
from gateway.calibrations.install import Calibrations
from gateway.daemon.live_pipeline import TRACKS
from gateway.reports.page import TextTable
from gateway.store import queries
from gateway.store.schema import FILE_NAME, read_note
from models.calibration.folder import Calibration
from models.repair import saving
from models.repair.refit.trial import Track


def saved_tracks(calibrations: Calibrations) -> saving.Tracks:
    """As of the daemon's last checkpoint."""
    if not (calibrations.settings.state_dir / FILE_NAME).exists():
        return {}
    with queries.opened(calibrations.settings.state_dir) as database:
        return saving.from_bytes(saved) if (saved := read_note(database, TRACKS)) else {}


def listing(calibrations: Calibrations, only: str | None) -> Iterator[str]:
    if only:
        calibrations.check_known(only)
    rows, tracks = [], saved_tracks(calibrations)
    problems: dict[str, None] = {}
    for node in [only] if only else calibrations.nodes:
        registry = calibrations.registry(node)
        problems |= dict.fromkeys(registry.problems.values())
        for target in TARGETS:
            if serving := calibrations.serving(registry, node, target):
                manifest, state = serving.manifest, _repair_state(tracks.get((node, target)))
                error = f"{manifest.scores['mae']:.2f}" if "mae" in manifest.scores else ""
                rows.append([node, target, serving.id, manifest.basis, manifest.trained_until or "", state, error])
    header = ["node", "target", "id", "basis", "trained until", "repair", "MAE"]
    yield TextTable("Serving", header, rows, labels=6).as_text() if rows else "There are no nodes and no calibrations."
    yield from (f"cannot serve: {problem}" for problem in problems)
    if records := [record for record in calibrations.archive.records() if only in (None, record.node)]:
        yield "History"
        yield from (f"  {_told(record)}" for record in (records if only else records[-20:]))


def explanation(calibrations: Calibrations, source: str) -> Iterator[str]:
    if (node := source.lower()) in calibrations.nodes:
        registry, tracks = calibrations.registry(node), saved_tracks(calibrations)
        for target in TARGETS:
            if serving := calibrations.serving(registry, node, target):
                yield from _described(calibrations, serving)
                yield f"  repair      {_repair_state(tracks.get((node, target))) or 'not at work'}"
    else:
        for calibration, _ in calibrations.opened(source):
            yield from _described(calibrations, calibration)


def _described(calibrations: Calibrations, calibration: Calibration) -> Iterator[str]:
    manifest, key = calibration.manifest, calibration.manifest.key
    facts = {
        "trained": manifest.trained_from and f"on {manifest.node}, {manifest.trained_from} to {manifest.trained_until}",
        "inputs": ", ".join(spec.name + "?" * spec.optional for spec in manifest.inputs) + "  (? may be missing)",
        "white box": f"{manifest.white.kind} {_shortened(manifest.white.details)}",
        "black box": f"{manifest.black.kind}, while {key.field} is from {key.seen[0]:.4g} to {key.seen[1]:.4g} and it "
        f"stays within {manifest.residual_limit:.3g} µg/m³ of the white box"
        if calibration.has_black_box
        else "none",
        "held out": ", ".join(f"{name} {score:.4g}" for name, score in manifest.scores.items()),
        "note": manifest.note,
    }
    yield f"{calibration.id}: {manifest.target}, {manifest.basis}"
    yield from (f"  {name:<11} {text}".rstrip() for name, text in facts.items() if text)
    for record in calibrations.archive.records():
        if calibration.id in (record.calibration, record.former):
            yield f"  history     {_told(record)}"


def _shortened(details: object) -> str:
    return (
        json.dumps(json.loads(json.dumps(details), parse_float=lambda text: float(f"{float(text):.5g}")))
        if details
        else ""
    )


def _told(record: Record) -> str:
    action = {"served": "first served by", "rolled_back": "rolled back to"}.get(record.action, record.action)
    former = f", after {record.former}" if record.former else ""
    subject = f"{record.time} {record.node} {record.target}"
    return f"{subject}: {action} {record.calibration or 'nothing'}{former}. {record.reason}".strip()


def _repair_state(track: Track | None) -> str:
    if not track:
        return ""
    words = []
    if lane := track.serving:
        words += ["halted"] * (lane.halted or lane.remote.halted)
        words += [f"light correction from {lane.live.count} values"] * bool(lane.live.count)
        words += ["matched to a nearby station"] * bool(lane.remote.gain)
    if track.rival:
        words.append(f"{track.rival.calibration} {'in reserve' if track.on_probation else 'on trial'}")
    return ", ".join(words) or "nothing to correct yet"
