"""Empties the kernel's buffers as often as the baud rate demands, however suddenly a quiet node begins to talk.

At 115,200 baud that is several times a second. Each wake finds the processor's caches cold, so it costs by the amount
of code that it runs. That is why this has a thread of its own, and does little in the usual case.
"""

import os
import select
import threading
from collections.abc import Callable
from time import sleep

TTY_BUFFER = 4096  # bytes that Linux holds for a port
SAFE_SHARE = 0.8  # of that buffer, which a port at full speed may fill between two collections
BITS_A_BYTE = 10  # with the start and the stop bit
BUSY_BYTES = TTY_BUFFER // 2  # in one collection; the port may be outrunning its baud rate, as USB can
BUSY_SECONDS = 0.02  # between collections, after that
MOST_COLLECTED = 64 * 1024  # bytes of a busy port that wait to be taken


class Collector:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._poller = select.epoll()
        self._alerts: dict[int, Callable[[], object]] = {}  # by descriptor
        self._collected: dict[int, bytes] = {}  # by descriptor
        self._seconds = float("inf")  # between collections
        self._is_busy = False
        self._thread: threading.Thread | None = None

    def keep_up_with(self, baud: int) -> None:
        """Call it for every port before the first is added."""
        self._seconds = min(self._seconds, SAFE_SHARE * TTY_BUFFER * BITS_A_BYTE / baud)

    def add(self, descriptor: int, alert: Callable[[], object]) -> None:
        """`alert` is called, on any thread, when the port is unplugged or its bytes must be taken."""
        with self._lock:
            self._alerts[descriptor] = alert
            self._collected[descriptor] = b""
            self._poller.register(descriptor, select.EPOLLIN)
            if not self._thread:
                self._thread = threading.Thread(target=self._run, name="serial", daemon=True)
                self._thread.start()

    def is_plugged_in(self, descriptor: int) -> bool:
        return descriptor in self._alerts

    def remove(self, descriptor: int) -> None:
        with self._lock:
            del self._collected[descriptor]
            if self._alerts.pop(descriptor, None):
                self._poller.unregister(descriptor)

    def collect(self, from_every_port: bool) -> None:
        """Now, between the thread's turns. A poll can miss the bytes of the last moment, which a read finds."""
        with self._lock:
            if from_every_port:
                self._read([(descriptor, select.EPOLLIN) for descriptor in self._alerts])
            else:
                self._read(self._poller.poll(0))

    def take(self) -> dict[int, bytes]:
        """All that has been collected, by descriptor."""
        with self._lock:
            collected = self._collected
            self._collected = dict.fromkeys(collected, b"")
        return collected

    def _run(self) -> None:
        while True:
            sleep(min(BUSY_SECONDS, self._seconds) if self._is_busy else self._seconds)
            with self._lock:
                if not self._collected:
                    self._thread = None
                    return
                self._is_busy = False
                self._read(self._poller.poll(0))

    def _read(self, ready: list[tuple[int, int]]) -> None:
        for descriptor, _ in ready:
            try:
                data = os.read(descriptor, TTY_BUFFER)
            except BlockingIOError:
                continue
            except OSError:
                data = b""
            self._collected[descriptor] += data
            if not data:
                self._unplugged(descriptor)
            elif len(data) > BUSY_BYTES:
                self._read_on(descriptor)

    def _unplugged(self, descriptor: int) -> None:
        self._poller.unregister(descriptor)
        alert = self._alerts.pop(descriptor)
        alert()

    def _read_on(self, descriptor: int) -> None:
        """The kernel may hold more behind a full buffer. The limit keeps a flood from holding up the other ports."""
        self._is_busy = True
        if len(self._collected[descriptor]) < MOST_COLLECTED:
            self._read([(descriptor, select.EPOLLIN)])
        else:
            self._alerts[descriptor]()
