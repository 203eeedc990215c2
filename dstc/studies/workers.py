"""Performing tasks elsewhere: in local processes, or on a Dask cluster.

Both yield each task with its record as it finishes. A task that fails gives an `error` record.
"""

import os
import pickle
import selectors
import signal
import subprocess
import sys
import threading
import warnings
from collections import deque
from collections.abc import Generator, Sequence
from contextlib import suppress
from typing import TypeAlias

from dstc.extras import require
from dstc.files.reading import brief
from dstc_model.errors import DstcError, DstcWarning, InputError, ToolError

from .store import RecordStore
from .tasks import Record, Task

Finished: TypeAlias = Generator[tuple[Task, Record], None, None]

CONNECT_SECONDS = 10
_one_at_a_time = threading.Lock()  # isl's context and the warning filters belong to the process


def attempt(task: Task, key: str | None = None) -> Record:
    """Perform a task. Given its `key`, first check that this worker has the same code and files."""
    try:
        with _one_at_a_time:
            if key and RecordStore().key(task) != key:
                raise ToolError("the worker has another dstc or other files; give it the same")
            return task.perform()
    except DstcError as error:
        return _failure(str(error), error.exit_status)
    except Exception as error:
        return _failure(f"{type(error).__name__}: {brief(error)}")


def _failure(message: str, exit_status: int = ToolError.exit_status) -> Record:
    return {"error": message, "exit_status": exit_status}


def in_processes(tasks: Sequence[Task], jobs: int) -> Finished:
    """Unlike multiprocessing's pools, this outlives a killed worker and needs no main guard."""
    waiting = deque(tasks)
    idle: list[_Worker] = []
    with selectors.DefaultSelector() as busy:
        try:
            while waiting or busy.get_map():
                while waiting and len(busy.get_map()) < jobs:
                    worker, task = idle.pop() if idle else _Worker(), waiting.popleft()
                    busy.register(worker.answers, selectors.EVENT_READ, (worker, task))
                    worker.send(task)
                for ready, _ in busy.select():
                    worker, task = busy.unregister(ready.fileobj).data
                    try:
                        record = pickle.load(worker.answers)
                        idle.append(worker)
                    except (EOFError, pickle.UnpicklingError):
                        record = _failure(
                            f"its process ended with status {worker.stop()}; "
                            "if memory ran out, use fewer --jobs"
                        )
                    yield task, record
        finally:
            for worker in (*idle, *(each.data[0] for each in busy.get_map().values())):
                worker.stop()


class _Worker:
    """A process that runs `serve`, in a group of its own so that its tools stop with it."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, process_group=0)
        assert self._process.stdin and self._process.stdout
        self._tasks, self.answers = self._process.stdin, self._process.stdout

    def send(self, task: Task) -> None:
        with suppress(BrokenPipeError):  # its missing answer tells
            pickle.dump(task, self._tasks)
            self._tasks.flush()

    def stop(self) -> int:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        return self._process.returncode


def serve() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a simulator prints must not pass for an answer
    with suppress(EOFError, BrokenPipeError), answers:
        while True:
            pickle.dump(attempt(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()


def on_cluster(tasks: Sequence[Task], scheduler: str, store: RecordStore) -> Finished:
    require("distributed", "--scheduler")
    from distributed import Client, as_completed

    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{scheduler}: no Dask scheduler answers ({brief(error)}); check the address"
        ) from None
    with client:
        if not client.nthreads():
            warnings.warn(f"{scheduler} has no workers yet; waiting", DstcWarning, stacklevel=2)
        futures = {client.submit(attempt, t, store.key(t), pure=False): t for t in tasks}
        for future in as_completed(futures, loop=client.loop):
            try:
                record = future.result()
            except Exception as error:  # its workers were killed, or could not import dstc
                record = _failure(f"{type(error).__name__}: {brief(error)}")
            yield futures[future], record
