"""The multiplier and both adders against NumPy, on cases that lean toward the rare ones."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import cocotb
import ml_dtypes
import numpy as np
from cocotb.triggers import RisingEdge
from numpy.random import Generator

from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.operand_types import FP16, QUIET_NAN, DType
from dstc_model.workloads import Array
from dstc_verif.sim import jobs
from dstc_verif.sim.multiply_adds import random_cases

from . import cover
from .launch import settings
from .streams import reset, start_clock

CASES_PER_JOB = 1000


def _cases(random: Generator, count: int, dtype: DType) -> list[Array]:
    """Operands and sums, each of which is now and then a zero or a corner."""
    a, b, old = random_cases(random, count, dtype if dtype.floating else FP16)
    a, b = (each.astype(f"u{dtype.operand.itemsize}") for each in (a, b))
    corners = [draw(random, (count,), dtype, density=0.9, corners=1) for draw in jobs.SIDES]
    corners.append(jobs.sums(random, (count,), dtype, corners=1))
    special = random.random((3, count)) < random.choice([0.02, 0.7], count, p=[0.85, 0.15])
    cases = [
        np.where(chosen, corner, bits.view(corner.dtype))
        for chosen, corner, bits in zip(special, corners, (a, b, old), strict=True)
    ]
    crossed = list(itertools.product(_SUMS[dtype.sum.name].specials, repeat=3))
    for n, case in enumerate(cases):
        case[: len(crossed)] = [each[n] for each in crossed]
    return cases


def _wraps(a: Array, b: Array, old: Array, new: Array) -> dict[str, Array]:
    exact = old + a.astype(np.int64) * b
    return {"wrap_up": exact > new, "wrap_down": exact < new}


def _roundings(a: Array, b: Array, old: Array, new: Array) -> dict[str, Array]:
    product = a.astype(np.float64) * b.astype(np.float64)
    exact = old + product  # wherever the two overlap, as they must for a tie
    beyond = np.nextafter(new, np.copysign(np.inf, exact - new).astype(np.float32))
    tie = np.isfinite(beyond) & (2 * exact == beyond.astype(np.float64) + new)
    return {
        "tie_up": tie & (abs(new) > abs(exact)),
        "tie_down": tie & (abs(new) < abs(exact)),
        "round_to_next_binade": np.frexp(new)[1] > np.frexp(exact)[1],
        "exact_zero": new == 0,
        "deep_cancellation": (new != 0) & (abs(new) < abs(product) / 2**20),
        "product_absorbed": np.isfinite(old) & (new == old),
        "sum_absorbed": np.isfinite(product) & (new == product) & (old != 0),
        "subnormal_operands": np.maximum(abs(a), abs(b)) < ml_dtypes.finfo(a.dtype).smallest_normal,
        "subnormal_sum": (old != 0) & (abs(old) < np.finfo(old.dtype).smallest_normal),
        "infinity": np.isinf(new),
        "infinity_minus_infinity": np.isinf(old) & (product == -old),
    }


class _Sums(NamedTuple):
    points: Callable[[Array, Array, Array, Array], dict[str, Array]]
    """The cases that hit each cover point."""
    specials: tuple[float, ...]
    """Values to try in every combination, of which chance alone would miss some."""


_SUMS = {
    "float32": _Sums(_roundings, (0.0, -0.0, 1, -1, np.inf, -np.inf, np.nan)),
    "int32": _Sums(_wraps, ()),
}


@cocotb.test()
async def multiply_add_matches_numpy(dut: Any) -> None:
    config, extras = settings()
    random, count = np.random.default_rng(extras["seed"]), CASES_PER_JOB * extras["jobs"]
    with np.errstate(all="ignore"):
        a, b, old = _cases(random, count, config.dtype)
        skip = random.random(count) < 0.1
        present = (a != 0) & (b != 0) & ~skip
        exact = config.dtype.exact
        new = (old + a.astype(exact) * b.astype(exact)).astype(old.dtype)
        points = _SUMS[config.dtype.sum.name].points(a, b, old, new)
    cover.record({point: hit[present].sum() for point, hit in points.items()})
    old_bits = old.view(np.uint32)
    kept = {"nan_kept": np.isnan(old), "minus_zero_kept": (old == 0) & (old_bits != 0)}
    cover.record({point: hit[~present].sum() for point, hit in kept.items()})
    new_bits = np.where(np.isnan(new), QUIET_NAN, new.view(np.uint32))
    results = np.where(present, new_bits, [0 * old_bits, old_bits]).T.tolist()
    cases = np.array([*(each.view(f"u{each.itemsize}") for each in (a, b)), old_bits, skip]).T

    start_clock(dut)
    await reset(dut)
    for cycle, case in enumerate([*cases.tolist(), *[[0] * 4] * (ADD_LATENCY - 1)]):
        dut.a.value, dut.b.value, dut.sum.value, dut.skip.value = case
        await RisingEdge(dut.clk)
        if (n := cycle - ADD_LATENCY + 1) >= 0:
            got = [int(dut.added.value), int(dut.bypassed.value)]
            assert got == results[n], f"a, b, sum, skip = {list(map(hex, cases[n]))}"
