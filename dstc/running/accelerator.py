"""Runs with `--top accelerator`: compiling, `--emit`, `--trace`, and the checked simulation."""

import json
import os
from pathlib import Path
from typing import Any, TextIO

from dstc.files.output import StrPath, write_folder
from dstc_model.compiler import Job, compile_workload
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import InputError
from dstc_model.golden.plan import Plan
from dstc_model.isa.assembly import disassemble
from dstc_model.isa.executor import Memory
from dstc_model.isa.instructions import VERSION
from dstc_model.isa.registers import CAUSES
from dstc_model.isa.trace import trace as listing
from dstc_model.workloads import Workload
from dstc_verif.accelerator.checks import check_output, run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.sim.backends import Progress

from .result import ACCELERATOR_BREAKDOWN, TRAFFIC


class AcceleratorRunner:
    """A network's layers after the first are emitted into numbered folders within `emit`."""

    def __init__(self, emit: StrPath | None, trace: TextIO | None) -> None:
        self._emit, self._trace, self._runs = None if emit is None else Path(emit), trace, 0
        if self._emit:
            existing = next(each for each in (self._emit, *self._emit.parents) if each.exists())
            if not existing.is_dir() or not os.access(existing, os.W_OK):
                raise InputError(f"{existing}: is not a writable folder; emit into another")
        if trace is not None and not hasattr(trace, "write"):
            raise InputError(f"trace is {trace!r}; give an open text file, such as sys.stdout")

    def run(
        self, workload: Workload, plan: Plan, progress: Progress, wave: Path | None
    ) -> dict[str, Any]:
        """The fields of a `Run` that come from the hardware. Counts are the RTL's own counters."""
        job, work = compile_workload(workload, plan), WorkList(workload, plan)
        with CompiledAccelerator(plan.config, wave) as accelerator:
            outcome, report = run_job(accelerator, job, progress=progress)
        output, counters = job.output(outcome.memory), report.counters
        check_output(output, work)
        self._runs += 1
        if self._emit:
            folder = self._emit / str(self._runs) if self._runs > 1 else self._emit
            write_folder(folder, job_files(job, outcome.memory))
        if self._trace is not None:
            for line in listing(job.config, job.image, job.launch):
                print(line, file=self._trace)
        return {
            "output": output,
            "cycles": counters["cycles"],
            "useful_macs": counters["products"],
            # A convolution's grid can have more tiles than its lowered matrix.
            "dropped_steps": max(work.tiles, outcome.tally.tiles) * work.depth - counters["steps"],
            "breakdown": {
                ACCELERATOR_BREAKDOWN[cause]: counters[f"{cause}_cycles"] for cause in CAUSES
            },
            "lane_products": outcome.tally.lane_products,
            "traffic": {name: counters[name] for name in TRAFFIC},
        }


def job_files(job: Job, memory_after: Memory) -> dict[str, str | bytes]:
    """What a test bench needs to run a job and check it."""
    facts = {"version": VERSION, "config": job.config.options(), "registers": job.launch._asdict()}
    return {
        "job.json": json.dumps(facts, indent=2) + "\n",
        "image.bin": job.image.tobytes(),
        "program.s": disassemble(job.program),
        "expected.bin": memory_after[job.output_region].tobytes(),
    }
