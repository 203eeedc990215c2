"""A sum of convolutions: a product for each tile, term, tap, run of channels and window."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import groupby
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
from dstc_model.isa.memory import Size, capacity
from dstc_model.schedule.plan import Plan
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.tuning import placement
from dstc_model.workloads import Array, Indices

from .base import Lowering
from .tile_order import tile_order
from .windows import KnownMap, row_bits, window_product, windows


@dataclass(frozen=True, eq=False)
class _Tap:
    """One element of a term's kernel."""

    place: int
    """Of its term."""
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

    weights: list[tuple[tuple[_Tap, range], Weights]]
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
        taps, zeros = list(self._taps(emitter, buffers, target)), cache(partial(_zeros, emitter))
        strips = [self._strip(emitter, taps, filters, target) for filters in self._filters]

        def products(number: int, word: int) -> Iterator[SlabProduct]:
            for tap, run, b, window in self._windows(strips[number], word):
                yield from window_product(window, tap.source, run, b, not target.by_pixel)
            for (tap, run), b in strips[number].weights:
                if tap.zero and (rows := tap.padded[word]):
                    slabs, window = (zeros(tap.zero, len(run)), None, b.slab), (0, rows, rows)
                    yield SlabProduct(slabs, b.skip, not target.by_pixel, PixelWindow(*window))

        if plan := self.settings.plan:
            order = _planned_order(plan, target.layout)
        else:
            order = tile_order(self.config, len(strips), target.layout.words, products)
        for number, word in order:
            _, slots, start = strips[number]
            emitter.start_tile(target.in_use(start, number, word) if slots is None else start)
            emitter.add(*products(number, word))
            emitter.end_tile(self.operation, target, number, word, slots)

    @property
    def _in_any_order(self) -> bool:
        """Integer sums do not depend on the order of k."""
        return not (self.config.dtype.floating or self.settings.plan)

    def _windows(
        self, strip: _Strip, word: int
    ) -> Iterator[tuple[_Tap, range, Weights, PixelWindow]]:
        """In the order of k or, if that is free and the weights stay, in that of the pixels."""
        for _, group in groupby(strip.weights, lambda each: (each[0][0].place, each[0][1])):
            own = [(tap, run, b, each) for (tap, run), b in group for each in tap.windows[word]]
            if self._in_any_order and _fit(self.config, {b.slab for _, _, b, _ in own}):
                own.sort(key=lambda each: each[-1].origin)
            yield from own

    @cached_property
    def _filters(self) -> Indices:
        """For each strip, the filter in each of its rows, or NOBODY. A plan keeps groups apart."""
        plan = self.settings.plan
        strips = plan.columns if plan else Strips(self.operation.shape[1], self.config.tile)
        fibres = strips.fibres(np.arange(strips.count))
        firsts = np.arange(0, self.operation.shape[1], strips.length)[:, None, None]
        return np.where(fibres == NOBODY, NOBODY, firsts + fibres).reshape(-1, strips.tile)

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
                    yield _Tap(
                        place, term, number, source, given.zero, row, windows(positions), padded
                    )

    def _strip(self, emitter: Emitter, taps: list[_Tap], filters: Indices, to: Buffer) -> _Strip:
        config, bias = self.config, self.operation.bias
        matrices = {(tap, run): each for tap in taps for run, each in _tap_weights(tap, filters)}
        if self._in_any_order:  # so that each run of channels is loaded once for all its taps
            in_order = sorted(matrices, key=lambda key: (key[0].place, key[1].start))
            matrices = {key: matrices[key] for key in in_order}
        starts = np.zeros(config.tile, config.dtype.sum)
        if bias is not None:
            starts[filters != NOBODY] = bias[filters[filters != NOBODY]]
        for (tap, _), matrix in matrices.items():
            if tap.zero:
                starts -= tap.zero * matrix.sum(axis=0, dtype=starts.dtype)
        order, slots = np.arange(config.tile), None
        if self.settings.tuned and config.window and matrices and not to.by_pixel:
            present = np.concatenate([*matrices.values()]) != 0
            if present.any() and not present.all():
                order = _balanced(config, present)
                slots = np.argsort(order)[: np.count_nonzero(filters != NOBODY)]
        placed = emitter.constants.weights(
            (key, matrix[:, order]) for key, matrix in matrices.items()
        )
        return _Strip(placed, slots, starts[order, None])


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


def _planned_order(plan: Plan, layout: Layout) -> list[tuple[int, int]]:
    """The tiles' strips and words."""
    used = np.flatnonzero((layout.pixels().image != OUTSIDE).any(axis=1))
    words, columns = (each.ravel() for each in np.meshgrid(used, np.arange(plan.columns.count)))
    order = plan.tile_order(words, columns)
    tiles = np.transpose([columns[order], words[order]]).tolist()
    firsts = (plan.group_order() * plan.columns.count).tolist()
    return [(first + column, word) for first in firsts for column, word in tiles]


def _fit(config: Config, slabs: set[Slab]) -> bool:
    """Whether these weights fit in their scratchpad at once."""
    rows, lines = (sum(slab.size[axis] for slab in slabs) for axis in (0, 1))
    return Size(rows, lines).within(capacity(config, Pad.B))
