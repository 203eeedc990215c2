"""The latency of the memory that the accelerator runs on, in its model and on the RTL alike."""

from numbers import Integral

from dstc_model.config import Config, Top
from dstc_model.config.design import MAX_LATENCY, MEMORY_LATENCY
from dstc_model.errors import InputError


def checked_latency(given: object, config: Config) -> int | None:
    """The memory's latency in cycles, once checked, or None for the bare core."""
    wrapped = config.top is Top.ACCELERATOR
    if given is None:
        return MEMORY_LATENCY if wrapped else None
    if not wrapped:
        raise InputError("the bare core has no memory, and so no latency; add --top accelerator")
    if given is not True and isinstance(given, Integral) and 1 <= int(given) <= MAX_LATENCY:
        return int(given)
    raise InputError(f"latency is {given!r}; give 1 to {MAX_LATENCY:,} whole cycles")
