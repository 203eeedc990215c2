"""The FP16 multiplier on every pair of operands, and multiply-adds in bulk, through the Verilog."""

from .checks import CHUNK, check_multiply_adds, sweep_multiplier
from .units import compiled_multipliers, compiled_multiply_add

MULTIPLY_ADDS = 100_000_000


def sign_off() -> list[dict[str, str]]:
    """Runs the full checks and returns a table's rows. A mismatch is a VerificationError."""
    compared = sweep_multiplier(compiled_multipliers())
    kinds = check_multiply_adds(compiled_multiply_add(), MULTIPLY_ADDS // CHUNK)
    counts = {
        "FP16 multiplier, every pair of non-zero operands": compared,
        "FP16 multiply-adds": MULTIPLY_ADDS,
        **{f"of those, {kind}": count for kind, count in kinds.items()},
    }
    return [{"check": name, "cases": f"{n:,}", "mismatches": "0"} for name, n in counts.items()]
