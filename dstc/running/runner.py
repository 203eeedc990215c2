"""The one path of every layer and compiled program: run it, and check it by the reference."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from threading import Event
from typing import Any, NamedTuple, Unpack, cast

import numpy as np

from dstc.files.energy import read_energy_table
from dstc.files.output import check_folder, check_writable, replacing
from dstc.files.prunings import read_pruner
from dstc_model.compiler import Job, compile_workload
from dstc_model.config import Config, Top, choose
from dstc_model.errors import InputError, VerificationError
from dstc_model.golden.graph import Observer, evaluate_graph
from dstc_model.golden.limits import wrapped_sums
from dstc_model.golden.reference import Reference, reference
from dstc_model.graph.operations import Graph
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Array, Workload
from dstc_synth.energy.events import with_shares
from dstc_synth.energy.variety import variety

from .backends import ESTIMATED, Backend, Result, Watch
from .facts import Expectation, OperandFacts
from .latency import checked_latency
from .machines import Machine
from .options import BackendName, RunOptions, hardware_of
from .parallel import in_threads, processors
from .progress import progress_bar
from .result import Run
from .scheduling import Scheduler

CORES = {
    BackendName.GOLDEN: "backends:golden",
    BackendName.MODEL: "backends:core_model",
    BackendName.RTL: "rtl:core_rtl",
}
MACHINES = {
    BackendName.GOLDEN: "machines:executor",
    BackendName.MODEL: "machines:model",
    BackendName.RTL: "rtl:accelerator_rtl",
}
"""Both go by name, so that the models run without importing any hardware."""
MAX_LAYERS_AT_ONCE = 8


class _Planned(NamedTuple):
    workload: Workload
    name: str
    plan: Plan
    notes: list[str]


class Runner:
    """Checks the options once, and then runs any number of workloads with them."""

    def __init__(self, config: Config | None = None, /, **options: Unpack[RunOptions]) -> None:
        self.config = config or Config.of(**hardware_of(options))
        self.backend = choose(BackendName, options.get("backend") or BackendName.RTL, "backend")
        self.latency = checked_latency(options.get("latency"), self.config)
        self._energy_table = read_energy_table(options.get("energy_table"))
        self.pruner = read_pruner(options.get("prune"), self.config)
        self._progress = options.get("progress", False)
        self._scheduler = Scheduler(self.config, options, self.latency)
        self._watch, self._numbers = self._checked_watch(options), count(1)
        self._core: Backend = resolve_name(f"{__package__}.{CORES[self.backend]}")
        self._machine: Machine = resolve_name(f"{__package__}.{MACHINES[self.backend]}")

    def run(self, workload: Workload, name: str) -> Run:
        self.pruner.check_layers([name])
        planned = self._plan(workload, name)
        with self._progress_bar(name) as bar:
            return self._perform(planned, bar.update)

    def run_graph(
        self, graph: Graph, job: Job, name: str, observe: Observer
    ) -> tuple[dict[int, Array], list[Run]]:
        """Run a graph's program. Return each output's sums, and a run for each operation."""
        program, expected, rows = job.program, {}, []
        for number, evaluated in enumerate(evaluate_graph(graph, job.inputs, self.config.dtype)):
            observe(number, evaluated)
            if number in program.outputs:
                expected[number] = Reference(evaluated.result, evaluated.products)
            if number in program.starts:
                rows.append(Expectation.of(graph[number], evaluated, self.config))
        with self._progress_bar(name) as bar, self._watching(bar.update) as watch:
            memory, totals = self._machine(job, cast(int, self.latency), watch)
        outputs = {n: np.asarray(region.read(memory)) for n, region in program.outputs.items()}
        for number, sums in outputs.items():
            self._refuse(f"{name}: {graph[number].name!r}", expected[number].difference(sums))
        nothing = np.empty(0, self.config.dtype.sum)
        return outputs, [
            self._reported(row, Result.of_accelerator(self.config, nothing, section, row.steps))
            for row, section in zip(rows, totals.sections, strict=True)
        ]

    def run_all(self, workloads: Iterable[tuple[Workload, str]]) -> Iterator[Run]:
        """Independent workloads with their names, on all cores. The runs come in order."""
        stopped = Event()

        def go_on(share: float) -> None:
            if stopped.is_set():
                raise CancelledError

        # Files are numbered in the order of the runs, and isl serves one thread at a time.
        watched = self._watch.wave or self._watch.emit or self._watch.trace
        in_turn = watched or self.backend is BackendName.GOLDEN
        threads = 1 if in_turn else min(processors(), MAX_LAYERS_AT_ONCE)
        planned = (self._plan(*each) for each in workloads)
        return in_threads(lambda each: self._perform(each, go_on), planned, threads, stopped)

    def _plan(self, workload: Workload, name: str) -> _Planned:
        workload = self.pruner(workload, name)
        if wrapped := wrapped_sums(workload, self.config.dtype):
            raise InputError(
                f"{name}: {wrapped:,} sum(s) do not fit 32 bits, and would wrap round; "
                "split K and add up the results in more bits, or use a float --dtype"
            )
        return _Planned(workload, name, *self._scheduler.plan(workload, name))

    def _perform(self, planned: _Planned, progress: Callable[[float], object]) -> Run:
        workload, name, plan, notes = planned
        with self._watching(progress) as watch:
            # The golden model also takes schedules that no program can follow.
            if self.latency is None or self.backend is BackendName.GOLDEN:
                result = self._core(workload, plan, watch)
            else:
                job = compile_workload(workload, plan)
                memory, totals = self._machine(job, self.latency, watch)
                (section,) = totals.sections
                # A convolution's grid can have more tiles than its lowered matrix.
                steps = plan.steps * max(plan.tiles, section.tiles) // plan.tiles
                result = Result.of_accelerator(self.config, job.output(memory), section, steps)

        expected = reference(workload, self.config.dtype)
        self._refuse(name, expected.difference(result.output))
        if result.useful_macs not in (None, expected.products):
            counts = f"{result.useful_macs} instead of {expected.products}"
            self._refuse(name, f"its count of products: {counts}")
        mixed = variety(workload.operands, self.config.dtype, plan.mapping.swap)
        row = Expectation(name, OperandFacts.of([workload]), expected.products, mixed)
        return self._reported(row, replace(result, notes=(*notes, *result.notes)))

    def _refuse(self, name: str, difference: str | None) -> None:
        if difference:
            raise VerificationError(
                f"{name}: the result of the {self.backend} backend ({self.config}) differs from "
                f"the reference in {difference}"
            )

    def _reported(self, row: Expectation, result: Result) -> Run:
        estimated = self.latency is not None and self.backend is BackendName.MODEL
        result = replace(
            result,
            useful_macs=row.products,
            notes=result.notes + (ESTIMATED,) * estimated,
            events=result.events and with_shares(self.config, result.events, row.variety),
        )
        return Run(
            name=row.name,
            config=self.config,
            backend=str(self.backend),
            verified=self.backend is BackendName.RTL,
            latency=self.latency,
            energy_table=self._energy_table,
            compiled=row.compiled,
            **row.facts._asdict(),
            **vars(result),
        )

    def _progress_bar(self, name: str) -> Any:
        first = " (a design's first run builds it)" if self.backend is BackendName.RTL else ""
        return progress_bar(f"{name} on the {self.backend}{first}", 1, self._progress)

    @contextmanager
    def _watching(self, progress: Callable[[float], object]) -> Iterator[Watch]:
        wave, emit, number = self._watch.wave, self._watch.emit, next(self._numbers)
        if number > 1:  # a network's later layers or parts
            wave = wave and wave.with_stem(f"{wave.stem}.{number}")
            emit = emit and emit / str(number)
        with replacing(wave) if wave else nullcontext() as scratch:
            yield replace(self._watch, progress=progress, wave=scratch, emit=emit)

    def _checked_watch(self, options: RunOptions) -> Watch:
        """Refuse now what could not be written after a long run."""
        wave, emit = (
            None if p is None else Path(p) for p in (options.get("wave"), options.get("emit"))
        )
        trace, simulated = options.get("trace"), self.backend is BackendName.RTL
        if (emit or trace is not None) and self.config.top is not Top.ACCELERATOR:
            raise InputError(
                "the bare core runs no program to emit or trace; add --top accelerator"
            )
        if (emit or trace is not None) and not simulated:
            raise InputError(
                f"the {self.backend} backend has no program to emit or trace; use the rtl backend"
            )
        if trace is not None and not hasattr(trace, "write"):
            raise InputError(f"trace is {trace!r}; give an open text file, such as sys.stdout")
        if emit:
            check_folder(emit)
        if wave:
            if not simulated:
                raise InputError(f"{wave}: the model has no waveform; use the rtl backend")
            from dstc_verif.sim.verilate import wave_flags

            wave_flags(wave)
            check_writable(wave)
        return Watch(wave=wave, emit=emit, trace=trace)
