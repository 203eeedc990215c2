"""Random multiply-adds, weighted toward what adders get wrong, and NumPy's answers to them."""

import numpy as np

from dstc_model.config.operand_types import QUIET_NAN
from dstc_model.workloads import Array

_SPECIAL_SUMS = [0, 1, 0x007FFFFF, 0x00800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, QUIET_NAN]


def exact_products(a: Array, b: Array) -> Array:
    """Two FP16 significands fit in one of FP32, and so do their exponents."""
    with np.errstate(invalid="ignore"):
        return a.view(np.float16).astype(np.float32) * b.view(np.float16).astype(np.float32)


def bits_of(numbers: Array) -> Array:
    return np.where(np.isnan(numbers), np.uint32(QUIET_NAN), numbers.view(np.uint32))


def random_cases(rng: np.random.Generator, count: int) -> tuple[Array, Array, Array]:
    """The bits of non-zero operands `a` and `b`, and of the sums."""
    a, b = _operands(rng, count), _operands(rng, count)
    product = exact_products(a, b).view(np.uint32).astype(np.int64)
    exponent = product >> 23 & 255
    fraction = _fractions(rng, 23, count)
    # A sum whose last place is twice the product's lowest set bit makes a tie.
    significand = product | 1 << 23
    lowest = np.bitwise_count((significand & -significand) - 1)
    nudge = rng.integers(-(2**24), 2**24, count) >> rng.integers(0, 28, count)
    magnitudes = [
        (exponent + lowest + 1).clip(0, 254) << 23 | fraction,
        (exponent + rng.integers(-28, 29, count)).clip(0, 254) << 23 | fraction,
        product + nudge,  # cancels, when the signs differ
        rng.integers(0, 256, count) << 23 | fraction,
        rng.choice(_SPECIAL_SUMS, count),
    ]
    kind = rng.choice(len(magnitudes), count, p=[0.2, 0.35, 0.3, 0.08, 0.07])
    sums = rng.integers(0, 2, count) << 31 | np.choose(kind, magnitudes) & 0x7FFFFFFF
    return a, b, sums.astype(np.uint32)


def added(sums: Array, products: Array) -> tuple[Array, dict[str, Array]]:
    """The bits of the rounded totals, and which cases are of each hard kind."""
    old = sums.view(np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        total = old + products
        wide = old.astype(np.float64) + products  # exact wherever a tie is possible
        half_way = wide.view(np.uint64) & 2**29 - 1 == 2**28
        kinds = {
            "ties": half_way & (wide - old == products) & (wide - products == old),
            "cancelling 12 bits or more": np.abs(total) < np.abs(products) / 2**12,
            "cancelling to zero": total == 0,
            "with an infinity or a NaN": ~np.isfinite(total),
            "with a zero or subnormal sum": np.abs(old) < np.finfo(np.float32).tiny,
        }
    return bits_of(total), kinds


def _operands(rng: np.random.Generator, count: int) -> Array:
    exponent = rng.integers(-3, 32, count).clip(0)
    magnitude = np.maximum(exponent << 10 | _fractions(rng, 10, count), 1)
    return np.asarray(rng.integers(0, 2, count) << 15 | magnitude, np.uint16)


def _fractions(rng: np.random.Generator, bits: int, count: int) -> Array:
    """Random bits, half of them with a run of zeros or ones at one end, for long carries."""
    full = 2**bits - 1
    run = full >> rng.integers(0, bits, count)
    value, flips = rng.integers(0, full + 1, count), rng.integers(0, 8, count)
    run = np.where(flips & 1, run, ~run)
    shaped = np.where(flips & 2, value | run, value & run)
    return np.where(flips & 4, shaped & full, value)
