"""The one thread that owns the core and the store, so that a slow card never holds up a port."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Worker:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "worker")

    def __call__(self, job: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> asyncio.Future[T]:
        """Jobs run in the order of these calls, and run even if whoever waits for them is cancelled."""
        return asyncio.shield(asyncio.get_running_loop().run_in_executor(self._thread, partial(job, *args, **kwargs)))
