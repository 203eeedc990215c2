"""The multiplier and the adder against NumPy."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.sim import Simulator

from dstc_hw.arithmetic import Adder, Multiplier, circuits_of
from dstc_model.config.design import ADD_LATENCY
from dstc_model.config.operand_types import BF16, DTYPES, FP8E4M3, FP8E5M2, FP16, INT8, UINT8

NAN = 0x7FC00000
CASES = 3000


def multiply_add(dtype, a, b, sums, skips=None):
    """The hardware's `sums + a * b`, as bits, with a new case on every cycle."""
    m = Module()
    m.submodules.multiplier = multiplier = Multiplier(dtype)
    m.submodules.adder = adder = Adder(dtype, bypass=skips is not None)
    m.d.comb += adder.product.eq(multiplier.product)
    results = []

    async def bench(ctx):
        for cycle in range(len(sums) + ADD_LATENCY - 1):
            if cycle < len(sums):
                ctx.set(multiplier.a, int(a[cycle]))
                ctx.set(multiplier.b, int(b[cycle]))
                ctx.set(adder.sum, int(sums[cycle]))
                if skips is not None:
                    ctx.set(adder.skip, int(skips[cycle]))
            results.append(ctx.get(adder.result))
            await ctx.tick()

    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return np.array(results[ADD_LATENCY - 1 :], np.uint32)


@np.errstate(invalid="ignore")
def products(a, b, dtype=FP16):
    return a.view(dtype.operand).astype(dtype.exact) * b.view(dtype.weight).astype(dtype.exact)


@np.errstate(all="ignore")
def expected(dtype, a, b, sums):
    total = (sums.view(dtype.sum) + products(a, b, dtype)).astype(dtype.sum)
    return np.where(np.isnan(total), np.uint32(NAN), total.view(np.uint32))


def bits(numbers):
    return np.asarray(numbers, np.float32).view(np.uint32)


def fractions(rng, width, count):
    """Random bits, often with a run of zeros or ones at either end: ties and long carries."""
    full = 2**width - 1
    low = full >> rng.integers(0, width + 1, count)
    value = rng.integers(0, full + 1, count)
    shapes = [value, value & low, value | low, value & ~low, value | ~low, low, ~low]
    return np.choose(rng.integers(0, len(shapes), count), shapes) & full


def operands(rng, count):
    """Non-zero FP16 numbers, a fifth of them subnormal."""
    exponent = rng.integers(-6, 32, count).clip(0)
    magnitude = np.maximum(exponent << 10 | fractions(rng, 10, count), 1)
    return (rng.integers(0, 2, count) << 15 | magnitude).astype(np.uint16)


def sums_near(rng, a, b, spread):
    """Sums whose exponents are within `spread` of the products'."""
    exponent = (bits(products(a, b)) >> 23 & 255) + rng.integers(-spread, spread + 1, len(a))
    magnitude = exponent.clip(0, 255) << 23 | fractions(rng, 23, len(a))
    return (rng.integers(0, 2, len(a)) << 31 | magnitude).astype(np.uint32)


def check(dtype, a, b, sums):
    np.testing.assert_array_equal(multiply_add(dtype, a, b, sums), expected(dtype, a, b, sums))


@pytest.mark.parametrize("spread", [2, 28, 200])
def test_fp16_rounds_to_nearest_even(spread):
    rng = np.random.default_rng(spread)
    a, b = operands(rng, CASES), operands(rng, CASES)
    check(FP16, a, b, sums_near(rng, a, b, spread))


def test_fp16_cancels_any_number_of_bits():
    rng = np.random.default_rng(0)
    a, b = operands(rng, CASES), operands(rng, CASES)
    nudge = rng.integers(-(2**24), 2**24, CASES) >> rng.integers(0, 26, CASES)
    check(FP16, a, b, (bits(-products(a, b)) + nudge).astype(np.uint32))


def test_fp16_corners():
    halves = [0x0001, 0x03FF, 0x0400, 0x3C00, 0x7BFF, 0x7C00, 0x7C01, 0x7E00]
    singles = [0, 1, 0x007FFFFF, 0x00800000, 0x27800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000]
    singles += [0x7F800001, NAN, 0x7FFFFFFF]
    a, b, sums = np.meshgrid(
        np.array(halves + [half | 1 << 15 for half in halves], np.uint16),
        np.array(halves, np.uint16),
        np.array(singles + [single | 1 << 31 for single in singles], np.uint32),
    )
    check(FP16, a.ravel(), b.ravel(), sums.ravel())


def test_bf16_at_the_ends_of_fp32():
    largest, smallest = float(np.finfo(np.float32).max), 2.0**-149
    cases = [
        (2.0**64, 2.0**64, 0.0, np.inf),
        (2.0**64, 2.0**64, -largest, 2.0**104),  # the product alone would overflow
        (2.0**51, 2.0**52, largest, np.inf),  # a tie, and the even side is past the end
        (2.0**100, -(2.0**100), np.inf, np.inf),
        (2.0**-75, 2.0**-75, 0.0, 0.0),
        (2.0**-75, 2.0**-75, smallest, 2 * smallest),
        (2.0**-133, -(2.0**-133), 0.0, -0.0),
        (2.0**-133, 2.0**-16, -smallest, 0.0),
        (2.0**-133, -(2.0**-16), 2.0**-126, 2.0**-126 - smallest),
    ]
    a, b, sums, totals = bits(cases).T
    np.testing.assert_array_equal(multiply_add(BF16, a >> 16, b >> 16, sums), totals)


@pytest.mark.parametrize("dtype", [INT8, UINT8])
def test_int8_wraps(dtype):
    rng = np.random.default_rng(0)
    a, b = fractions(rng, 8, (2, CASES)).astype(np.uint8)
    check(dtype, a, b, fractions(rng, 32, CASES).astype(np.uint32))


@pytest.mark.parametrize("dtype", DTYPES)
def test_skip_keeps_every_bit_whatever_the_product(dtype):
    rng = np.random.default_rng(0)
    a, b = operands(rng, CASES), operands(rng, CASES)
    sums = np.where(rng.random(CASES) < 0.5, sums_near(rng, a, b, 2), sums_near(rng, a, b, 300))
    skips = rng.random(CASES) < 0.7
    a[skips & (rng.random(CASES) < 0.2)] = 0
    if dtype.bits == 8:
        a, b = (np.asarray(each >> 8 | 1, np.uint8) for each in (a, b))
    np.testing.assert_array_equal(
        multiply_add(dtype, a, b, sums, skips), np.where(skips, sums, expected(dtype, a, b, sums))
    )


@pytest.mark.parametrize("dtype", [FP8E4M3, FP8E5M2])
def test_a_store_rounds_to_fp8_on_and_beside_every_tie(dtype):
    tops = np.arange(2**13, dtype=np.uint32) << 19  # the sign, the exponent and four more bits
    sums = np.concatenate([tops - 1, tops, tops + 1])
    sums = sums[np.isin(sums >> 23 & 255, [0, 1, *range(105, 146), 254, 255])]
    m, sum_, got = Module(), Signal(32), []
    narrowed, overflowed = circuits_of(dtype).narrow(m, sum_)

    async def bench(ctx):
        for each in sums.tolist():
            ctx.set(sum_, each)
            got.append((ctx.get(narrowed), ctx.get(overflowed)))

    simulator = Simulator(m)
    simulator.add_testbench(bench)
    simulator.run()
    with np.errstate(all="ignore"):
        wanted = sums.view(np.float32).astype(dtype.operand)
    overflows = np.isfinite(sums.view(np.float32)) & ~np.isfinite(wanted)
    wanted[np.isnan(wanted)] = np.nan
    assert got == list(zip(wanted.view(np.uint8).tolist(), overflows.tolist(), strict=True))
