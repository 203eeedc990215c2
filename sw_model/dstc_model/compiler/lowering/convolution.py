"""A sum of convolutions: a product for each tile, term, tap, run of channels and window."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache, cached_property, partial
from itertools import groupby, product
from operator import attrgetter, itemgetter
from typing import NamedTuple, cast

import numpy as np

from dstc_model.compiler.buffers import Buffer, Form, OperandBuffer, Region, SumTiles
from dstc_model.compiler.emitter import Emitter
from dstc_model.compiler.k_parts import (
    TILES_AT_ONCE,
    TileWork,
    batches,
    emit_tiles,
    fit_together,
    k_parts,
    splitting_pays,
)
from dstc_model.compiler.layout import Layout
from dstc_model.compiler.work import PixelWindow, Slab, SlabProduct
from dstc_model.errors import InputError
from dstc_model.graph.operations import Constant, Convolution
from dstc_model.isa.memory import LINE_BYTES, store_lines
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.workloads import Array, Indices, density

from .base import Lowering
from .strides import period_to_read
from .taps import Tap, TapWeights, TermSource, balanced_order, taps_of
from .tile_order import planned_order, tile_order
from .windows import KnownMap, window_product


class _Strip(NamedTuple):
    """A tile's worth of filters."""

    weights: list[TapWeights]
    slots: Indices | None
    """The row of the tile in which each filter is computed, if they were dealt anew."""
    start: Array
    """The bias, less what the sources' zeros add. Their padding holds those zeros too."""


class ConvolutionLowering(Lowering[Convolution]):
    def reads(self) -> dict[int, Form]:
        output = self.operation.shape
        return {
            place: Form(period=period_to_read(self.config, term, source.shape, output))
            for place, (term, source) in enumerate(
                zip(self.operation.terms, self.sources, strict=True)
            )
            if not isinstance(source, Constant)
        }

    def writes(self, wanted: Collection[Form]) -> Region:
        """A single layer's output shares its input's grid, so that each tap is one window."""
        if (plan := self.settings.plan) is None:
            target = cast(OperandBuffer, super().writes(wanted))
            if self._splits_k(target.layout):
                target.spare = min(target.layout.words, TILES_AT_ONCE) * self._tile_bytes
            return target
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
        outputs, words = target.layout.pixels(), target.layout.words
        sources = self._sources(emitter, buffers, target.layout)
        taps = [tap for source in sources for tap in taps_of(source, outputs)]
        strips = [self._strip(emitter, taps, filters, target) for filters in self._filters]
        products = partial(self._products, cache(partial(_zeros, emitter)), not target.by_pixel)

        def work(number: int, word: int, parts: list[list[TapWeights]]) -> TileWork:
            """Its sums wait in the target's spare memory, or in their own place."""
            _, slots, start = strips[number]
            spare = target.spare_address + word % TILES_AT_ONCE * self._tile_bytes
            return TileWork(
                target.in_use(start, number, word) if slots is None else start,
                [products(part, word) for part in parts],
                spare if target.spare else target.store(number, word).address,
                partial(emitter.end_tile, self.operation, target, number, word, slots),
            )

        splits = self._splits_k(target.layout)
        if plan := self.settings.plan:
            order = planned_order(plan, target.layout)
        elif splits:
            order = list(product(range(len(strips)), range(words)))
        else:
            order = tile_order(self.config, [each.weights for each in strips], words, products)
        for tiles in batches(order, itemgetter(0)):
            weights, together = strips[tiles[0][0]].weights, len(tiles) if splits else 1
            parts = k_parts(self.config, weights, attrgetter("b.slab"), together)
            emit_tiles(emitter, [work(*tile, parts) for tile in tiles])

    def _splits_k(self, output: Layout) -> bool:
        terms, strips = self.operation.terms, len(self._filters)
        weights = sum(np.count_nonzero(term.w) for term in terms) / strips
        known = [each.values for each in self.sources if isinstance(each, Constant)]
        steps, share = sum(term.w[0].size for term in terms), density(known[0]) if known else 1
        return output.words > 1 and splitting_pays(self.config, weights, steps, share)

    @property
    def _tile_bytes(self) -> int:
        return LINE_BYTES * store_lines(self.config, encode=False)

    @property
    def _in_any_order(self) -> bool:
        """Integer sums do not depend on the order of k."""
        return not (self.config.dtype.floating or self.settings.plan)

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

    def _sources(
        self, emitter: Emitter, buffers: Mapping[int, OperandBuffer], output: Layout
    ) -> Iterator[TermSource]:
        for place, (term, given) in enumerate(zip(self.operation.terms, self.sources, strict=True)):
            if isinstance(given, Constant):
                layout, x = self._known_layout(place), np.asarray(given.values)
                height, width = map(max, layout.sides, output.sides)
                layout = layout._replace(sides=(height, width))
                yield TermSource(
                    place, term, KnownMap(emitter.constants, x, layout, term.w.shape[1]), 0
                )
            else:
                yield TermSource(place, term, buffers[place], given.zero)

    def _strip(self, emitter: Emitter, taps: list[Tap], filters: Indices, to: Buffer) -> _Strip:
        config, bias, used = self.config, self.operation.bias, filters != NOBODY
        matrices = [((tap, run), each) for tap in taps for run, each in tap.weights(filters)]
        if self._in_any_order:  # so that each run of channels is loaded once for all its taps
            matrices.sort(key=lambda each: (each[0][0].source.place, each[0][1].start))
        start = np.zeros(config.tile, config.dtype.sum)
        if bias is not None:
            start[used] = bias[filters[used]]
        for (tap, _), matrix in matrices:
            if tap.source.zero:
                start -= tap.source.zero * matrix.sum(axis=0, dtype=start.dtype)
        order, slots = np.arange(config.tile), None
        if self.settings.tuned and config.window and matrices and not to.by_pixel:
            present = np.concatenate([matrix for _, matrix in matrices]) != 0
            if present.any() and not present.all():
                order = balanced_order(config, present)
                slots = np.argsort(order)[used]
        placed = emitter.constants.weights((key, matrix[:, order]) for key, matrix in matrices)
        return _Strip([TapWeights(*key, b) for key, b in placed], slots, start[order, None])

    def _products(
        self,
        zeros: Callable[[int, int], Slab],
        transpose: bool,
        weights: Sequence[TapWeights],
        word: int,
    ) -> Iterator[SlabProduct]:
        """In the order of k or, if that is free and the weights stay, in that of the pixels."""
        for _, group in groupby(weights, lambda each: (each.tap.source.place, each.run)):
            pairs = [(window, each) for each in group for window in each.tap.windows[word]]
            if self._in_any_order and fit_together(self.config, (e.b.slab for _, e in pairs)):
                pairs.sort(key=lambda pair: pair[0].origin)
            for window, (tap, run, b) in pairs:
                yield from window_product(window, tap.source.slabs, run, b, transpose)
        for tap, run, b in weights:
            if tap.source.zero and (rows := tap.padded[word]):
                slabs = zeros(tap.source.zero, len(run)), None, b.slab
                yield SlabProduct(slabs, b.skip, transpose, PixelWindow(0, rows, rows))


def _zeros(emitter: Emitter, zero: int, channels: int) -> Slab:
    """What the padding holds, for a source whose real zero is stored as this integer."""
    config = emitter.config
    return emitter.constants.slab(np.full((channels, config.tile), zero, config.dtype.operand))
