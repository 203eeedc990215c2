"""`dstc verify`."""

from numbers import Integral
from typing import Unpack

from dstc_model.config import Config, HardwareOptions, choose
from dstc_model.errors import InputError
from dstc_verif.benches.suite import run_all

from .options import VERIFY, documented

MAX_JOBS = 1000
MAX_SEED = 2**32 - 1


@documented(VERIFY)
def verify(
    *,
    simulator: str = VERIFY["simulator"].default,
    seed: int = VERIFY["seed"].default,
    jobs: int = VERIFY["jobs"].default,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, list[str]]:
    """Run a design's cocotb benches, and return each bench's tests, all of which passed.

    The first bench that fails raises `VerificationError`.
    """
    config = Config.of(**hardware)
    simulator = choose(VERIFY["simulator"].choices or (), simulator, "simulator")
    for name, value, least, most in ("seed", seed, 0, MAX_SEED), ("jobs", jobs, 1, MAX_JOBS):
        if not isinstance(value, Integral) or not least <= value <= most:
            raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most}")
    return run_all(config, simulator, int(seed), int(jobs))
