"""`kill` and a closed terminal stop a command as Ctrl-C does, so that it removes its unfinished files."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def tidy_on_signals() -> Iterator[None]:
    # One that is ignored, as under `nohup`, stays ignored.
    fatal = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) == signal.SIG_DFL]
    received = []

    def interrupt(number: int, _frame: FrameType | None) -> None:
        received.append(number)
        if len(received) == 1:  # a closing terminal sends two, and the second must not break into the tidying
            raise KeyboardInterrupt

    for number in fatal:
        signal.signal(number, interrupt)
    try:
        yield
    finally:
        for number in fatal:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])  # whoever sent it expects to see it as the cause of death
