"""Adding up what the golden executor does."""

import numpy as np

from dstc_model.config import Config
from dstc_model.isa.executor import Effect
from dstc_model.isa.instructions import INSTRUCTION_BYTES
from dstc_model.isa.memory import LINE_BYTES, lines_for
from dstc_model.isa.registers import Launch
from dstc_model.timing.core.cycles import lane_products


class Totals:
    """The hardware's `counters` that do not depend on timing, and what its core did."""

    def __init__(self, config: Config, launch: Launch) -> None:
        self._config, self.tiles = config, 0
        self.lane_products = np.zeros((config.rows, config.cols), np.int64)
        self.counters = dict.fromkeys(("products", "steps", "bytes_read", "bytes_written"), 0)
        self.counters["bytes_read"] = LINE_BYTES * lines_for(8 * INSTRUCTION_BYTES * launch.length)

    def add(self, effect: Effect) -> None:
        direction = "bytes_written" if effect.tile else "bytes_read"
        self.counters[direction] += LINE_BYTES * effect.lines
        if effect.tile:
            products = lane_products(effect.tile.batch, self._config)
            self.tiles += 1
            self.lane_products += products
            self.counters["steps"] += effect.tile.batch.steps - 1  # less the one that ends it
            self.counters["products"] += int(products.sum())
