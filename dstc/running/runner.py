"""The one path of every workload: plan it, run it, and compare the result with the reference."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from itertools import count
from math import prod
from pathlib import Path
from pkgutil import resolve_name
from threading import Event
from typing import NamedTuple, Unpack, cast

import numpy as np

from dstc.files.energy import read_energy_table
from dstc.files.output import check_folder, check_writable, replacing
from dstc_model.config import Config, HardwareOptions, Top, choose
from dstc_model.errors import InputError, VerificationError
from dstc_model.golden.reference import reference
from dstc_model.pruning import parse_pruning, prune
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Matrix, Workload
from dstc_synth.energy.events import with_shares
from dstc_synth.energy.variety import variety

from .backends import Backend, Watch
from .latency import checked_latency
from .options import BackendName, RunOptions
from .parallel import in_threads, processors
from .patterns import patterns
from .progress import progress_bar
from .result import Run
from .scheduling import Scheduler

BACKENDS = {
    (BackendName.GOLDEN, Top.CORE): "backends:golden",
    (BackendName.GOLDEN, Top.ACCELERATOR): "backends:golden",
    (BackendName.MODEL, Top.CORE): "backends:core_model",
    (BackendName.MODEL, Top.ACCELERATOR): "backends:accelerator_model",
    (BackendName.RTL, Top.CORE): "rtl:core_rtl",
    (BackendName.RTL, Top.ACCELERATOR): "rtl:accelerator_rtl",
}
"""By name, so that the models run without importing any hardware."""
MAX_LAYERS_AT_ONCE = 8


class _Planned(NamedTuple):
    workload: Workload
    name: str
    plan: Plan
    notes: list[str]


class Runner:
    """Checks the options once, and then runs any number of workloads with them."""

    def __init__(self, **options: Unpack[RunOptions]) -> None:
        own = RunOptions.__annotations__.keys() - HardwareOptions.__annotations__.keys()
        hardware = {key: value for key, value in options.items() if key not in own}
        self.config = Config.of(**cast(HardwareOptions, hardware))
        self.backend = choose(BackendName, options.get("backend") or BackendName.RTL, "backend")
        self.latency = checked_latency(options.get("latency"), self.config)
        self._energy_table = read_energy_table(options.get("energy_table"))
        pruning = options.get("prune")
        self.pruning = None if pruning is None else parse_pruning(pruning)
        self._progress = options.get("progress", False)
        self._scheduler = Scheduler(self.config, options, self.latency)
        self._watch, self._numbers = self._checked_watch(options), count(1)
        run = resolve_name(f"{__package__}.{BACKENDS[self.backend, self.config.top]}")
        timed = self.latency and self.backend is not BackendName.GOLDEN
        self._run: Backend = partial(run, latency=self.latency) if timed else run

    def run(self, workload: Workload, name: str) -> Run:
        planned = self._plan(workload, name)
        first = " (a design's first run builds it)" if self.backend is BackendName.RTL else ""
        with progress_bar(f"{name} on the {self.backend}{first}", 1, self._progress) as bar:
            return self._perform(planned, bar.update)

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
        if self.pruning is not None:
            workload = prune(workload, self.pruning)
        return _Planned(workload, name, *self._scheduler.plan(workload, name))

    def _perform(self, planned: _Planned, progress: Callable[[float], object]) -> Run:
        workload, name, plan, notes = planned
        wave, emit, number = self._watch.wave, self._watch.emit, next(self._numbers)
        if number > 1:  # a network's later layers
            wave, emit = (
                wave and wave.with_stem(f"{wave.stem}.{number}"),
                emit and emit / str(number),
            )
        with replacing(wave) if wave else nullcontext() as scratch:
            watch = replace(self._watch, progress=progress, wave=scratch, emit=emit)
            result = self._run(workload, plan, watch)

        expected = reference(workload, self.config.dtype)
        wrong = expected.difference(result.output)
        if not wrong and result.useful_macs not in (None, expected.products):
            wrong = f"its count of products: {result.useful_macs} instead of {expected.products}"
        if wrong:
            raise VerificationError(
                f"{name}: the result of the {self.backend} backend ({self.config}) differs from "
                f"the reference in {wrong}"
            )
        a, b = workload.operands
        result = replace(result, useful_macs=expected.products, notes=(*notes, *result.notes))
        if result.events:
            events = with_shares(self.config, result.events, variety(workload, plan))
            result = replace(result, events=events)
        return Run(
            name=name,
            config=self.config,
            backend=str(self.backend),
            verified=self.backend is BackendName.RTL,
            latency=self.latency,
            mnk=workload.mnk,
            groups=workload.groups,
            densities=(_density(a), _density(b)),
            patterns=patterns(workload),
            energy_table=self._energy_table,
            **vars(result),
        )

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


def _density(values: Matrix) -> float:
    stored = values if isinstance(values, np.ndarray) else values.data
    return int(np.count_nonzero(stored)) / prod(values.shape)
