"""Builds the core from the files, saves and restores its repairs, and has its refits made."""

from importlib.util import find_spec
from pathlib import Path
from time import monotonic

from pydantic_core import from_json, to_json

from firmware_bridge.errors import InputError
from gateway.calibrations import node_log
from gateway.calibrations.archive import BROUGHT, Archive
from gateway.calibrations.journal import Chronicle
from gateway.config.settings import Settings
from gateway.daemon.reference_inbox import Inbox
from gateway.daemon.refit_process import Child
from gateway.daemon.trying import log, trying
from gateway.pipeline import build_core
from gateway.store.database import Metadata
from gateway.store.store import Store
from models.core import Core
from models.deployment import DeploymentLog
from models.estimates import Outcome
from models.repair import saving
from models.repair.refit.scheduler import Refit

LONGEST_REFIT_SECONDS = 6 * 3600
TRACKS, REFITS = "repair", "refits"


class Upkeep:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store, self.archive = settings, store, Archive(settings.state_dir)
        self.inbox = Inbox(settings.state_dir, bool(settings.stations))
        self.has_news = False  # the saved state should follow at once
        self._log_file = settings.state_dir / node_log.FILE_NAME
        self._child: Child | None = None

    def build(self, former: Core | None) -> Core:
        """A core on what the files say now, which carries on from the former."""
        self._log_stamp, self._journal_size = _stamp(self._log_file), _stamp(self.archive.journal)[0]
        settings, entries = self.settings, former.registry.log if former else DeploymentLog()
        try:
            entries = node_log.read_log(self._log_file)
        except (InputError, OSError) as error:
            log.error("%s; repair is frozen until the node log can be read", error)
            settings = settings.model_copy(update={"repair": "frozen"})
        core = build_core(settings, settings.models_folder, former.state if former else None, entries)
        self._chronicle = Chronicle(self.archive, core.registry)
        with trying("the repairs' results cannot be read"):
            self.archive.put_repairs_into(core.registry, settings.node_names)
        if former:
            old, new = former.repairer, core.repairer
            new.tracks, new.rivals, new.stations = old.tracks, old.rivals, old.stations
            core.trials.refits = former.trials.refits
            self._take_in_brought(core)
        return core

    def is_outdated(self) -> bool:
        """Whether a command has changed the node log or the journal."""
        expected = self._log_stamp, self._journal_size + self._chronicle.added
        return (_stamp(self._log_file), _stamp(self.archive.journal)[0]) != expected

    def restore(self, core: Core) -> None:
        with trying("repair starts afresh"):
            tracks = saving.from_bytes(saved) if (saved := self.store.note(TRACKS)) else {}
            core.repairer.tracks = {key: track for key, track in tracks.items() if key[0] in self.settings.node_names}
            refits = (Refit(**refit) for refit in from_json(self.store.note(REFITS) or "[]"))
            core.trials.refits = [refit for refit in refits if refit.node in self.settings.node_names]
        for key, track in core.repairer.tracks.items():
            if track.rival:
                with trying("a calibration on trial is lost"):
                    core.repairer.rivals[key] = self.archive.find(track.rival.calibration)
        self._take_in_brought(core)

    def notes(self, core: Core) -> Metadata:
        self.has_news = False
        self.inbox.save()
        tracks, refits = core.repairer.tracks, core.trials.refits
        if not refits:
            self.archive.clear_trials(but=[rival.id for rival in core.repairer.rivals.values()])
        return {TRACKS: saving.to_bytes(tracks) if tracks else None, REFITS: to_json(refits) if refits else None}

    def after_step(self, core: Core, outcome: Outcome | None) -> None:
        """Without an outcome while catching up: those windows were served by whatever served then."""
        while core.trials.swaps:
            self._chronicle.note_swap(core.trials.swaps.pop(0))
            self.has_news = True
        if outcome:
            self._chronicle.note_served(outcome)

    def tend_refits(self, core: Core) -> None:
        """A request stays first in the queue while its child runs, so that a restart repeats it."""
        queue, child = core.trials.refits, self._child
        if child and child.process.poll() is None and monotonic() - child.started > LONGEST_REFIT_SECONDS:
            child.process.kill()
        if child and child.process.poll() is not None:
            self._child, self.has_news, refit = None, True, queue.pop(0)
            with trying(f"{refit.node}: no new calibration for {refit.target} could be fitted"):
                if core.trials.challenge(refit, challenger := self.archive.find(child.result())):
                    log.info("%s: calibration %s is on trial for %s", refit.node, challenger.id, refit.target)
        if queue and not self._child:
            self._start_refit(core)

    def close(self) -> None:
        if self._child:
            self._child.stop()

    def _start_refit(self, core: Core) -> None:
        queue, registry = core.trials.refits, core.registry
        if not core.repairer.rules.refits or not find_spec("onnx"):
            log.info("refits need AQGATE_REPAIR=on and the `train` extra; only light corrections run")
            queue.clear()
            return
        self.inbox.save()
        refit = queue.pop(0)
        stints, cell = registry.stints(refit.node), registry.profile(refit.node).no2_cell
        with trying("a refit cannot be started"):
            self._child = Child.start(refit, self.settings.state_dir, stints, cell)
            queue.insert(0, refit)

    def _take_in_brought(self, core: Core) -> None:
        for path in self.archive.folder.glob(f"*{BROUGHT}"):
            if (node := path.name.removesuffix(BROUGHT)) in self.settings.node_names:
                with trying(f"the light corrections that {node} brought are not taken in"):
                    brought = saving.from_bytes(path.read_bytes())
                    path.unlink()
                    core.repairer.tracks |= {key: track for key, track in brought.items() if key[0] == node}
                    self.has_news = True


def _stamp(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns
