"""Adding up what the golden executor does, for each section of a program."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from dstc_model.config import Config
from dstc_model.isa.effect import Effect
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES, lines_for
from dstc_model.isa.registers import CAUSES, Launch
from dstc_model.timing.core.cycles import lane_products
from dstc_model.workloads import Indices


@dataclass
class SectionTotals:
    """What a run of instructions adds to the hardware's `counters`, and what the core did."""

    counters: Counter[str]
    lane_products: Indices
    tiles: int = 0


class Totals:
    """A section starts at each instruction in `marks`, as each operation of a graph does."""

    def __init__(self, config: Config, launch: Launch, marks: Sequence[int] = ()) -> None:
        self._config, self._marks, self._position = config, set(marks), 0
        fetched = (lines_for(8 * INSTRUCTION_BYTES * n) for n in (0, *marks, launch.length))
        self.sections = [
            SectionTotals(
                Counter(
                    products=0,
                    steps=0,
                    bytes_read=LINE_BYTES * (end - first),
                    bytes_written=0,
                    clipped=0,
                ),
                np.zeros((config.rows, config.cols), np.int64),
            )
            for first, end in pairwise(fetched)
        ]
        self._current = 0

    @property
    def counters(self) -> dict[str, int]:
        names = self.sections[0].counters
        return {name: sum(each.counters[name] for each in self.sections) for name in names}

    def add(self, effect: Effect) -> None:
        """The next instruction's. These counts do not depend on timing."""
        self._current += self._position in self._marks
        self._position += 1
        section = self.sections[self._current]
        section.counters["bytes_read"] += LINE_BYTES * effect.lines * (not effect.tile)
        section.counters["bytes_written"] += effect.written
        section.counters["clipped"] += effect.clipped
        if effect.tile:
            products = lane_products(effect.tile.batch, self._config)
            section.tiles += 1
            section.lane_products += products
            section.counters["steps"] += effect.tile.batch.steps - 1  # less the one that ends it
            section.counters["products"] += int(products.sum())

    def add_cycles(self, readings: Sequence[Mapping[str, int]]) -> None:
        """The counters of cycles, as they stood at each mark and at the end."""
        spans = pairwise([Counter[str](), *readings])
        for section, (before, after) in zip(self.sections, spans, strict=True):
            spent = {name: after[name] - before[name] for name in (f"{c}_cycles" for c in CAUSES)}
            section.counters.update(spent, cycles=sum(spent.values()))
