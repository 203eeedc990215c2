"""Time limits for isl. It holds the interpreter while it works, so only a signal can stop it."""

import multiprocessing
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import islpy as isl

from dstc_model.errors import InputError

Job = Callable[[], Any]


def stop_after(seconds: float) -> None:
    """End this process then; with 0, never. For a job of `attempt` to call."""
    signal.setitimer(signal.ITIMER_REAL, seconds)


def attempt(jobs: Sequence[Job], seconds: float, share: float = 1) -> list[Any]:
    """Each job's result, or None if it took over its `share` of the time left, or isl gave up."""
    deadline = time.monotonic() + seconds
    results: list[Any] = []

    def work(pipe: Connection) -> None:
        for fatal in signal.SIGINT, signal.SIGTERM, signal.SIGALRM:
            signal.signal(fatal, signal.SIG_DFL)
        for job in jobs[len(results) :]:
            stop_after(max(share * (deadline - time.monotonic()), 0.001))
            try:
                result = job()
            except Exception as error:  # the parent raises it
                gave_up = isinstance(error, InputError) and isinstance(error.__cause__, isl.Error)
                result = None if gave_up else error
            stop_after(0)
            pipe.send(result)

    while len(results) < len(jobs) and time.monotonic() < deadline:
        ours, theirs = multiprocessing.Pipe(duplex=False)
        worker = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
        with ours:
            with theirs:
                worker.start()
            try:
                while len(results) < len(jobs):
                    results.append(ours.recv())
                    if isinstance(results[-1], Exception):
                        raise results[-1]
            except EOFError:  # a new worker takes the jobs after this one
                results.append(None)
            finally:
                worker.kill()
                worker.join()
    return results + [None] * (len(jobs) - len(results))
