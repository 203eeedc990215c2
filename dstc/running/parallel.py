"""Work on all cores. Threads will do, as simulators and compiled loops free the interpreter."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import TypeVar

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    threads: int,
    stopped: Event | None = None,
) -> Generator[_Result, None, None]:
    """`map`, in order. Items are made in the caller's thread, only a few ahead of their use.

    `stopped` is set before the last calls are awaited, so that long ones can give up.
    """
    if threads == 1:
        yield from map(function, items)
        return
    pool, started = ThreadPoolExecutor(threads), deque[Future[_Result]]()
    try:
        for item in items:
            started.append(pool.submit(function, item))
            if len(started) == 2 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        if stopped:
            stopped.set()
        pool.shutdown(cancel_futures=True)
