"""The arithmetic units as Verilog under Verilator, called like NumPy functions."""

import ctypes
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from amaranth import Cat, Const, Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.arithmetic import added, multiplied
from dstc_hw.logic import delayed
from dstc_model.config.design import ADD_LATENCY, SUM_BITS
from dstc_model.config.operand_types import DType
from dstc_model.workloads import Array
from dstc_synth.export.verilog import export
from dstc_verif.sim.verilate import build_library

from .products import as_fp32

SWEEP_LANES = 16
"""Multipliers in one model. They share the cost of a simulated cycle, and of what they share."""

Unit = Callable[[Array, Array, Array], Array]
"""From the bits of `a`, `b` and the sums to the bits of the results."""


class _Bench(wiring.Component):
    a: Signal
    b: Signal
    sum: Signal
    results: Any

    def __init__(self, dtype: DType, lanes: int = 1) -> None:
        self._dtype = dtype
        operand, results = In(dtype.bits), Out(data.ArrayLayout(SUM_BITS, lanes))
        super().__init__({"a": operand, "b": operand, "sum": In(SUM_BITS), "results": results})


class _Multipliers(_Bench):
    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Verilator works out twice a cycle whatever follows an input, and once after a register.
        a, b = delayed(m, self.a, 1)[1], delayed(m, self.b, 1)[1]
        low = exact_log2(len(self.results))
        for lane, result in enumerate(self.results):
            own = Cat(Const(lane, low), b[low:])
            product = multiplied(m, self._dtype, a, own, f"multiplier_{lane}")
            m.d.comb += result.eq(as_fp32(product, self._dtype))
        return m


class MultiplyAdd(_Bench):
    def elaborate(self, platform: object) -> Module:
        m = Module()
        product = multiplied(m, self._dtype, self.a, self.b)
        m.d.comb += self.results.eq(added(m, self._dtype, self.sum, product))
        return m


def compiled_multipliers(dtype: DType) -> Unit:
    """For each case, `a` times the SWEEP_LANES bit patterns from `b` on. It ignores the sums."""
    return _compiled(_Multipliers(dtype, SWEEP_LANES), delay=1)


def compiled_multiply_add(dtype: DType) -> Unit:
    return _compiled(MultiplyAdd(dtype), delay=ADD_LATENCY - 1)


def _compiled(bench: _Bench, delay: int) -> Unit:
    lanes, driver = len(bench.results), Path(__file__).with_name("driver.cpp")
    defines = {"LANES": lanes, "DELAY": delay}
    run = build_library(export(bench, "bench"), "bench", driver, defines).run_cases
    types = np.uint16, np.uint16, np.uint32, np.uint32
    run.argtypes = [ctypes.c_int64, *(np.ctypeslib.ndpointer(each, flags="C") for each in types)]

    def unit(a: Array, b: Array, sums: Array) -> Array:
        assert a.shape == b.shape == sums.shape
        results = np.empty(sums.size * lanes, np.uint32)
        run(sums.size, np.asarray(a, np.uint16), np.asarray(b, np.uint16), sums, results)
        return results

    return unit
