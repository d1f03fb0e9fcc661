"""Being a good systemd service: its notify socket, and logs that suit the journal."""

import contextlib
import logging
import os
import socket
import time
from math import inf

from gateway.terminal import as_text

REPEAT_AFTER_SECONDS = 3600.0
REMEMBERED_LINES = 4096
_SYSLOG_PRIORITY = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3}


def notify(message: str) -> None:
    path = os.environ.get("NOTIFY_SOCKET")
    if path:
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + path[1:] if path[0] == "@" else path)


def watchdog_seconds() -> float | None:
    return int(os.environ.get("WATCHDOG_USEC") or 0) / 1e6 or None


def start_logging(level: str) -> None:
    handler = logging.StreamHandler()
    under_systemd = "JOURNAL_STREAM" in os.environ
    handler.setFormatter(
        _JournalFormatter() if under_systemd else logging.Formatter("%(asctime)s %(levelname)s %(message)s")
    )
    handler.addFilter(_NoRepeats())
    # Libraries' own debug lines can quote what we keep secret.
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("gateway").setLevel(level.upper())


class _JournalFormatter(logging.Formatter):
    """The journal adds the time, and reads the priority from each line's prefix."""

    def format(self, record: logging.LogRecord) -> str:
        prefix = f"<{_SYSLOG_PRIORITY.get(record.levelno, 2)}>"
        return "\n".join(prefix + line for line in super().format(record).splitlines())


class _NoRepeats(logging.Filter):
    """A line is logged once an hour at most, so that a flapping link cannot fill the card."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[str, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        text = record.getMessage()
        now = time.monotonic()
        logged, held_back = self._seen.pop(text, (-inf, 0))
        due = now - logged >= REPEAT_AFTER_SECONDS
        self._seen[text] = (now, 0) if due else (logged, held_back + 1)
        if len(self._seen) > REMEMBERED_LINES:
            del self._seen[next(iter(self._seen))]
        if due and held_back:
            text += f" (and {held_back} times since it was last logged)"
        record.msg = as_text(text)  # it may quote a node, a broker or a note
        record.args = None
        return due
