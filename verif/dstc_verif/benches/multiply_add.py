"""The multiplier and both adders against NumPy, on cases that lean toward the rare ones."""

from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge
from numpy.random import Generator

from dstc_model.config import ADD_LATENCY, DType
from dstc_model.golden import QUIET_NAN
from dstc_model.workloads import Array
from dstc_verif import jobs

from . import cover
from .launch import settings
from .streams import reset, start_clock

CASES_PER_JOB = 1000


def _patterns(random: Generator, bits: int, count: int) -> Array:
    """Random bits, often with runs of zeros or ones, or a lone one: ties and long carries."""
    full = (1 << bits) - 1
    value, (low, lower) = random.integers(0, full + 1, count), random.integers(0, bits, (2, count))
    run = full >> low
    shapes = value, value & run, value | run, value & ~run, value | ~run, run, ~run, 1 << low
    lone = (1 << lower) * (random.random(count) < 0.3)
    return np.asarray((np.choose(random.integers(0, len(shapes), count), shapes) ^ lone) & full)


def _floats(random: Generator, count: int) -> tuple[Array, Array, Array]:
    def sometimes(share: float, special: Array, ordinary: Array) -> Array:
        return np.where(random.random(count) < share, special, ordinary)

    def operand() -> Array:
        exponent = random.integers(-8, 34, count).clip(0, 31)
        fraction = sometimes(0.15, np.array(0), _patterns(random, 10, count))
        bits = random.integers(0, 2, count) << 15 | exponent << 10 | fraction
        return np.asarray(bits.astype(np.uint16).view(np.float16))

    a, b = operand(), operand()
    product = (a.astype(np.float32) * b).view(np.uint32).astype(np.int64)
    gap = sometimes(0.15, random.integers(-255, 256, count), random.integers(-28, 29, count))
    exponent = ((product >> 23 & 255) + sometimes(0.15, gap % 5 - 2, gap)).clip(0, 255)
    near = random.integers(0, 2, count) << 31 | exponent << 23 | _patterns(random, 23, count)
    nudge = random.integers(-(1 << 24), 1 << 24, count) >> random.integers(0, 26, count)
    bits = sometimes(0.25, (product ^ 1 << 31) + nudge, near).astype(np.uint32)
    corners = jobs.sums(random, (count,), DType.FP16, corners=1)
    return a, b, sometimes(0.1, corners, bits.view(np.float32))


def _integers(random: Generator, count: int) -> tuple[Array, Array, Array]:
    a, b = (_patterns(random, 8, count).astype(np.int8) for _ in range(2))
    signs = random.integers(0, 2, count) << 31
    return a, b, (_patterns(random, 32, count) ^ signs).astype(np.int32)


def _cover(a: Array, b: Array, old: Array, new: Array) -> dict[str, int]:
    product = a.astype(np.float64) * b
    exact = old + product  # wherever the two overlap, as they must for a tie
    if a.dtype == np.int8:
        return {"wrap_up": (exact > new).sum(), "wrap_down": (exact < new).sum()}
    beyond = np.nextafter(new, np.copysign(np.inf, exact - new).astype(np.float32))
    tie = np.isfinite(beyond) & (2 * exact == beyond.astype(np.float64) + new)
    points = {
        "tie_up": tie & (abs(new) > abs(exact)),
        "tie_down": tie & (abs(new) < abs(exact)),
        "round_to_next_binade": np.frexp(new)[1] > np.frexp(exact)[1],
        "exact_zero": new == 0,
        "deep_cancellation": (new != 0) & (abs(new) < abs(product) / 2**20),
        "product_absorbed": np.isfinite(old) & (new == old),
        "sum_absorbed": np.isfinite(product) & (new == product) & (old != 0),
        "subnormal_operands": np.maximum(abs(a), abs(b)) < np.finfo(a.dtype).smallest_normal,
        "subnormal_sum": (old != 0) & (abs(old) < np.finfo(old.dtype).smallest_normal),
        "infinity": np.isinf(new),
        "infinity_minus_infinity": np.isinf(old) & (product == -old),
    }
    return {point: hit.sum() for point, hit in points.items()}


@cocotb.test()
async def multiply_add_matches_numpy(dut: Any) -> None:
    config, extras = settings()
    random, count = np.random.default_rng(extras["seed"]), CASES_PER_JOB * extras["jobs"]
    with np.errstate(all="ignore"):
        a, b, old = (_floats if config.dtype is DType.FP16 else _integers)(random, count)
        skip = random.random(count) < 0.1
        present = (a != 0) & (b != 0) & ~skip
        new = old + a.astype(old.dtype) * b
        cover.record(_cover(a[present], b[present], old[present], new[present]))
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
