"""Holding the RTL to the golden executor."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dstc_model.compiler import Job
from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_model.isa.executor import Faulted, Memory, Undefined, effects
from dstc_model.isa.registers import CAUSES, Fault, Launch
from dstc_model.timing.totals import Totals

from .compiled import CompiledAccelerator, Report


class Expected(NamedTuple):
    fault: Fault | None
    """`None` if the program has no defined result."""
    memory: Memory
    totals: Totals
    """Of the whole job only if it has no fault."""


def expect(config: Config, image: Memory, launch: Launch, marks: Sequence[int] = ()) -> Expected:
    memory, totals = image.copy(), Totals(config, launch, marks)
    try:
        for effect in effects(config, memory, launch):
            totals.add(effect)
    except Faulted as error:
        return Expected(error.fault, memory, totals)
    except Undefined:
        return Expected(None, memory, totals)
    return Expected(Fault.NONE, memory, totals)


def compare(config: Config, expected: Expected, memory: Memory, report: Report) -> None:
    """Raise at the first difference. After a fault, the output region may hold anything."""
    prefix = f"the RTL ({config}) differs from the golden executor"
    if expected.fault not in (None, report.fault):
        raise VerificationError(f"{prefix}: it ended with {report.fault!r}, not {expected.fault!r}")
    if expected.fault is Fault.NONE and len(wrong := np.flatnonzero(memory != expected.memory)):
        raise VerificationError(f"{prefix} in {len(wrong)} bytes, first at {wrong[0]:#x}")
    shared_out = sum(report.counters[f"{cause}_cycles"] for cause in CAUSES)
    counters = expected.totals.counters if expected.fault is Fault.NONE else {}
    for name, count in (counters | {"cycles": shared_out}).items():
        if report.counters[name] != count:
            raise VerificationError(
                f"{prefix}: it counted {report.counters[name]} {name}, not {count}"
            )


def run_checked(
    accelerator: CompiledAccelerator,
    image: Memory,
    launch: Launch,
    marks: Sequence[int] = (),
    **bus: Any,
) -> tuple[Expected, Report]:
    memory, expected = image.copy(), expect(accelerator.config, image, launch, marks)
    report = accelerator.run(memory, launch, marks=marks, **bus)
    compare(accelerator.config, expected, memory, report)
    return expected._replace(memory=memory), report


def run_job(accelerator: CompiledAccelerator, job: Job, **options: Any) -> tuple[Expected, Report]:
    """`run_checked` for the compiler's programs, which must have a result."""
    outcome, report = run_checked(accelerator, job.image, job.launch, **options)
    if outcome.fault is not Fault.NONE:
        ending = (
            "has no defined result" if outcome.fault is None else f"ends with {outcome.fault!r}"
        )
        raise VerificationError(f"the program compiled for {accelerator.config} {ending}")
    return outcome, report
