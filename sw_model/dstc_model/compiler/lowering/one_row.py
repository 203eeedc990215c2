"""A fully connected layer on one row, folded so that it keeps several rows of lanes busy.

Row p of a tile holds the tile's p-th strip of outputs. LOADVECTOR repeats each input at each of
those rows, and B has a piece for each input and strip. Every sum keeps its order of k.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import cast

import numpy as np

from dstc_model.compiler.buffers import VECTOR, Form, OperandBuffer, PlainBuffer
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.finishing import is_uniform
from dstc_model.compiler.work import SlabProduct, Weights, longest_steps, slab_steps
from dstc_model.graph.operations import Constant, Convolution, Operation
from dstc_model.isa.instructions import Bias, LoadBias, Pad, StorePlain, WaitStores
from dstc_model.isa.memory import LINE_BYTES, block_steps, capacity, dense_size
from dstc_model.workloads import Array

from .base import Lowering

LONG_SLAB = 128
"""Lines whose transfer hides a LOADIF's round trips."""


def is_one_row(operation: Convolution, sources: Sequence[Operation]) -> bool:
    """Whether each of its outputs sees all of each source."""
    return all(
        not isinstance(source, Constant)
        and operation.shape == (1, len(term.w), 1, 1)
        and source.shape == (1, *term.w.shape[1:])
        and term.groups == 1
        and not any(term.geometry.padding)
        and term.geometry.dilation == term.geometry.spacing == (1, 1)
        for term, source in zip(operation.terms, sources, strict=True)
    )


class OneRowLowering(Lowering[Convolution]):
    def reads(self) -> dict[int, Form]:
        return dict.fromkeys(range(len(self.sources)), VECTOR)

    def writes(self, wanted: Collection[Form]) -> PlainBuffer:
        """With room for its last strip to be whole, and for any sums that wait to be scaled."""
        target = cast(PlainBuffer, super().writes(wanted and {VECTOR}))
        if target.layout.strips > 1:
            target.spare = self._row_bytes * (1 if self._in_one_store else target.layout.strips)
        return target

    def emit(
        self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: PlainBuffer
    ) -> None:
        tile, strips, most = self.config.tile, target.layout.strips, block_steps(self.config)
        in_turn = strips > 1 and not self._in_one_store
        waiting = target.spare_address
        start = self._in_strips(self._start())
        for first in range(0, strips, most):
            rows, columns = min(most, strips - first), min(tile, target.layout.pitch)
            emitter.start_tile(start[first : first + rows])
            for place in range(len(self.sources)):
                source = cast(PlainBuffer, buffers[place])
                emitter.add(*self._products(emitter, place, source, range(first, first + rows)))
            if in_turn:
                finished, address = Operation(shape=self.operation.shape), waiting
                store = StorePlain(
                    rows, tile, False, address + first * self._row_bytes, self._row_bytes
                )
            else:
                finished, address = self.operation, target.store(first, 0).address
                store = StorePlain(
                    rows, columns, target.rounded, address, tile * target.element.itemsize
                )
            emitter.add(*emitter.finishing.of(finished, slice(tile), by_pixel=True))
            target.stores[first, 0] = emitter.store(store)
        if in_turn:
            self._scale_in_turn(emitter, target, waiting)

    @property
    def _in_one_store(self) -> bool:
        """A store scales by row or by column, so a folded tile needs one scale for all."""
        return is_uniform(self.operation)

    @property
    def _row_bytes(self) -> int:
        return max(self.config.tile * self.config.dtype.sum.itemsize, LINE_BYTES)

    def _start(self) -> Array:
        """The bias, less what the sources' zeros add."""
        start = np.zeros(self.operation.shape[1], self.config.dtype.sum)
        start[:] = 0 if self.operation.bias is None else self.operation.bias
        for term, source in zip(self.operation.terms, self.sources, strict=True):
            if source.zero:
                start -= (source.zero * term.w.sum(axis=(1, 2, 3), dtype=np.int64)).astype(
                    start.dtype
                )
        return start

    def _in_strips(self, values: Array) -> Array:
        """The last axis, of outputs, as strips of a tile's width."""
        tile, others = self.config.tile, values.shape[:-1]
        margins = [(0, 0)] * len(others) + [(0, -values.shape[-1] % tile)]
        return np.pad(values, margins).reshape(*others, -1, tile)

    def _products(
        self, emitter: Emitter, place: int, source: PlainBuffer, strips: range
    ) -> Iterator[SlabProduct]:
        config, parts = self.config, 1 << (len(strips) - 1).bit_length()
        term, filtered = self.operation.terms[place], self._passes_over_weights(place, parts)
        w = term.w[strips.start * config.tile : strips.stop * config.tile]
        by_input = self._in_strips(w.transpose(2, 3, 1, 0).reshape(-1, len(w)))
        pieces = np.pad(by_input, ((0, 0), (0, parts - len(strips)), (0, 0)))
        steps = longest_steps if filtered else slab_steps
        count = min(longest_steps(config, Pad.A0, 1), steps(config, Pad.B)) // parts
        for number, first in enumerate(range(0, len(pieces), count)):
            own = pieces[first : first + count]
            if own.any():
                b = emitter.constants.slab(own.reshape(-1, config.tile))
                a = source.vector(range(first, first + len(own)), parts)
                yield Weights(b.filtered() if filtered else b, 0).times(a, number, transpose=False)

    def _passes_over_weights(self, place: int, parts: int) -> bool:
        """Whether LOADIF pays, which reads only the weights of inputs that are not zero.

        It takes three round trips, and cannot start before its inputs are there. So it needs an
        input that a ReLU has made sparse, long slabs, and more weights than could be loaded ahead.
        """
        config, source, w = self.config, self.sources[place], self.operation.terms[place].w
        return bool(
            source.bounds[0] == source.zero == 0
            and parts * config.tile * w.itemsize >= LINE_BYTES
            and dense_size(config, longest_steps(config, Pad.B)).lines >= LONG_SLAB
            and np.count_nonzero(w) * w.itemsize > 2 * LINE_BYTES * capacity(config, Pad.B).lines
        )

    def _scale_in_turn(self, emitter: Emitter, target: PlainBuffer, waiting: int) -> None:
        """Each strip's sums come back as a tile of one row, whose columns have their own scales."""
        emitter.add(WaitStores(0))
        for strip in range(target.layout.strips):
            emitter.add(LoadBias(1, Bias.WHOLE_ROWS, waiting + strip * self._row_bytes))
            emitter.end_tile(self.operation, target, strip, 0)
