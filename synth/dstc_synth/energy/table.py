"""A run's energy, as its counts of events times a table."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import sqrt
from pathlib import Path
from typing import NamedTuple, TypeAlias

from dstc_model.config import Config, Top
from dstc_model.config.design import DEFAULT_SCRATCHPAD

from .events import SHARES, TRAFFIC, CoreEvents

DEFAULT_TABLE = Path(__file__).with_name("sky130.json")
MEMORIES = {"scratchpad": "scratchpad_byte", "memory": "memory_byte"}
"""The accelerator's two further blocks, each with its one event."""

Blocks: TypeAlias = Mapping[str, Mapping[str, float]]
"""For each block, the picojoules that each event costs it."""


class Basis(NamedTuple):
    source: str
    scaled_from: Config | None
    """The design whose prices stand in, if the table lacks this one."""


@dataclass(frozen=True)
class EnergyTable:
    source: str
    cores: Mapping[Config, Blocks]
    memories: Mapping[str, float]
    """By event. A scratchpad's is for the default size."""
    accelerators: Mapping[Config, Blocks] = field(default_factory=dict)
    """Their own logic, without their cores. If there is none, that logic costs nothing."""

    def energy(self, config: Config, events: Mapping[str, int]) -> dict[str, float]:
        """Picojoules by block."""
        energy = defaultdict[str, float](float)
        for design, known in self._parts(config):
            sizes = {name: size / _sizes(known)[name] for name, size in _sizes(design).items()}
            for block, costs in {**self.cores, **self.accelerators}[known].items():
                energy[block] += sum(pj * sizes[each] * events[each] for each, pj in costs.items())
        if config.top is Top.ACCELERATOR:
            energy |= {block: self.memories[one] * events[one] for block, one in MEMORIES.items()}
            energy["scratchpad"] *= sqrt(config.scratchpad / DEFAULT_SCRATCHPAD)
        return dict(energy)

    def basis(self, config: Config) -> Basis:
        parts = self._parts(config)
        others = [known for design, known in parts if known != design]
        others += [parts[-1][1]] * (config.scratchpad != DEFAULT_SCRATCHPAD)
        return Basis(self.source, next(iter(others), None))

    def _parts(self, config: Config) -> list[tuple[Config, Config]]:
        """The core, and any logic around it, each with the table's nearest."""
        parts = [(config.core, _nearest(config.core, self.cores))]
        if config.top is Top.ACCELERATOR and self.accelerators:
            parts.append((config, _nearest(config, self.accelerators)))
        return parts


def _nearest(config: Config, designs: Iterable[Config]) -> Config:
    def likeness(known: Config) -> tuple[bool, ...]:
        return (
            known == config,
            known.engine == config.engine,
            known.engine.sparse == config.engine.sparse,
            known.dtype == config.dtype,
            known.dtype.floating == config.dtype.floating,
        )

    return max(designs, key=likeness)


def _sizes(config: Config) -> dict[str, int]:
    """What each event's energy is taken to grow with."""
    lanes, bits = config.multipliers, config.dtype.bits
    clocked = lanes if config.top is Top.CORE else 1  # queues and control are alike in all
    sizes = CoreEvents(clocked, clocked, config.tile * bits, bits, bits, product=1, beat=lanes)
    shares = {name: getattr(sizes, whole) for name, whole in SHARES.items()}
    return sizes._asdict() | shares | dict.fromkeys(TRAFFIC, 1)
