"""Finishing a list of tasks, of which an earlier sweep may have done some."""

from collections.abc import Sequence
from contextlib import closing

from dstc.running.parallel import processors
from dstc.running.progress import progress_bar
from dstc_model.errors import InputError

from .store import RecordStore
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
    store = RecordStore()
    records = {task: record for task in tasks if (record := store.load(task))}
    kept, left = list(records), [task for task in tasks if task not in records]
    if scheduler is None:
        finished = in_processes(left, jobs or processors())
    else:
        finished = on_cluster(left, scheduler, store)
    with closing(finished), progress_bar("sweep", len(left), progress, "runs and syntheses") as bar:
        for task, record in finished:
            records[task] = record
            if "error" not in record:
                store.save(task, record)
            bar.update()
    return records, kept
