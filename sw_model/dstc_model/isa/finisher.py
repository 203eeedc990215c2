"""The executor's way from a tile's sums to what a store writes, with the tables that this uses."""

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.workloads import Array

from . import activation
from .instructions import (
    EXPONENT_BITS,
    AnyStore,
    Finish,
    Row,
    ScaleBy,
    Scales,
    Store,
    StoreClip,
    StorePlain,
    Table,
)
from .registers import Undefined

UNSET = -1


class Finisher:
    def __init__(self, config: Config) -> None:
        self._dtype, self._tile = config.dtype, config.tile
        low, high = activation.unbounded(config.dtype)
        self._finish = self._nothing = Finish(low=low, high=high)
        self._sources, self._factors, self._zeros = np.full((3, config.tile), UNSET)
        self._table = np.full(256, UNSET)

    def set(self, instruction: Row | Scales | Finish | Table) -> None:
        match instruction:
            case Row(row, source, shift, multiplier, zero):
                self._sources[row], self._zeros[row] = source, zero
                self._factors[row] = shift << MULTIPLIER_BITS | multiplier
            case Scales(first, zero):
                factors = instruction.factors[: self._tile - first]
                entries = slice(first, first + len(factors))
                self._factors[entries], self._zeros[entries] = factors, zero
            case Finish():
                self._finish = instruction
            case Table(first):
                values = np.array(instruction.words, "<u4").view(np.uint8)
                self._table.put(4 * first + np.arange(len(values)), values, mode="wrap")

    def finished(self, sums: Array, store: AnyStore) -> tuple[Array, int]:
        """The matrix that a store writes, and how many of its values count as clipped."""
        rows = columns = self._tile
        finish, shift = self._finish, 0
        if isinstance(store, Store):
            finish, shift, rounded = self._nothing, store.shift, store.encode
            sums = activation.relu(sums) if store.relu else sums
        elif isinstance(store, StoreClip):
            finish = Finish(store.by_rows, store.by_rows, low=store.low, high=store.high)
            rounded = store.encode
        else:
            rows, columns = store.rows, store.columns
            rounded = store.rounded if isinstance(store, StorePlain) else True

        sums = sums[_known(self._sources[:rows], "ROW")] if finish.moved else sums[:rows]
        sums = self._scaled(sums[:, :columns], finish.scale_by)
        below, above = activation.outside(sums, self._dtype, finish.low, finish.high)
        counted = below & bool(finish.counts_low) | above & bool(finish.counts_high)
        values = activation.clip(sums, self._dtype, finish.low, finish.high)
        if rounded:
            counted |= activation.overflows(values, self._dtype, shift)
            values = activation.narrow(values, self._dtype, shift)
            if finish.table:
                looked_up = _known(self._table[values.view(np.uint8)], "TABLE")
                values = looked_up.astype(np.uint8).view(values.dtype)
        return values, int(counted.sum())

    def _scaled(self, sums: Array, scale_by: int) -> Array:
        if scale_by == ScaleBy.NONE:
            return sums
        row, column = np.ogrid[: len(sums), : sums.shape[1]]
        entry = {ScaleBy.ROW: row, ScaleBy.COLUMN: column}.get(ScaleBy(scale_by), np.zeros(1, int))
        factor = _known(self._factors[entry], "ROW or SCALES")
        if self._dtype.floating:
            sign = 1 << EXPONENT_BITS - 1
            return activation.times_power_of_two(sums, (factor ^ sign) - sign)
        shift, multiplier = np.divmod(factor, 1 << MULTIPLIER_BITS)
        return activation.scaled(sums, multiplier, shift, self._zeros[entry])


def _known(entries: Array, setter: str) -> Array:
    if (entries == UNSET).any():
        raise Undefined(f"a store goes by an entry that no {setter} has set")
    return entries
