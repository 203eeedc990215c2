"""The core's Verilog under Verilator, with no Python in the clock loop."""

import ctypes
import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.encoding.batch import Batch, Packets, Timing
from dstc_model.encoding.packing import packs
from dstc_model.errors import VerificationError
from dstc_synth.export.verilog import module_name, top_verilog

from .verilate import build_library, wave_flags

_Triple = ctypes.c_void_p * 3


class _Job(ctypes.Structure):
    _fields_ = (
        ("tiles", ctypes.c_int64),
        *((name, ctypes.c_void_p) for name in ("starts", "packs")),
        *((name, _Triple) for name in "abcd"),
        *((name, ctypes.c_int64) for name in ("d_capacity", "two_four")),
        *((name, ctypes.c_int64) for name in ("stall_percent", "seed", "patience")),
        *((name, ctypes.c_int64) for name in ("cycles", "active", "stalls")),
    )


class CompiledCore:
    """One simulated core, which keeps its state from batch to batch. Use it in a `with`.

    `verilog` replaces the generated design, for netlists and mutants.
    """

    def __init__(
        self, config: Config, wave: Path | None = None, verilog: str | None = None
    ) -> None:
        self._config = config
        defines = {
            "TILE": config.tile,
            "BYTES": config.dtype.bits // 8,
            "BEAT_SUMS": config.multipliers // 2,
            "TWO_FOUR": int(config.engine.two_four),
        }
        flags, driver = wave_flags(wave), Path(__file__).with_name("core_driver.cpp")
        verilog = verilog or top_verilog(config)
        self._library = build_library(verilog, module_name(config), driver, defines, flags)
        self._library.open_core.restype = ctypes.c_void_p
        self._handle = ctypes.c_void_p(self._library.open_core(os.fsencode(wave or "")))
        self.stalls = 0
        """Cycles so far in which a result was held back."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.close_core(self._handle)

    def run(self, batch: Batch, stall_percent: int = 0, seed: int = 1) -> tuple[Packets, Timing]:
        """With `stall_percent`, each stream idles or pushes back at random."""
        config = self._config
        capacity = batch.tiles * config.beats
        d = Packets(
            np.zeros(batch.tiles + 1, np.int64),
            np.empty(capacity, np.int64),
            np.empty((capacity, config.multipliers // 2), np.uint32),
        )
        # No stream rests longer than a full window of dense steps takes, with every hazard.
        patience = 1000 + 2 * ADD_LATENCY * (config.window or 8) * config.tile**2
        sides = batch.sides_sent(config.tile)
        streams = [_pointers(*each) for each in (*sides, batch.c, d)]
        firsts = packs(batch, config)
        cuts = batch.starts.ctypes.data, firsts.ctypes.data
        job = _Job(batch.tiles, *cuts, *streams, capacity, batch.two_four)
        job.stall_percent, job.seed, job.patience = stall_percent, seed, patience
        if status := self._library.run_batch(self._handle, ctypes.byref(job)):
            fault = (f"moved nothing for {patience} cycles", "gave results that no tile asked for")
            raise VerificationError(
                f"the RTL ({config}) {fault[status - 1]}, at cycle {job.cycles}"
            )
        self.stalls += job.stalls
        taken = d.starts[-1]
        return Packets(d.starts, d.beat[:taken], d.sums[:taken]), Timing(job.cycles, job.active)


def _pointers(*arrays: Any) -> Any:
    assert all(array.flags.c_contiguous for array in arrays)
    return _Triple(*(array.ctypes.data for array in arrays))
