"""A sum of convolutions: a product for each tile, term, tap, run of channels and window."""

from collections.abc import Collection, Iterator, Mapping
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dstc_model.compiler.buffers import Buffer, Form, OperandBuffer, Region, SumTiles
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.layout import OUTSIDE, Layout
from dstc_model.compiler.work import PixelWindow, Slab, SlabProduct, Weights
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.graph.operations import Constant, Convolution, Term
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import capacity
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.tuning import placement
from dstc_model.workloads import Array, Indices

from .base import Lowering
from .windows import KnownMap, row_bits, window_product, windows


class _Tap(NamedTuple):
    """One element of a term's kernel."""

    term: Term
    number: int
    source: OperandBuffer | KnownMap
    zero: int
    first_row: int
    """Of the source's phase that it reads."""
    windows: list[list[PixelWindow]]
    """For each word of the output."""
    padded: list[int]
    """For each word, the outputs for which this tap is in the padding."""


class _Strip(NamedTuple):
    """A tile's worth of filters."""

    weights: list[tuple[tuple[int, range], Weights]]
    """By their tap, and the run of the source's rows that they meet."""
    slots: Indices | None
    """The row of the tile in which each filter is computed, if they were dealt anew."""
    start: Array
    """The bias, less what the sources' zeros add. Their padding holds those zeros too."""


class ConvolutionLowering(Lowering[Convolution]):
    def reads(self) -> dict[int, Form]:
        return {
            n: Form.PLANES for n, each in enumerate(self.sources) if not isinstance(each, Constant)
        }

    def writes(self, wanted: Collection[Form]) -> Region:
        """A single layer's output shares its input's grid, so that each tap is one window."""
        if (plan := self.settings.plan) is None:
            return super().writes(wanted)
        if plan.mapping.rows is not None:
            raise InputError(
                "the accelerator cannot reorder a convolution's pixels; "
                "use a schedule that keeps them"
            )
        filters, shape = self._filters.ravel(), self.operation.shape
        height, width = map(max, self._known_layout(0).sides, shape[2:])
        layout = Layout(shape, (1, 1), len(filters), self.config.tile, (height, width))
        rows = np.argsort(filters)[-shape[1] :]
        return SumTiles(self.config, layout, not plan.mapping.swap, channel_rows=rows)

    def emit(self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], target: Buffer) -> None:
        taps, transpose = list(self._taps(emitter, buffers, target)), not target.by_pixel
        strips = [self._strip(emitter, taps, filters, target) for filters in self._filters]
        zeros = cache(partial(_zeros, emitter))
        for number, word in self._order(strips, target.layout):
            weights, slots, start = strips[number]
            moved = slots is not None
            emitter.start_tile(
                start[:, None] if moved else target.in_use(start[:, None], number, word)
            )
            for (index, run), b in weights:
                tap = taps[index]
                for window in tap.windows[word]:
                    emitter.add(*window_product(window, tap.source, run, b, transpose))
                if tap.zero and (rows := tap.padded[word]):
                    slabs = zeros(tap.zero, len(run)), None, b.slab
                    emitter.add(SlabProduct(slabs, b.skip, transpose, PixelWindow(0, rows, rows)))
            emitter.end_tile(self.operation, target, number, word, slots)

    @cached_property
    def _filters(self) -> Indices:
        """For each strip, the filter in each of its rows, or NOBODY. A plan keeps groups apart."""
        plan = self.settings.plan
        strips = plan.columns if plan else Strips(self.operation.shape[1], self.config.tile)
        fibres = strips.fibres(np.arange(strips.count))
        firsts = np.arange(0, self.operation.shape[1], strips.length)[:, None, None]
        return np.where(fibres == NOBODY, NOBODY, firsts + fibres).reshape(-1, strips.tile)

    def _order(self, strips: list[_Strip], layout: Layout) -> list[tuple[int, int]]:
        """The tiles' strips and words. Without a plan, weights that fit stay on the chip."""
        used = np.flatnonzero((layout.pixels().image != OUTSIDE).any(axis=1))
        if plan := self.settings.plan:
            words, columns = (e.ravel() for e in np.meshgrid(used, np.arange(plan.columns.count)))
            order = plan.tile_order(words, columns)
            tiles = np.transpose([columns[order], words[order]]).tolist()
            firsts = (plan.group_order() * plan.columns.count).tolist()
            return [(first + column, word) for first in firsts for column, word in tiles]
        by_strip = [(number, word) for number in range(len(strips)) for word in used.tolist()]
        if all(_fits(self.config, strip) for strip in strips):
            return by_strip
        return sorted(by_strip, key=lambda tile: tile[1])

    def _known_layout(self, place: int) -> Layout:
        """The host sorts a known map into the phases of the stride."""
        shape, stride = self.sources[place].shape, self.operation.terms[place].geometry.stride
        return Layout.of(shape, self.config.tile, stride)

    def _taps(
        self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], to: Buffer
    ) -> Iterator[_Tap]:
        """In the order of k, without those that see only padding."""
        outputs = to.layout.pixels()
        for place, (term, given) in enumerate(zip(self.operation.terms, self.sources, strict=True)):
            source: OperandBuffer | KnownMap
            if isinstance(given, Constant):
                layout = self._known_layout(place)
                height, width = map(max, layout.sides, to.layout.sides)
                layout = layout._replace(sides=(height, width))
                source = KnownMap(
                    emitter.constants, np.asarray(given.values), layout, term.w.shape[1]
                )
            else:
                source = buffers[place]
            for number, (row, positions) in enumerate(source.layout.taps(term.geometry, outputs)):
                if (positions != OUTSIDE).any():
                    padded = row_bits((positions == OUTSIDE) & (outputs.image != OUTSIDE)).tolist()
                    yield _Tap(term, number, source, given.zero, row, windows(positions), padded)

    def _strip(self, emitter: Emitter, taps: list[_Tap], filters: Indices, to: Buffer) -> _Strip:
        config, bias = self.config, self.operation.bias
        matrices = {
            (index, run): matrix
            for index, tap in enumerate(taps)
            for run, matrix in _tap_weights(tap, filters)
        }
        starts = np.zeros(config.tile, config.dtype.sum)
        if bias is not None:
            starts[filters != NOBODY] = bias[filters[filters != NOBODY]]
        for (index, _), matrix in matrices.items():
            if taps[index].zero:
                starts -= taps[index].zero * matrix.sum(axis=0, dtype=starts.dtype)
        order, slots = np.arange(config.tile), None
        if self.settings.tuned and config.window and matrices and not to.by_pixel:
            present = np.concatenate([*matrices.values()]) != 0
            if present.any() and not present.all():
                order = _balanced(config, present)
                slots = np.argsort(order)[: np.count_nonzero(filters != NOBODY)]
        placed = emitter.constants.weights(
            (key, matrix[:, order]) for key, matrix in matrices.items()
        )
        return _Strip(placed, slots, starts[order])


def _tap_weights(tap: _Tap, filters: Indices) -> Iterator[tuple[range, Array]]:
    """A tap's weights against each run of the source's rows. Other groups' channels meet zeros."""
    w, filters = tap.term.w, filters - tap.term.first_filter
    if not len(slots := np.flatnonzero((filters >= 0) & (filters < len(w)))):
        return
    groups = filters[slots] // (len(w) // tap.term.groups)
    rows = (
        tap.first_row
        + tap.term.first_channel
        + groups[:, None] * w.shape[1]
        + np.arange(w.shape[1])
    )
    runs = tap.source.runs(range(rows.min(), rows.max() + 1))
    first = runs[0].start
    matrix = np.zeros((runs[-1].stop - first, len(filters)), w.dtype)
    down, across = divmod(tap.number, w.shape[3])
    matrix[rows - first, slots[:, None]] = w[filters[slots], :, down, across]
    yield from ((run, matrix[run.start - first : run.stop - first]) for run in runs)


def _zeros(emitter: Emitter, zero: int, channels: int) -> Slab:
    """What the padding holds, for a source whose real zero is stored as this integer."""
    config = emitter.config
    return emitter.constants.slab(np.full((channels, config.tile), zero, config.dtype.operand))


def _balanced(config: Config, present: Array) -> Indices:
    """The filter for each slot, so that the lanes' loads are even."""
    tile, aim = config.tile, placement.Aim(4 * config.slots, 0)
    bitmaps = present[present.any(axis=1)] @ (1 << np.arange(tile, dtype=np.uint64))
    pattern, costs = sparse.csr_array(bitmaps[None]), np.ones(len(bitmaps), np.int64)
    return placement.place(pattern, tile, costs, tile, config.rows, aim)


def _fits(config: Config, strip: _Strip) -> bool:
    """Whether all its weights fit in their scratchpad at once."""
    sizes = [slab.size for slab in {weights.slab for _, weights in strip.weights}]
    return bool((np.sum(sizes, axis=0) <= np.array(capacity(config, Pad.B))).all())
