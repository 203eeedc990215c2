"""`dstc verify`."""

from numbers import Integral
from typing import Unpack

from dstc_model.config import Config, HardwareOptions
from dstc_model.errors import InputError

SIMULATORS = "verilator", "icarus"
MAX_JOBS = 1000
MAX_SEED = 2**32 - 1


def verify(
    *,
    simulator: str = "verilator",
    seed: int = 1,
    jobs: int = 4,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, list[str]]:
    """Run a design's cocotb benches, and return each bench's tests, all of which passed.

    `jobs` scales the random stimulus. The first bench that fails raises `VerificationError`.
    """
    config, simulator = Config.of(**hardware), str(simulator).lower()
    if simulator not in SIMULATORS:
        raise InputError(f"unknown simulator {simulator!r}; use {' or '.join(SIMULATORS)}")
    for name, value, least, most in ("seed", seed, 0, MAX_SEED), ("jobs", jobs, 1, MAX_JOBS):
        if not isinstance(value, Integral) or not least <= value <= most:
            raise InputError(f"{name} is {value!r}; give a whole number from {least} to {most}")

    from dstc_verif.benches.suite import run_all

    return run_all(config, simulator, int(seed), int(jobs))
