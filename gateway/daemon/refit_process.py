"""The daemon's refits, one at a time in a child process, so that neither their time nor their imports weigh on it."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from time import monotonic

from pydantic import TypeAdapter
from pydantic_core import to_json

from firmware_bridge.errors import InputError
from gateway.calibrations.archive import Archive
from gateway.daemon.trying import trying
from gateway.store import queries, references, windows
from models.calibration.folder import Calibration
from models.repair.refit.trial import RefitRequest

LONGEST_REFIT_SECONDS = 6 * 3600
LOWEST_PRIORITY = 19

log = logging.getLogger(__name__)


class ChildRefitter:
    def __init__(self, state_dir: Path, save_reference: Callable[[], None]) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self._state_dir = state_dir
        self._save_reference = save_reference
        self._queue: list[RefitRequest] = []  # the first is being fitted while there is a process
        self._started = 0.0  # on the monotonic clock, which does not step

    @property
    def is_busy(self) -> bool:
        return bool(self._queue)

    def submit(self, request: RefitRequest) -> None:
        if not find_spec("onnx"):
            log.info("refits need the `train` extra; only the online correction runs")
        elif (request.node, request.target) not in [(queued.node, queued.target) for queued in self._queue]:
            self._queue.append(request)

    def start_next(self) -> None:
        """Call it once the window is stored, since the child reads the store."""
        if self.process or not self._queue:
            return
        self._save_reference()
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("AQGATE_", "NOTIFY_"))}
        command = [sys.executable, "-P", "-m", __name__, str(self._state_dir), to_json(self._queue[0]).decode()]
        try:
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=variables)
        except OSError as error:
            log.warning("a refit cannot be started: %s", error)
            self._queue.pop(0)
            return
        self._started = monotonic()
        with suppress(OSError):  # from here, so that its imports yield too
            os.setpriority(os.PRIO_PROCESS, self.process.pid, LOWEST_PRIORITY)

    def finished(self) -> list[tuple[RefitRequest, Calibration | None]]:
        process = self.process
        if process and process.poll() is None and monotonic() - self._started > LONGEST_REFIT_SECONDS:
            process.kill()
        if not process or process.poll() is None:
            return []
        self.process = None
        request, said = self._queue.pop(0), process.communicate()[0].decode().strip()
        with trying(f"{request.node}: no new calibration for {request.target} could be fitted"):
            if process.returncode:
                raise InputError(said or f"its process ended with status {process.returncode}")
            return [(request, Archive(self._state_dir).find(said))]
        return [(request, None)]

    def stop(self) -> None:
        if self.process:
            self.process.kill()
            self.process.communicate()


def _fit(state_dir: Path, request: RefitRequest) -> Calibration:
    from models.training.refit import fit_challenger, history_needed

    period = history_needed(request)
    with queries.opened(state_dir) as database:
        values = list(references.between(database, *period))
        published = queries.blocks(database, [request.node], *period)
        return fit_challenger(request, map(windows.as_heard, published), values)


def main(state_dir: Path, request: str) -> int:
    """Prints the challenger's id, or why there is none."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, this goes and the daemon stays
    try:
        calibration = _fit(state_dir, TypeAdapter(RefitRequest).validate_json(request))
        calibration.save(Archive(state_dir).on_trial / calibration.id)
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(str(error)[:1000])
        return 2
    print(calibration.id)
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
