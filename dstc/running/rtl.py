"""The back ends that simulate Verilog."""

import json
import warnings
from contextlib import ExitStack
from queue import Empty, SimpleQueue

from dstc.files.output import write_folder
from dstc_model.compiler import Job
from dstc_model.encoding.batch import Packets, Timing
from dstc_model.encoding.sums import Output
from dstc_model.encoding.worklist import Part, WorkList
from dstc_model.errors import DstcWarning
from dstc_model.isa.assembly import disassemble
from dstc_model.isa.executor import Memory
from dstc_model.isa.trace import trace
from dstc_model.schedule.plan import Plan
from dstc_model.timing.core.cycles import Counts, timing
from dstc_model.timing.totals import Totals
from dstc_model.workloads import Workload
from dstc_verif.accelerator.checks import run_job
from dstc_verif.accelerator.compiled import CompiledAccelerator
from dstc_verif.sim.compiled import CompiledCore

from .backends import Result, Watch
from .parallel import in_threads, processors


def core_rtl(workload: Workload, plan: Plan, watch: Watch) -> Result:
    """Simulate the core. It is idle between tiles, so parallel simulators' counts add up."""
    config, work, output = plan.config, WorkList(workload, plan), Output(workload, plan)
    counts, idle = Counts(config), SimpleQueue[CompiledCore]()
    with ExitStack() as cores, ExitStack() as threads:  # which must end before their cores do
        idle.put(cores.enter_context(CompiledCore(config, watch.wave)))  # which builds it

        def simulate(part: Part) -> tuple[Part, Packets, Timing]:
            try:
                core = idle.get_nowait()
            except Empty:
                core = cores.enter_context(CompiledCore(config))
            results, taken = core.run(part.batch)
            idle.put(core)
            return part, results, taken

        parts = work.parts(drop_empty=config.engine.sparse)
        finished = in_threads(simulate, parts, 1 if watch.wave else processors())
        threads.callback(finished.close)
        for part, results, taken in finished:
            if taken != (modelled := timing(part.batch, config)):
                message = f"the RTL took {taken}, but the cycle model says {modelled}"
                warnings.warn(f"{message}; please report this", DstcWarning, stacklevel=2)
            output.store(part.tiles, results, part.group)
            counts.add(part.batch, taken)
            watch.progress(part.progress)
    return Result.of_core(plan, work, output, counts)


def accelerator_rtl(job: Job, latency: int, watch: Watch) -> tuple[Memory, Totals]:
    """A `Machine`. The cycles are the RTL's own counters; the others must equal the executor's."""
    with CompiledAccelerator(job.config, watch.wave) as accelerator:
        (_, memory, totals), report = run_job(
            accelerator, job, latency=latency, progress=watch.progress, marks=job.program.marks
        )
    totals.add_cycles([*report.readings, report.counters])
    if watch.emit:
        write_folder(watch.emit, job_files(job, memory))
    for line in trace(job.config, job.image, job.launch) if watch.trace else ():
        print(line, file=watch.trace)
    return memory, totals


def job_files(job: Job, memory_after: Memory) -> dict[str, str | bytes]:
    """What a test bench needs to run a job and check it."""
    facts = {
        "version": job.program.version,
        "config": job.config.options(),
        "registers": job.launch._asdict(),
    }
    return {
        "job.json": json.dumps(facts, indent=2) + "\n",
        "image.bin": job.image.tobytes(),
        "program.s": disassemble(job.program.code),
        "expected.bin": memory_after[job.launch.output_start : job.launch.output_end].tobytes(),
    }
