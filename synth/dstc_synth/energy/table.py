"""A run's energy, as its counts of events times a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isqrt, sqrt
from pathlib import Path
from typing import NamedTuple, TypeAlias

from dstc_model.config import Config, Top
from dstc_model.config.design import DEFAULT_SCRATCHPAD

DEFAULT_TABLE = Path(__file__).with_name("sky130.json")
MEMORIES = {"scratchpad": "scratchpad_byte", "memory": "memory_byte"}
"""The accelerator's two further blocks, each with its one event."""

Blocks: TypeAlias = Mapping[str, Mapping[str, float]]
"""For each block, the picojoules that each event costs it."""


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


def with_variety(events: dict[str, int], of_a: float = 1, of_b: float = 1) -> dict[str, int]:
    """The events that move values count once more, as far as those values differ."""
    both = (of_a + of_b) / 2
    shares = {"active": both, "a_value": of_a, "b_value": of_b, "product": both}
    return events | {f"varied_{name}": round(events[name] * each) for name, each in shares.items()}


EVENTS = tuple(with_variety(dict.fromkeys(CoreEvents._fields, 0)))


class Basis(NamedTuple):
    source: str
    scaled_from: Config | None
    """The core whose prices stand in, if the table lacks the design."""


@dataclass(frozen=True)
class EnergyTable:
    source: str
    cores: Mapping[Config, Blocks]
    memories: Mapping[str, float]
    """By event. A scratchpad's is for the default size."""

    def energy(self, config: Config, events: Mapping[str, int]) -> dict[str, float]:
        """Picojoules by block."""
        known = self._nearest(config)
        sizes = {name: size / _sizes(known)[name] for name, size in _sizes(config).items()}
        energy = {
            block: sum(pj * sizes[event] * events[event] for event, pj in costs.items())
            for block, costs in self.cores[known].items()
        }
        if config.top is Top.ACCELERATOR:
            energy |= {block: self.memories[one] * events[one] for block, one in MEMORIES.items()}
            energy["scratchpad"] *= sqrt(config.scratchpad / DEFAULT_SCRATCHPAD)
        return energy

    def basis(self, config: Config) -> Basis:
        known = self._nearest(config)
        covered = known == config.core and config.scratchpad == DEFAULT_SCRATCHPAD
        return Basis(self.source, None if covered else known)

    def _nearest(self, config: Config) -> Config:
        def likeness(known: Config) -> tuple[bool, ...]:
            return (
                known == config.core,
                known.engine == config.engine,
                known.engine.sparse == config.engine.sparse,
                known.dtype == config.dtype,
                known.dtype.floating == config.dtype.floating,
            )

        return max(self.cores, key=likeness)


def _sizes(config: Config) -> dict[str, int]:
    """What each event's energy is taken to grow with."""
    lanes, bits = config.multipliers, config.dtype.bits
    sizes = CoreEvents(lanes, lanes, config.tile * bits, bits, bits, product=1, beat=lanes)
    return with_variety(sizes._asdict())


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
        "scratchpad_byte": loaded + steps * 2 * piece_bits // 8,
        "memory_byte": loaded + counters["bytes_written"],
    }
