"""The one interface to whatever runs the accelerator's programs. The RTL's is in `rtl.py`."""

from typing import Protocol

from dstc_model.compiler import Job
from dstc_model.isa.executor import Memory, effects
from dstc_model.timing.accelerator import estimate
from dstc_model.timing.totals import Totals

from .backends import Watch


class Machine(Protocol):
    def __call__(self, job: Job, latency: int, watch: Watch) -> tuple[Memory, Totals]:
        """The memory after the job, and a section of counters for each of its operations."""


def executor(job: Job, latency: int, watch: Watch) -> tuple[Memory, Totals]:
    """Run a program on the golden executor, which counts no cycles."""
    memory, totals = job.image.copy(), Totals(job.config, job.launch, job.program.marks)
    for effect in effects(job.config, memory, job.launch):
        totals.add(effect)
        watch.progress(1 / job.launch.length)
    return memory, totals


def model(job: Job, latency: int, watch: Watch) -> tuple[Memory, Totals]:
    memory, marks = job.image.copy(), job.program.marks
    return memory, estimate(job.config, memory, job.launch, latency, watch.progress, marks)
