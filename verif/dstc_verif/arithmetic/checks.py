"""The arithmetic units' Verilog against NumPy."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import VerificationError
from dstc_model.workloads import Array
from dstc_verif.sim import multiply_adds as cases

from .units import SWEEP_LANES, Unit

CHUNK = 50_000
"""Random cases made at a time: few enough to stay in the processor's cache."""


@np.errstate(invalid="ignore")
def sweep_multiplier(unit: Unit, dtype: DType, firsts: Iterable[int] | None = None) -> int:
    """Multiplies each of `firsts`, or every operand, with every operand. Returns how many pairs
    were compared: those without a zero, which makes no product on any engine.
    """
    every = np.arange(1 << dtype.bits, dtype=f"u{dtype.operand.itemsize}")
    starts = every[::SWEEP_LANES].copy()
    sums = np.zeros(len(starts), np.uint32)
    numbers = every.view(dtype.operand).astype(np.float32)
    present = numbers != 0
    compared = 0
    for first in range(len(every)) if firsts is None else firsts:
        results = unit(np.full_like(starts, first), starts, sums)
        expected, counts = cases.bits_of(numbers[first] * numbers), present & present[first]
        _compare(results, expected, counts, a=np.broadcast_to(first, every.shape), b=every)
        compared += int(np.count_nonzero(counts))
    return compared


def sweep_exponents(unit: Unit, dtype: DType, of_sums: Iterable[int] = range(256)) -> int:
    """Every pair of the operands' exponents, with a sum of each of these, and random fractions."""
    rng, compared = np.random.default_rng(0), 0
    pairs = np.indices((cases.exponents_of(dtype),) * 2).reshape(2, -1)
    for exponent in of_sums:
        a, b = cases.operands(rng, pairs, dtype)
        signs = rng.integers(0, 2, len(a)) << 31
        sums = np.asarray(signs | exponent << 23 | cases.fractions(rng, 23, len(a)), np.uint32)
        _check(unit, dtype, a, b, sums)
        compared += len(sums)
    return compared


def check_multiply_adds(unit: Unit, dtype: DType, chunks: int, seed: int = 0) -> Counter[str]:
    """Runs `chunks * CHUNK` cases. Returns how many were of each hard kind."""
    rng = np.random.default_rng(seed)
    tally: Counter[str] = Counter()
    for _ in range(chunks):
        kinds = _check(unit, dtype, *cases.random_cases(rng, CHUNK, dtype))
        tally.update({kind: int(np.count_nonzero(which)) for kind, which in kinds.items()})
    return tally


def _check(unit: Unit, dtype: DType, a: Array, b: Array, sums: Array) -> dict[str, Array]:
    expected, kinds = cases.added(sums, cases.exact_products(a, b, dtype), dtype)
    _compare(unit(a, b, sums), expected, True, a=a, b=b, sum=sums)
    return kinds


def _compare(results: Array, expected: Array, counts: Array | bool, **inputs: Array) -> None:
    wrong = (results != expected) & counts
    if wrong.any():
        n = wrong.argmax()
        case = ", ".join(f"{name} = {values[n]:#x}" for name, values in inputs.items())
        raise VerificationError(f"the RTL gave {results[n]:#x}, not {expected[n]:#x}, for {case}")
