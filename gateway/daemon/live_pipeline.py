"""The pipeline as the daemon runs it: built from the gateway's files, saved in its store, and mended from its history.

Everything here runs on the worker thread.
"""

import logging
from dataclasses import replace
from pathlib import Path

from firmware_bridge.block import Block
from firmware_bridge.errors import InputError
from firmware_bridge.flags import Cause, Flag
from firmware_bridge.times import SECOND, Time
from gateway.calibrations import node_log
from gateway.calibrations.archive import BROUGHT_SUFFIXES, Archive
from gateway.calibrations.saved_learning import SNAPSHOT, read_snapshot
from gateway.config.core_setup import profiles, switch_rules
from gateway.config.settings import Settings
from gateway.daemon.journalling import JournalKeeper
from gateway.daemon.reference_inbox import ReferenceInbox
from gateway.daemon.refit_process import ChildRefitter
from gateway.daemon.relearning import Relearning, has_stayed_at, lacks_corrections
from gateway.daemon.trying import trying
from gateway.pipeline import Pipeline
from gateway.store.database import Metadata
from gateway.store.store import Store
from models.calibration.registry import Registry
from models.deployment import DeploymentLog
from models.outcome import Outcome
from models.repair.rules import RepairMode, RepairRules
from models.snapshot.codec import encode
from models.snapshot.records import Snapshot
from models.state import State

RELEARNING_SECONDS = 1.0  # before each window
TO_RELEARN = "to_relearn"  # the nodes whose relearning has not finished, in the store's metadata

log = logging.getLogger(__name__)


class LivePipeline:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.has_news = False  # the saved state should follow at once
        self.inbox = ReferenceInbox(settings.state_dir)
        self.refitter = ChildRefitter(settings.state_dir, self.inbox.save)
        self._settings = settings
        self._archive = Archive(settings.state_dir)
        self._log_file = settings.state_dir / node_log.FILE_NAME
        self._log = DeploymentLog()
        self._relearning: Relearning | None = None
        self._is_checked_for_gaps = False
        self._to_relearn = set((store.read_metadata(TO_RELEARN) or "").split())

        decoded = read_snapshot(store.read_metadata, self._archive)
        for problem in decoded.problems:
            log.warning("%s; what it held is learnt again from the store", problem)
        snapshot, nodes = decoded.snapshot, settings.node_names
        self._lacks_monitors = bool(decoded.problems) and not snapshot.state.nodes
        snapshot.state.set_nodes(nodes)
        snapshot.repairs = {key: repair for key, repair in snapshot.repairs.items() if key[0] in nodes}
        self._build(snapshot)

    def reload(self) -> None:
        """Look for calibrations and the node log anew."""
        self._build(self.pipeline.snapshot())

    def step(self, block: Block) -> Outcome:
        """One window. A fault of ours must not cost the raw values, from which the rest can be made again."""
        if self._files_have_changed():
            self.reload()
        self._relearn(int(block.time[0]))
        for request, calibration in self.pipeline.take_refits():
            log.info("%s: calibration %s is on trial for %s", request.node, calibration.id, request.target)
            self.has_news = True
        version = self.pipeline.registry.version
        outcome = self._feed_or_recover(block)
        if self.pipeline.registry.version != version:  # a node has named its sensor, so another curve serves it
            self.has_news = True
            self._is_checked_for_gaps = False
        if not outcome:
            return Outcome(block, block.flags | {Flag.of(Cause.NOT_CORRECTED): block.samples > 0})
        self._journal.note_served(outcome)
        return outcome

    def catch_up(self, block: Block) -> None:
        """With readings since the last snapshot. What served them then is in the journal already."""
        self._feed_or_recover(block)

    def metadata_to_save(self) -> Metadata:
        self.has_news = False
        self.inbox.save()
        snapshot = self.pipeline.snapshot()
        challengers = [repair.trial.challenger for repair in snapshot.repairs.values()]
        if not self.refitter.is_busy:
            self._archive.clear_trials(but=[challenger.calibration.id for challenger in challengers if challenger])
        if self._lacks_monitors:
            return {}  # so that a restart finds the same need, and relearns too
        return {SNAPSHOT: encode(snapshot), TO_RELEARN: " ".join(sorted(self._to_relearn))}

    def _build(self, snapshot: Snapshot) -> None:
        self._log_version = _version(self._log_file)
        self._journal_size = _version(self._archive.journal.path)[0]
        self._mode: RepairMode = self._settings.repair
        try:
            self._log = node_log.read_log(self._log_file)
        except (InputError, OSError) as error:
            log.error("%s; repair is frozen until the node log can be read", error)
            self._mode = "frozen"
        self._take_in_brought(snapshot)
        self.pipeline = self._new_pipeline(self._mode, snapshot)
        self.pipeline.restore(snapshot)
        self._journal = JournalKeeper(self._archive, self.pipeline.registry)
        self._relearning, self._is_checked_for_gaps = None, False
        if self._settings.models_warning:
            log.warning("%s", self._settings.models_warning)
        for problem in dict.fromkeys(self.pipeline.registry.problems.values()):
            log.error("%s; the next calibration in line serves", problem)

    def _new_pipeline(self, mode: RepairMode, snapshot: Snapshot) -> Pipeline:
        settings = self._settings
        registry = Registry(settings.models_folder, profiles(settings), self._log)
        with trying("the promoted calibrations cannot be read"):
            self._archive.put_promotions_into(registry, settings.node_names)
        registry.station_names = set(settings.stations)
        registry.note_pm_sensors(snapshot.pm_sensors)
        self._keep_former_stock(registry, snapshot)
        registry.load(settings.node_names)
        return Pipeline(registry, switch_rules(settings), RepairRules(mode), self.refitter if mode == "on" else None)

    def _keep_former_stock(self, registry: Registry, snapshot: Snapshot) -> None:
        """A correction from beside a station belongs to its calibration, even one that an earlier release shipped."""
        for key, repair in snapshot.repairs.items():
            for calibration_id, corrector in repair.beside.items():
                if corrector.is_ready and self._archive.has(calibration_id):
                    with trying("an archived calibration cannot be read"):
                        calibration = self._archive.find(calibration_id)
                        if calibration.manifest.basis == "stock":
                            registry.corrected_stock[key] = calibration

    def _take_in_brought(self, snapshot: Snapshot) -> None:
        for node in self._settings.node_names if self._archive.folder.exists() else ():
            for path in filter(Path.exists, (self._archive.folder / f"{node}{suffix}" for suffix in BROUGHT_SUFFIXES)):
                with trying(f"the online corrections that {node} brought are not taken in"):
                    from gateway.calibrations.node_archive import decode_corrections  # seldom needed, and large

                    brought = decode_corrections(path.read_bytes(), self._archive)
                    path.unlink()
                    snapshot.repairs |= {key: repair for key, repair in brought.items() if key[0] == node}
                    self.has_news = True

    def _files_have_changed(self) -> bool:
        """Whether a command has changed the node log or the journal."""
        journal_has_grown = _version(self._archive.journal.path)[0] != self._journal_size + self._journal.bytes_added
        return journal_has_grown or _version(self._log_file) != self._log_version

    def _feed(self, block: Block) -> Outcome:
        self.pipeline.add_reference(self.inbox.due(int(block.time[0])))
        outcome = Outcome.joined(list(self.pipeline.feed(block)))
        for promotion in outcome.promotions:
            self._journal.note_promotion(promotion)
            self.has_news = True
        return outcome

    def _feed_or_recover(self, block: Block) -> Outcome | None:
        """After a fault, only the part of the core's memory that causes it is replaced, and that is learnt again."""
        try:
            return self._feed(block)
        except Exception:
            log.exception("a window could not be corrected")
        whole = self.pipeline.snapshot()
        without_monitors = replace(whole, state=State(list(self._settings.node_names)))
        without_any = replace(without_monitors, state=State(list(self._settings.node_names)), repairs={})
        for snapshot in (whole, without_monitors, without_any):
            self.pipeline.restore(snapshot)
            try:
                outcome = self._feed(block)
            except Exception:
                continue
            if snapshot is not whole:
                self._lacks_monitors, self._is_checked_for_gaps = True, False
            return outcome
        self.pipeline.restore(whole)  # the fault is not in what was learnt
        return None

    def _relearn(self, now: Time) -> None:
        if filled := self.inbox.take_filled_stations():
            nodes = self._settings.node_names
            self._to_relearn.update(node for node in nodes if has_stayed_at(self.pipeline.registry, node, filled))
            self._is_checked_for_gaps = False
            self.has_news = True
        if not self._is_checked_for_gaps:
            self._is_checked_for_gaps = True
            self._relearning = self._plan_relearning()
        if not self._relearning:
            return
        try:
            if not self._relearning.advance(now, RELEARNING_SECONDS):
                return
            self.pipeline.restore(self._relearning.merged_into(self.pipeline.snapshot()))
        except Exception as error:  # whatever it is, the live pipeline goes on learning by itself
            log.warning("the stored readings cannot be learnt from: %s", error)
        self._relearning, self._lacks_monitors, self.has_news = None, False, True
        self._to_relearn.clear()

    def _plan_relearning(self) -> Relearning | None:
        settings, snapshot = self._settings, self.pipeline.snapshot()
        nodes = settings.node_names
        if not self._lacks_monitors:
            learns = RepairRules(self._mode).learns
            lacking = {node for node in nodes if lacks_corrections(self.pipeline.registry, snapshot.repairs, node)}
            self._to_relearn |= lacking
            nodes = [node for node in nodes if learns and node in self._to_relearn]
        if not nodes:
            return None
        self.inbox.save()
        spare = self._new_pipeline("light" if self._mode == "on" else self._mode, snapshot)
        return Relearning(settings.state_dir, spare, nodes, settings.window_seconds * SECOND, self._lacks_monitors)


def _version(path: Path) -> tuple[int, int]:
    """A file's size and time of change."""
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
