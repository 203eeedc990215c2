"""The instructions that say how stores finish their sums. Only what changes is issued."""

from collections.abc import Iterator

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS
from dstc_model.graph.operations import UNBOUNDED, Operation
from dstc_model.isa import instructions as isa
from dstc_model.workloads import Array, Indices

from .buffers import bound_bits

_FACTORS = len(isa.Scales().factors)


class Finishing:
    """Follows the storer's settings, which last until they are set again."""

    def __init__(self, config: Config) -> None:
        self._config = config
        low, high = bound_bits(UNBOUNDED, config)
        self._finish = isa.Finish(low=low, high=high)
        self._sources: dict[int, int] = {}
        self._scales: dict[int, isa.Scales] = {}
        self._table = b""

    def of(
        self, operation: Operation, channels: slice, by_pixel: bool, slots: Indices | None = None
    ) -> Iterator[isa.Instruction]:
        """For a tile of these channels. `slots` has each one's row, if they were moved."""
        for row, source in enumerate([] if slots is None else slots.tolist()):
            if self._sources.get(row) != source:
                self._sources[row] = source
                self._scales.clear()  # a ROW also sets its entry's scale
                yield isa.Row(row, source)
        scale_by = isa.ScaleBy.NONE
        if operation.scaling:
            factors = _factors(operation, channels, self._config)
            scale_by = isa.ScaleBy.COLUMN if by_pixel else isa.ScaleBy.ROW
            if not np.ptp(factors):
                factors, scale_by = factors[:1], isa.ScaleBy.FIRST
            yield from self._set_scales(factors.tolist(), operation.added_zero)
        if operation.lookup:
            yield from self._set_table(operation.lookup.entries)
        looks_up, bounds = operation.lookup is not None, bound_bits(operation.bounds, self._config)
        finish = isa.Finish(slots is not None, scale_by, looks_up, *operation.saturates, *bounds)
        if finish != self._finish:
            yield finish
        self._finish = finish

    def _set_scales(self, factors: list[int], zero: int) -> Iterator[isa.Scales]:
        zero %= 1 << isa.field_width(isa.Scales, "zero")
        for first in range(0, len(factors), _FACTORS):
            scales = isa.Scales(first, zero, *factors[first : first + _FACTORS])
            if self._scales.get(first) != scales:
                self._scales[first] = scales
                yield scales

    def _set_table(self, entries: Array) -> Iterator[isa.Table]:
        if entries.tobytes() != self._table:
            self._table = entries.tobytes()
            words = np.frombuffer(self._table, "<u4")
            for first in range(0, len(words), isa.TABLE_WORDS):
                own = words.take(range(first, first + isa.TABLE_WORDS), mode="wrap")
                yield isa.Table(first, *own.tolist())


def is_uniform(operation: Operation) -> bool:
    """Whether all its channels are scaled alike."""
    return not any(np.ptp(each) for each in operation.scaling or ())


def _factors(operation: Operation, channels: slice, config: Config) -> Indices:
    assert operation.scaling
    multiplier, shift = (each[channels].astype(np.int64) for each in operation.scaling)
    if config.dtype.floating:
        return np.asarray(-shift % (1 << isa.EXPONENT_BITS))
    return np.asarray(shift << MULTIPLIER_BITS | multiplier)
