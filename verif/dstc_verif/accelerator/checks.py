"""Holding the RTL to the golden executor, and a compiled job to the golden model."""

from typing import Any, NamedTuple

import numpy as np

from dstc_model.compiler import Job
from dstc_model.config import Config
from dstc_model.encoding.batch import Timing
from dstc_model.encoding.pieces import bits_of
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import VerificationError
from dstc_model.isa.executor import Faulted, Memory, Undefined, effects
from dstc_model.isa.instructions import INSTRUCTION_BYTES, Store
from dstc_model.isa.memory import LINE_BYTES, lines_for
from dstc_model.isa.registers import CAUSES, Fault, Launch
from dstc_model.timing.counts import Counts
from dstc_model.workloads import Array, Matrix
from dstc_verif.sim.backends import run_model

from .compiled import CompiledAccelerator, Report


class Expected(NamedTuple):
    fault: Fault | None
    """`None` if the program has no defined result."""
    memory: Memory
    counters: dict[str, int]
    """Those that do not depend on timing."""
    tally: Counts
    """Of the core's steps, without their cycles."""


def expect(config: Config, image: Memory, launch: Launch) -> Expected:
    memory, tally = image.copy(), Counts(config)
    counters = dict.fromkeys(("products", "steps", "bytes_read", "bytes_written"), 0)
    counters["bytes_read"] = LINE_BYTES * lines_for(8 * INSTRUCTION_BYTES * launch.length)
    try:
        for instruction, lines, steps, tile in effects(config, memory, launch):
            direction = "bytes_written" if isinstance(instruction, Store) else "bytes_read"
            counters[direction] += LINE_BYTES * lines
            if tile is not None:
                tally.add(*tile, Timing(0, 0))
            if steps is not None:
                a, b = (np.bitwise_count(bitmaps).astype(np.int64) for bitmaps in steps[1:])
                counters["steps"] += len(a)
                counters["products"] += int(a @ b)
    except Faulted as error:
        return Expected(error.fault, memory, {}, tally)
    except Undefined:
        return Expected(None, memory, {}, tally)
    return Expected(Fault.NONE, memory, counters, tally)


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


def check_output(output: Matrix, work: WorkList) -> None:
    """Against the core's own golden path, which shares no program, slab or im2col with this one."""
    run_model(work, lambda share: None)
    if not all(map(np.array_equal, _entries(output), _entries(work.output()))):
        raise VerificationError(f"the result on {work.config} differs from the golden model")


def _entries(values: Matrix) -> list[Array]:
    if isinstance(values, np.ndarray):
        return [bits_of(values)]
    kept = np.flatnonzero(bits_of(values.data))
    kept = kept[np.lexsort((values.col[kept], values.row[kept]))]
    return [values.row[kept], values.col[kept], bits_of(values.data)[kept]]
