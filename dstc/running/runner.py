"""The one path by which every command runs a workload."""

import sys
from contextlib import nullcontext
from math import prod
from pathlib import Path
from typing import Any, Unpack, cast

import numpy as np
from tqdm import tqdm

from dstc.files.output import check_writable, replacing
from dstc_model.config import Config, HardwareOptions, Top, choose
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import InputError
from dstc_model.golden.plan import Arrangement, Plan
from dstc_model.pruning import parse_pruning, prune
from dstc_model.workloads import Gemm, Matrix, Workload
from dstc_verif.sim import backends
from dstc_verif.sim.verilate import wave_flags

from .accelerator import AcceleratorRunner
from .options import BackendName, RunOptions
from .patterns import patterns
from .result import CORE_BREAKDOWN, Run
from .scheduling import Scheduler


class Runner:
    """Checks the options once, and then runs any number of workloads with them."""

    def __init__(self, **options: Unpack[RunOptions]) -> None:
        own = RunOptions.__annotations__.keys() - HardwareOptions.__annotations__.keys()
        hardware = {key: value for key, value in options.items() if key not in own}
        self.config = Config.of(**cast(HardwareOptions, hardware))
        self.backend = choose(BackendName, options.get("backend") or BackendName.RTL, "backend")
        pruning, wave = options.get("prune"), options.get("wave")
        self.pruning = None if pruning is None else parse_pruning(pruning)
        self._progress = options.get("progress", False)
        schedule = options.get("schedule_file"), options.get("tune")
        self._scheduler = Scheduler(self.config, *schedule, self._progress)
        emit, trace = options.get("emit"), options.get("trace")
        self._accelerator = None
        if self.config.top is Top.ACCELERATOR:
            if self.backend is BackendName.MODEL:
                raise InputError("the accelerator has no exact cycle model; use the rtl backend")
            self._accelerator = AcceleratorRunner(emit, trace)
        elif emit is not None or trace is not None:
            raise InputError(
                "the bare core runs no program to emit or trace; add --top accelerator"
            )
        self._wave = None if wave is None else Path(wave)
        self._waves = 0
        if self._wave:
            if self.backend is not BackendName.RTL:
                raise InputError(f"{wave}: the model has no waveform; use the rtl backend")
            wave_flags(self._wave)
            check_writable(self._wave)

    def run(self, workload: Workload, name: str, mapping: Arrangement | None = None) -> Run:
        if self.pruning is not None:
            workload = prune(workload, self.pruning)
        if mapping is None:
            plan, notes = self._scheduler.plan(workload, name)
        else:
            plan, notes = Plan(mapping, self.config, workload.mnk), []
        with self._bar(name) as bar, self._next_wave() as wave:
            if self._accelerator:
                measured = self._accelerator.run(workload, plan, bar.update, wave)
            else:
                measured = self._run_core(WorkList(workload, plan), bar.update, wave, notes)
        a, b = (workload.a, workload.b) if isinstance(workload, Gemm) else (workload.x, workload.w)
        return Run(
            name=name,
            config=self.config,
            backend=str(self.backend),
            verified=self.backend is BackendName.RTL,
            mnk=workload.mnk,
            groups=workload.groups,
            densities=(_density(a), _density(b)),
            notes=tuple(notes),
            patterns=patterns(workload),
            **measured,
        )

    def _run_core(
        self, work: WorkList, progress: backends.Progress, wave: Path | None, notes: list[str]
    ) -> dict[str, Any]:
        """The fields of a `Run` that come from the core. It may add to `notes`."""
        if self.backend is BackendName.MODEL:
            tally = backends.run_model(work, progress)
        else:
            tally = backends.run_rtl(work, progress, wave)
        if self.config.engine.two_four and not work.two_four:
            notes.append("B does not obey 2:4, so inner24 ran dense; prune to 2:4 for its 2x")
        active, moving = tally.active_cycles, tally.transfer_cycles
        spent = active, tally.cycles - active - moving, moving
        return {
            "output": work.output(),
            "cycles": tally.cycles,
            "useful_macs": int(tally.lane_products.sum()),
            "dropped_steps": work.tiles * work.depth - tally.steps,
            "breakdown": dict(zip(CORE_BREAKDOWN, spent, strict=True)),
            "lane_products": tally.lane_products,
        }

    def _bar(self, name: str) -> "tqdm[Any]":
        """On a terminal at once; in a log, only for long work, and seldom."""
        pause = 0 if sys.stderr.isatty() else 60
        first = " (a design's first run builds it)" if self.backend is BackendName.RTL else ""
        return tqdm(
            desc=f"{name} on the {self.backend}{first}",
            total=1.000001,  # the shares may add up to a rounding error over one
            bar_format="{desc} {percentage:3.0f}% {bar:20} {elapsed}<{remaining}",
            disable=not self._progress,
            leave=False,
            delay=pause,
            mininterval=max(pause, 0.2),
        )

    def _next_wave(self) -> Any:
        """A network's layers after the first get numbered files."""
        if self._wave is None:
            return nullcontext()
        self._waves += 1
        number = f".{self._waves}" if self._waves > 1 else ""
        return replacing(self._wave.with_stem(self._wave.stem + number))


def _density(values: Matrix) -> float:
    stored = values if isinstance(values, np.ndarray) else values.data
    return int(np.count_nonzero(stored)) / prod(values.shape)
