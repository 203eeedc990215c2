"""A run's energy, as its counts of events times a table."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import sqrt
from pathlib import Path
from typing import NamedTuple, TypeAlias

from dstc_model.config import Config, Top
from dstc_model.config.design import DEFAULT_SCRATCHPAD

from .events import SHARES, CoreEvents

DEFAULT_TABLE = Path(__file__).with_name("sky130.json")
MEMORIES = {"scratchpad": "scratchpad_byte", "memory": "memory_byte"}
"""The accelerator's two further blocks, each with its one event."""

Blocks: TypeAlias = Mapping[str, Mapping[str, float]]
"""For each block, the picojoules that each event costs it."""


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
    return sizes._asdict() | {name: getattr(sizes, whole) for name, whole in SHARES.items()}
