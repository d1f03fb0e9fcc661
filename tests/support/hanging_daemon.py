"""`aqgate run` whose worker hangs from SIGUSR1 on, as it does on a card that has stopped answering."""

import signal
import threading

from gateway.cli.main import main
from gateway.daemon.recorder import Recorder


def hang(*_):
    Recorder.record = lambda *_: threading.Event().wait()


if __name__ == "__main__":
    signal.signal(signal.SIGUSR1, hang)
    main(["run"])
