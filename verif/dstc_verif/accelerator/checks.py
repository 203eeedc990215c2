"""Holding the RTL to the golden executor."""

from typing import Any, NamedTuple

import numpy as np

from dstc_model.compiler import Job
from dstc_model.config import Config
from dstc_model.encoding.batch import Timing
from dstc_model.errors import VerificationError
from dstc_model.isa.executor import Faulted, Memory, Undefined, effects
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES, lines_for
from dstc_model.isa.registers import CAUSES, Fault, Launch
from dstc_model.timing.cycles import Counts

from .compiled import CompiledAccelerator, Report


class Expected(NamedTuple):
    fault: Fault | None
    """`None` if the program has no defined result."""
    memory: Memory
    counters: dict[str, int]
    """Those that do not depend on timing."""
    counts: Counts
    """Of the core's steps, without their cycles."""


def expect(config: Config, image: Memory, launch: Launch) -> Expected:
    memory, counts = image.copy(), Counts(config)
    counters = dict.fromkeys(("products", "steps", "bytes_read", "bytes_written"), 0)
    counters["bytes_read"] = LINE_BYTES * lines_for(8 * INSTRUCTION_BYTES * launch.length)
    try:
        for _, lines, steps, tile, *_ in effects(config, memory, launch):
            direction = "bytes_read" if tile is None else "bytes_written"
            counters[direction] += LINE_BYTES * lines
            if tile is not None:
                counts.add(tile[0], Timing(0, 0))
            if steps is not None:
                a, b = (np.bitwise_count(bitmaps).astype(np.int64) for bitmaps in steps[1:])
                counters["steps"] += len(a)
                counters["products"] += int(a @ b)
    except Faulted as error:
        return Expected(error.fault, memory, {}, counts)
    except Undefined:
        return Expected(None, memory, {}, counts)
    return Expected(Fault.NONE, memory, counters, counts)


def compare(config: Config, expected: Expected, memory: Memory, report: Report) -> None:
    """Raise at the first difference. After a fault, the output region may hold anything."""
    prefix = f"the RTL ({config}) differs from the golden executor"
    if expected.fault not in (None, report.fault):
        raise VerificationError(f"{prefix}: it ended with {report.fault!r}, not {expected.fault!r}")
    if expected.fault is Fault.NONE and len(wrong := np.flatnonzero(memory != expected.memory)):
        raise VerificationError(f"{prefix} in {len(wrong)} bytes, first at {wrong[0]:#x}")
    shared_out = sum(report.counters[f"{cause}_cycles"] for cause in CAUSES)
    for name, count in (expected.counters | {"cycles": shared_out}).items():
        if report.counters[name] != count:
            raise VerificationError(
                f"{prefix}: it counted {report.counters[name]} {name}, not {count}"
            )


def run_checked(
    accelerator: CompiledAccelerator, image: Memory, launch: Launch, **bus: Any
) -> tuple[Expected, Report]:
    memory, expected = image.copy(), expect(accelerator.config, image, launch)
    report = accelerator.run(memory, launch, **bus)
    compare(accelerator.config, expected, memory, report)
    return expected._replace(memory=memory), report


def run_job(accelerator: CompiledAccelerator, job: Job, **bus: Any) -> tuple[Expected, Report]:
    """`run_checked` for the compiler's programs, which must have a result."""
    outcome, report = run_checked(accelerator, job.image, job.launch, **bus)
    if outcome.fault is not Fault.NONE:
        ending = (
            "has no defined result" if outcome.fault is None else f"ends with {outcome.fault!r}"
        )
        raise VerificationError(f"the program compiled for {job.config} {ending}")
    return outcome, report
