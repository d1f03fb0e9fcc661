"""How often a port speaks, and so how long its silence means nothing.

A port speaks either steadily, or in spells with pauses between them. A silence is one of its pauses only if it is
longer than the spell before it, so that the outage of a steady port teaches nothing.
"""

from collections import deque

from firmware_bridge.times import MINUTE, Duration

LONGEST_PAUSE = 20 * MINUTE  # nodes speak every quarter of an hour at the slowest, and may be late
PAUSES_TO_TIME_OUT = 2.5  # one message may be lost
PAUSES_REMEMBERED = 4
_STEADY_GAPS_A_TIMEOUT = 3  # a port with shorter gaps than that needs no longer timeout


def first_patience(window: Duration) -> Duration:
    """How long to wait for what may be slow, before its pace is known. Short windows ask for a quicker answer."""
    return min(LONGEST_PAUSE, LONGEST_PAUSE * window // MINUTE)


class Pace:
    def __init__(self, window: Duration, least_timeout: Duration, pause: Duration | None = None) -> None:
        """`pause` is what an earlier run learnt."""
        self._window = window
        self._least_timeout = least_timeout
        self._pauses = deque([pause] if pause else [], maxlen=PAUSES_REMEMBERED)
        self._was_steady = pause == 0
        self._spell_began = 0
        self._last_heard: int | None = None

    @property
    def pause(self) -> Duration | None:
        """The longest of late: 0 for a port that speaks steadily, and None until that is known."""
        return max(self._pauses, default=0 if self._was_steady else None)

    @property
    def timeout(self) -> Duration:
        if self.pause is not None:
            return max(self._least_timeout, round(PAUSES_TO_TIME_OUT * self.pause))
        if self._last_heard is None:  # it is offline anyway, and a wiring fault should be told soon
            return self._least_timeout
        return max(self._least_timeout, first_patience(self._window))

    @property
    def longest_timeout(self) -> Duration:
        """What the timeout can grow to, unless a steady port turns slow."""
        return self.timeout if self.pause == 0 else max(self.timeout, round(PAUSES_TO_TIME_OUT * LONGEST_PAUSE))

    def heard(self, uptime: int) -> bool:
        """Returns whether the timeout may have changed."""
        last_heard = self._last_heard
        self._last_heard = uptime
        if last_heard is None:
            self._spell_began = uptime
        elif uptime - last_heard > self._least_timeout / _STEADY_GAPS_A_TIMEOUT:
            silence = uptime - last_heard
            if last_heard - self._spell_began <= silence <= LONGEST_PAUSE:
                self._pauses.append(silence)
            self._spell_began = uptime
        elif self._was_steady and not self._pauses:
            return False
        elif uptime - self._spell_began > max(self._pauses, default=self._window):
            self._pauses.clear()
            self._was_steady = True
        return True
