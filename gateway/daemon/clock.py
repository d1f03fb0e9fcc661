"""The daemon's clock, which tests and the demo replace."""

import asyncio
import ctypes
import time

_LARGEST_ERROR_MICROSECONDS = 16_000_000  # where the kernel's estimate starts, and stops growing
_libc = ctypes.CDLL(None)


class _Timex(ctypes.Structure):
    """All zeros asks without setting anything."""

    _fields_ = (
        ("modes", ctypes.c_uint),
        ("offset", ctypes.c_long),
        ("freq", ctypes.c_long),
        ("maxerror", ctypes.c_long),
        ("rest", ctypes.c_char * 256),
    )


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
        """systemd's rule. The kernel's own flag is no guide: time services leave it set to spare the hardware clock."""
        timex = _Timex()
        return bool(_libc.adjtimex(ctypes.byref(timex)) != -1 and timex.maxerror < _LARGEST_ERROR_MICROSECONDS)

    async def sleep(self, duration: int) -> None:
        await asyncio.sleep(duration / 1000)


class FastClock(Clock):
    """Starts at `start` and runs `speed` times too fast."""

    def __init__(self, start: int, speed: float) -> None:
        self._start = start
        self._speed = speed
        self._origin = super().uptime()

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
