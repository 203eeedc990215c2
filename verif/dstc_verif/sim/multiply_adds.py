"""Random multiply-adds, weighted toward what adders get wrong, and NumPy's answers to them."""

import ml_dtypes
import numpy as np
from numpy.random import Generator

from dstc_model.config.operand_types import QUIET_NAN, DType
from dstc_model.workloads import Array

_SPECIAL_SUMS = [0, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, QUIET_NAN]
_SINGLE = np.finfo(np.float32)


def exponents_of(dtype: DType) -> int:
    """How many values an operand's exponent field has."""
    return 1 << int(ml_dtypes.finfo(dtype.operand).nexp)


def leaves_fp32(dtype: DType) -> bool:
    """Whether products reach the ends of the sums' range."""
    return float(ml_dtypes.finfo(dtype.operand).max) ** 2 > float(_SINGLE.max)


@np.errstate(invalid="ignore")
def exact_products(a: Array, b: Array, dtype: DType) -> Array:
    return a.view(dtype.operand).astype(np.float64) * b.view(dtype.operand).astype(np.float64)


def bits_of(numbers: Array) -> Array:
    return np.where(np.isnan(numbers), np.uint32(QUIET_NAN), numbers.view(np.uint32))


def random_cases(rng: Generator, count: int, dtype: DType) -> tuple[Array, Array, Array]:
    """The bits of non-zero operands `a` and `b`, and of the sums."""
    exponents = rng.integers(-3, exponents_of(dtype), (2, count)).clip(0)
    if leaves_fp32(dtype):
        # Half of the products are aimed at FP32's subnormals, or at its largest numbers.
        low, high = rng.integers(-155, -118, count), rng.integers(122, 130, count)
        partner = np.where(rng.random(count) < 0.6, low, high) + 2 * 127 - exponents[0]
        aimed = (partner >= 0) & (partner < 255)
        exponents[1] = np.where(aimed & (rng.random(count) < 0.8), partner, exponents[1])
    a, b = operands(rng, exponents, dtype)
    return a, b, sums_against(rng, exact_products(a, b, dtype))


def operands(rng: Generator, exponents: Array, dtype: DType) -> Array:
    """The bits of non-zero operands with these exponent fields."""
    places, shape = int(ml_dtypes.finfo(dtype.operand).nmant), exponents.shape
    magnitude = np.maximum(exponents << places | fractions(rng, places, shape), 1)
    signs = rng.integers(0, 2, shape) << dtype.bits - 1
    return np.asarray(signs | magnitude, f"u{dtype.operand.itemsize}")


@np.errstate(over="ignore", invalid="ignore")
def sums_against(rng: Generator, products: Array) -> Array:
    """For each product, the bits of a sum to which it is hard to add."""
    count, double = len(products), products.view(np.int64)
    exponent = (double >> 52 & 2047) - 1023 + 127
    fraction = fractions(rng, 23, count)
    # A sum whose last place is twice the product's lowest set bit makes a tie.
    significand = double >> 52 - 23 | 1 << 23
    lowest = np.bitwise_count((significand & -significand) - 1)
    nudge = rng.integers(-(2**24), 2**24, count) >> rng.integers(0, 28, count)
    magnitudes = [
        (exponent + lowest + 1).clip(0, 254) << 23 | fraction,
        (exponent + rng.integers(-28, 29, count)).clip(0, 254) << 23 | fraction,
        abs(np.abs(products).astype(np.float32).view(np.int32) + nudge),  # cancels, if signs differ
        rng.integers(0, 256, count) << 23 | fraction,
        rng.choice(_SPECIAL_SUMS, count),
    ]
    kind = rng.choice(len(magnitudes), count, p=[0.2, 0.35, 0.3, 0.08, 0.07])
    sums = rng.integers(0, 2, count) << 31 | np.choose(kind, magnitudes) & 0x7FFFFFFF
    return np.asarray(sums, np.uint32)


@np.errstate(over="ignore", invalid="ignore")
def added(sums: Array, products: Array, dtype: DType) -> tuple[Array, dict[str, Array]]:
    """The bits of the rounded totals, and which cases are of each hard kind.

    A double has over twice the digits of either term, so to round through it is to round once.
    """
    old = sums.view(np.float32)
    wide = old + products  # exact wherever a tie is possible
    total = wide.astype(np.float32)
    beyond = np.nextafter(total, np.copysign(np.inf, wide - total).astype(np.float32))
    half_way = np.isfinite(beyond) & (2 * wide == beyond.astype(np.float64) + total)
    kinds = {
        "ties": half_way & (wide - old == products) & (wide - products == old),
        "cancelling 12 bits or more": np.abs(wide) < np.abs(products) / 2**12,
        "cancelling to zero": wide == 0,
        "with an infinity or a NaN": ~np.isfinite(wide),
        "with a zero or subnormal sum": np.abs(old) < _SINGLE.tiny,
    }
    if leaves_fp32(dtype):
        kinds |= {
            "overflowing": np.isinf(total) & np.isfinite(wide),
            "brought back into range": np.isfinite(total) & (np.abs(products) > _SINGLE.max),
            "with a subnormal total": (total != 0) & (np.abs(total) < _SINGLE.tiny),
            "underflowing to zero": (total == 0) & (wide != 0),
        }
    return bits_of(total), kinds


def fractions(rng: Generator, bits: int, shape: int | tuple[int, ...]) -> Array:
    """Random bits, half of them with a run of zeros or ones at one end, for long carries."""
    full = 2**bits - 1
    run = full >> rng.integers(0, bits, shape)
    value, flips = rng.integers(0, full + 1, shape), rng.integers(0, 8, shape)
    run = np.where(flips & 1, run, ~run)
    shaped = np.where(flips & 2, value | run, value & run)
    return np.where(flips & 4, shaped & full, value)
