"""The daemon's clock, which tests and the demo replace."""

import asyncio
import ctypes
import time

_TIME_ERROR = 5
_TIMEX_BYTES = 256  # more than any platform's struct timex; all zeros asks without setting anything
_libc = ctypes.CDLL(None)


class Clock:
    """Times are in milliseconds."""

    def now(self) -> int:
        return time.time_ns() // 1_000_000

    def this_second(self) -> int:
        """For stamps that people read."""
        return self.now() // 1000 * 1000

    def uptime(self) -> int:
        """Never steps. Unlike the monotonic clock it counts through a suspend, which is then no step either."""
        return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1_000_000

    def boot_time(self) -> int:
        """It moves only when the clock steps."""
        return self.now() - self.uptime()

    def is_synchronised(self) -> bool:
        return _libc.adjtimex(ctypes.create_string_buffer(_TIMEX_BYTES)) not in (_TIME_ERROR, -1)

    async def sleep(self, duration: int) -> None:
        await asyncio.sleep(duration / 1000)


class FastClock(Clock):
    """Starts at `start` and runs `speed` times too fast."""

    def __init__(self, start: int, speed: float) -> None:
        self._start, self._speed, self._origin = start, speed, super().uptime()

    def now(self) -> int:
        return self.boot_time() + self.uptime()

    def boot_time(self) -> int:
        return self._start - self._origin

    def uptime(self) -> int:
        return self._origin + int((time.clock_gettime(time.CLOCK_BOOTTIME) * 1000 - self._origin) * self._speed)

    def is_synchronised(self) -> bool:
        return True

    async def sleep(self, duration: int) -> None:
        await asyncio.sleep(max(duration / 1000 / self._speed, 0.002))
