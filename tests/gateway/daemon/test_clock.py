"""The kernel's answer is replaced, since a test may not set the clock."""

import ctypes
from types import SimpleNamespace

import pytest

from gateway.daemon import clock

TIME_OK, TIME_ERROR = 0, 5


@pytest.mark.parametrize(
    ("state", "seconds_of_error", "expected"), [(TIME_ERROR, 0.1, True), (TIME_OK, 16, False), (-1, 0, False)]
)
def test_it_is_synchronised_by_its_error_whatever_the_kernel_s_flag(monkeypatch, state, seconds_of_error, expected):
    def adjtimex(timex):
        ctypes.cast(timex, ctypes.POINTER(ctypes.c_long))[3] = round(seconds_of_error * 1e6)  # maxerror
        return state

    monkeypatch.setattr(clock, "_libc", SimpleNamespace(adjtimex=adjtimex))
    assert clock.Clock().is_synchronised() is expected
