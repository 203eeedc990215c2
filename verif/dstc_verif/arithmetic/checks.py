"""The arithmetic units' Verilog against NumPy."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from dstc_model.errors import VerificationError
from dstc_model.workloads import Array
from dstc_verif.sim.multiply_adds import added, bits_of, exact_products, random_cases

from .units import SWEEP_LANES, Unit

HALVES = np.arange(2**16, dtype=np.uint16)
CHUNK = 50_000
"""Random cases made at a time: few enough to stay in the processor's cache."""


def sweep_multiplier(unit: Unit, firsts: Iterable[int] = range(2**16)) -> int:
    """Multiplies each of `firsts` with every FP16 number. Returns how many pairs were compared:
    those without a zero, which makes no product on any engine.
    """
    starts = HALVES[::SWEEP_LANES].copy()
    sums = np.zeros(len(starts), np.uint32)
    numbers = HALVES.view(np.float16).astype(np.float32)
    present = numbers != 0
    compared = 0
    for first in firsts:
        results = unit(np.full_like(starts, first), starts, sums)
        with np.errstate(invalid="ignore"):
            expected = bits_of(numbers[first] * numbers)
        counts = present & present[first]
        _compare(results, expected, counts, a=np.broadcast_to(first, HALVES.shape), b=HALVES)
        compared += int(np.count_nonzero(counts))
    return compared


def check_multiply_adds(unit: Unit, chunks: int, seed: int = 0) -> Counter[str]:
    """Runs `chunks * CHUNK` cases. Returns how many were of each hard kind."""
    rng = np.random.default_rng(seed)
    tally: Counter[str] = Counter()
    for _ in range(chunks):
        a, b, sums = random_cases(rng, CHUNK)
        expected, kinds = added(sums, exact_products(a, b))
        _compare(unit(a, b, sums), expected, True, a=a, b=b, sum=sums)
        tally.update({kind: int(np.count_nonzero(cases)) for kind, cases in kinds.items()})
    return tally


def _compare(results: Array, expected: Array, counts: Array | bool, **inputs: Array) -> None:
    wrong = (results != expected) & counts
    if wrong.any():
        n = wrong.argmax()
        case = ", ".join(f"{name} = {values[n]:#x}" for name, values in inputs.items())
        raise VerificationError(f"the RTL gave {results[n]:#x}, not {expected[n]:#x}, for {case}")
