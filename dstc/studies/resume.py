"""Finishing a list of tasks, of which an earlier sweep may have done some."""

import os
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Never

from tqdm import tqdm

from dstc_model.errors import InputError

from .store import Store
from .tasks import Record, Task
from .workers import in_processes, on_cluster


def finish(
    tasks: Sequence[Task],
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> tuple[dict[Task, Record], list[Task]]:
    """Every task's record, and the tasks that were done before. Failures are not kept."""
    if jobs is not None and scheduler is not None:
        raise InputError("a cluster has its own workers; leave out --jobs or --scheduler")
    if jobs is not None and jobs < 1:
        raise InputError(f"jobs is {jobs}; give 1 or more")
    store = Store()
    records = {task: record for task in tasks if (record := store.load(task))}
    kept, left = list(records), [task for task in tasks if task not in records]
    if scheduler is None:
        finished = in_processes(left, jobs or _processors())
    else:
        finished = on_cluster(left, scheduler, store)
    with closing(finished), task_bar(len(left), progress) as bar:
        for task, record in finished:
            records[task] = record
            if "error" not in record:
                store.save(task, record)
            bar.update()
    return records, kept


def task_bar(total: int, shown: bool) -> "tqdm[Never]":
    pause = 1 if sys.stderr.isatty() else 60
    style = "{n} of {total} runs and syntheses done, {elapsed}"
    return tqdm(
        total=total,
        bar_format=style,
        disable=not shown,
        leave=False,
        delay=pause,
        mininterval=pause,
    )


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
