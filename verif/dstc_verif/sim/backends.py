"""Running a work list on the core: on its simulated Verilog, checked, or on the models alone."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding import answers as golden
from dstc_model.encoding.batch import Packets, Timing
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import DstcWarning, VerificationError
from dstc_model.timing import cycles
from dstc_model.timing.counts import Counts

from .compiled import CompiledCore

Progress = Callable[[float], object]
"""Takes the share of the job that was just finished."""


def run_rtl(work: WorkList, progress: Progress, wave: Path | None = None) -> Counts:
    config = work.config
    tally = Counts(config)
    with CompiledCore(config, wave) as core:
        for part in work.parts(drop_empty=config.engine.sparse, two_four=promise(work)):
            results, timing = core.run(part.batch)
            check(results, golden.results(part.batch, config), config, tally.tiles)
            if timing != (modelled := cycles.timing(part.batch, results, config)):
                message = f"the RTL took {timing}, but the cycle model says {modelled}"
                warnings.warn(f"{message}; please report this", DstcWarning, stacklevel=2)
            part.store(results)
            tally.add(part.batch, results, timing)
            progress(part.progress)
    return tally


def run_model(work: WorkList, progress: Progress) -> Counts:
    config, two_four = work.config, promise(work)
    tally = Counts(config)
    # A baseline's time does not depend on its operands, so its empty steps need not be made.
    shortcut = not config.engine.sparse and not work.has_c
    for part in work.parts(drop_empty=config.engine.sparse or shortcut, two_four=two_four):
        results = golden.results(part.batch, config)
        part.store(results)
        timing = Timing(0, 0) if shortcut else cycles.timing(part.batch, results, config)
        tally.add(part.batch, results, timing)
        progress(part.progress)
    if shortcut:
        busy, active = map(int, cycles.baseline_tile(np.array(work.depth), config, two_four))
        tally.transfer_cycles += work.tiles - tally.tiles  # an untouched tile drains one beat
        tally.tiles, tally.steps = work.tiles, work.tiles * work.depth
        tally.cycles = work.tiles * (busy + 1) + tally.transfer_cycles
        tally.active_cycles = work.tiles * active
    return tally


def promise(work: WorkList) -> bool:
    """Whether the engine is told that B obeys 2:4."""
    return work.config.engine.two_four and work.two_four


def check(got: Packets, expected: Packets, config: Config, first_tile: int = 0) -> None:
    """Raise, naming the first difference, unless every beat and every bit is the same."""
    prefix = f"the RTL ({config}) differs from the golden model"
    if not (
        np.array_equal(got.starts, expected.starts) and np.array_equal(got.beat, expected.beat)
    ):
        raise VerificationError(f"{prefix}: it drained other beats than those touched")
    if (wrong := got.sums != expected.sums).any():
        tile, row, col = (
            np.broadcast_to(c, wrong.shape)[wrong][0] for c in got.coordinates(config)
        )
        raise VerificationError(
            f"{prefix} in {wrong.sum()} sums, first in tile {first_tile + tile} at ({row}, {col}): "
            f"0x{got.sums[wrong][0]:08X} instead of 0x{expected.sums[wrong][0]:08X}"
        )
