"""The float multipliers on every pair of operands, and multiply-adds in bulk, in the Verilog."""

from collections.abc import Iterator

from dstc_model.config.operand_types import DTYPES, DType
from dstc_verif.sim.multiply_adds import leaves_fp32

from .checks import CHUNK, check_multiply_adds, sweep_exponents, sweep_multiplier
from .units import compiled_multipliers, compiled_multiply_add

MULTIPLY_ADDS = {16: 100_000_000, 8: 10_000_000}
"""By the width of the operands."""


def sign_off() -> list[dict[str, str]]:
    """Runs the full checks and returns a table's rows. A mismatch is a VerificationError."""
    return [
        {"check": name, "cases": f"{cases:,}", "mismatches": "0"}
        for dtype in DTYPES
        if dtype.floating
        for name, cases in _checks(dtype)
    ]


def _checks(dtype: DType) -> Iterator[tuple[str, int]]:
    unit, cases = compiled_multiply_add(dtype), MULTIPLY_ADDS[dtype.bits]
    if leaves_fp32(dtype):
        compared = sweep_exponents(unit, dtype)
        yield f"{dtype} multiply-add, every pair of exponents with every sum's", compared
    else:
        compared = sweep_multiplier(compiled_multipliers(dtype), dtype)
        yield f"{dtype} multiplier, every pair of non-zero operands", compared
    kinds = check_multiply_adds(unit, dtype, cases // CHUNK)
    yield f"{dtype} multiply-adds", cases
    yield from ((f"of those, {kind}", count) for kind, count in kinds.items())
