"""The events that an energy table prices."""

from collections.abc import Mapping
from math import isqrt
from typing import NamedTuple

from dstc_model.config import Config


class CoreEvents(NamedTuple):
    cycle: int
    active: int
    """Cycles in which the array starts products."""
    step: int
    a_value: int
    b_value: int
    """Non-zeros that the core is sent."""
    product: int
    beat: int


class Variety(NamedTuple):
    """Each runs from 0, if the non-zeros are all alike, to 1, if they are random."""

    a: float = 1
    b: float = 1
    sign: float = 1
    """Of the products."""


SHARES = {
    f"{kind}_{whole}": whole
    for kind, wholes in {
        "lone": ("a_value", "b_value", "product"),
        "varied": ("active", "a_value", "b_value", "product"),
        "signed": ("product",),
    }.items()
    for whole in wholes
}
"""Gates switch when a value changes. Each of these is the share of a counted event that does so."""
EVENTS = *CoreEvents._fields, *SHARES
TRAFFIC = {"read_byte": "bytes_read", "written_byte": "bytes_written"}
"""The further events of the accelerator's own logic, and the counter of each."""


def with_shares(config: Config, counts: dict[str, int], variety: Variety) -> dict[str, int]:
    def zeros(event: str, places: int) -> float:
        return 1 - counts[event] / max(places, counts[event], 1)

    in_steps, both = config.tile * counts["step"], (variety.a + variety.b) / 2
    shares = {
        "lone_a_value": zeros("a_value", in_steps),
        "lone_b_value": zeros("b_value", in_steps),
        "lone_product": zeros("product", config.multipliers * counts["active"]),
        "varied_active": both,
        "varied_a_value": variety.a,
        "varied_b_value": variety.b,
        "varied_product": both,
        "signed_product": variety.sign,
    }
    return counts | {name: round(counts[whole] * shares[name]) for name, whole in SHARES.items()}


def accelerator_events(config: Config, counters: Mapping[str, int]) -> dict[str, int]:
    """From its counters alone, so that firmware could do the same.

    None counts values or beats. Steps are taken to be alike and square, and beats to fill the
    core's overhead. A step reads a whole piece of each side, however few its non-zeros.
    """
    steps, products, loaded = counters["steps"], counters["products"], counters["bytes_read"]
    core = CoreEvents(
        cycle=counters["cycles"],
        active=counters["active_cycles"],
        step=steps,
        a_value=isqrt(products * steps),
        b_value=isqrt(products * steps),
        product=products,
        beat=counters["core_cycles"],
    )
    piece_bits = config.tile * (config.dtype.bits + 1)
    return core._asdict() | {
        **{event: counters[counter] for event, counter in TRAFFIC.items()},
        "scratchpad_byte": loaded + steps * 2 * piece_bits // 8,
        "memory_byte": loaded + counters["bytes_written"],
    }
