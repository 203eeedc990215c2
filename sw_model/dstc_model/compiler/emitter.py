"""What every lowering writes to: the program's constants, and its list of work."""

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.graph.operations import Operation
from dstc_model.isa.instructions import AnyStore, Bias, LoadBias
from dstc_model.workloads import Array, Indices

from .buffers import Buffer
from .constants import Constants
from .finishing import Finishing
from .work import Work

MAX_WORK = 1 << 23


class Emitter:
    def __init__(self, config: Config, origin: int) -> None:
        self.config, self.constants = config, Constants(config, origin)
        self.finishing = Finishing(config)
        self.work: list[Work] = []
        self.stores = 0

    def add(self, *work: Work) -> None:
        self.work += work
        if len(self.work) > MAX_WORK:
            raise InputError(f"the program would pass {MAX_WORK} instructions; split the job")

    def start_tile(self, sums: Array) -> None:
        """From these sums for the tile's rows and columns in use, in the shortest form."""
        bits = sums.view(np.uint32)
        if not bits.any():
            return
        if (bits == bits[:, :1]).all():
            form, bits = Bias.BY_ROW, bits[:, 0]
        else:
            form, bits = (
                Bias.WHOLE_ROWS,
                np.pad(bits, ((0, 0), (0, self.config.tile - bits.shape[1]))),
            )
            if (bits == bits[0]).all():
                form, bits = Bias.BY_COLUMN, bits[0]
        self.add(LoadBias(len(sums), form, self.constants.sums(bits)))

    def store(self, store: AnyStore) -> int:
        """Return how many the program has made, with this one."""
        self.add(store)
        self.stores += 1
        return self.stores

    def end_tile(
        self,
        operation: Operation,
        target: Buffer,
        strip: int,
        word: int,
        slots: Indices | None = None,
    ) -> None:
        """Finish the sums and store them. `slots` has each channel's row, if they were moved."""
        channels = slice(strip * self.config.tile, (strip + 1) * self.config.tile)
        self.add(*self.finishing.of(operation, channels, target.by_pixel, slots))
        target.stores[strip, word] = self.store(target.store(strip, word))
