"""A refit for the daemon, in a child process, so that neither its time nor its imports weigh on the readings."""

import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from pydantic_core import from_json, to_json

from firmware_bridge.errors import InputError
from firmware_bridge.times import WEEK
from gateway.calibrations.archive import Archive
from gateway.store import queries, references
from models.deployment import Stay
from models.repair.refit.scheduler import LOOKS_BACK, Refit


@dataclass
class Child:
    refit: Refit
    started: float  # on the monotonic clock, which does not step
    process: "subprocess.Popen[bytes]"

    @classmethod
    def start(cls, refit: Refit, state_dir: Path, stints: list[Stay], cell: str | None) -> "Child":
        job = to_json([state_dir, refit, stints, cell]).decode()
        variables = {name: value for name, value in os.environ.items() if not name.startswith(("AQGATE_", "NOTIFY_"))}
        command = [sys.executable, "-P", "-m", __name__, job]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, env=variables)
        with suppress(OSError):  # from here, so that its imports yield too
            os.setpriority(os.PRIO_PROCESS, process.pid, 19)
        return cls(refit, monotonic(), process)

    def result(self) -> str:
        """The challenger's id, once the process has ended."""
        said = self.process.communicate()[0].decode().strip()
        if self.process.returncode:
            raise InputError(said or f"its process ended with status {self.process.returncode}")
        return said

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


def _fit(state_dir: Path, refit: Refit, stints: list[Stay], cell: str | None) -> str:
    from gateway.offline.training_data import stored_windows
    from models.training.drift_paper.methods import challenger
    from models.training.options import TrainOptions

    start = max(refit.time - LOOKS_BACK - WEEK, refit.since)
    with queries.opened(state_dir) as database:
        values = list(references.between(database, start, refit.time))
    nodes = stored_windows(state_dir, [refit.node], start, refit.time)
    calibration = challenger(refit, nodes, values, stints, TrainOptions(cells={refit.node: cell} if cell else {}))
    calibration.save(Archive(state_dir).on_trial / calibration.id)
    return calibration.id


def main(job: str) -> int:
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")  # if memory runs out, this goes and the daemon stays
    state_dir, refit, stints, cell = from_json(job)
    try:
        print(_fit(Path(state_dir), Refit(**refit), [Stay(*stint) for stint in stints], cell))
    except (InputError, OSError, ModuleNotFoundError) as error:
        print(str(error)[:1000])
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
