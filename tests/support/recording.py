"""A gateway's recorder and state folder, without its links and its broker."""

import os

from firmware_bridge.times import HOUR
from gateway.config.environment import parse_settings
from gateway.daemon.loop import OPEN_WINDOW
from gateway.daemon.recorder import Recorder
from gateway.offline.file_feed import values_of
from gateway.store import queries


class Gateway:
    """A state folder with its settings, which lives through simulated hours in this process."""

    def __init__(self, folder, **more):
        folder.mkdir(exist_ok=True)
        self.state, self.env_file = folder / "state", folder / "aqgate.env"
        self.state.mkdir(exist_ok=True)
        self.env = {
            "AQGATE_STATE_DIR": str(self.state),
            "AQGATE_WINDOW_SECONDS": "3600",
            "AQGATE_NODES__A__URL": "serial:///dev/ttyUSB0",
            "AQGATE_NODES__A__BESIDE": "station",
            "AQGATE_STATIONS__STATION__URL": f"file://{folder}/reference.csv",
        } | {f"AQGATE_{name.upper()}": value for name, value in more.items()}
        self.env_file.write_text("".join(f"{name}={value}\n" for name, value in self.env.items()))
        self.option = "--env-file", self.env_file

    def start(self):
        self.recorder = Recorder(parse_settings(self.env))
        return self

    def live(self, nodes, reference=None):
        """Each hour's reference value comes after its window. A refit is waited for."""
        for column, start in enumerate(nodes.time.tolist()):
            self.recorder.record(start, nodes.windows(slice(column, column + 1)), [], {OPEN_WINDOW: None})
            if reference:
                self.recorder.reference(list(values_of(reference.between(start, start + HOUR), ["station"])))
            if child := self.recorder.live.refitter.process:
                if child.returncode is None:
                    self.niceness = os.getpriority(os.PRIO_PROCESS, child.pid)
                child.wait()
            if self.recorder.live.has_news or column % 24 == 20:
                self.recorder.checkpoint()
        return self

    def stop(self):
        self.recorder.close()
        return self

    def estimates(self, target, since=0):
        with queries.opened(self.state) as database:
            return [reading[target] for _, reading in queries.readings(database, start=since)]

    def install(self, calibration):
        calibration.save(self.state / "models/a" / calibration.manifest.target)
        return self
