"""What front ends build a graph with. It fuses a layer's scaling, residual and clip into it."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import inf, prod
from typing import Any

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import Unsuitable
from dstc_model.pruning import Pruner
from dstc_model.workloads import Array, Conv, Gemm

from .grids import ValueGrid, grid_of, implied_grid, on_grid
from .operations import (
    UNBOUNDED,
    Activation,
    AveragePool,
    Convolution,
    Geometry,
    Input,
    MaxPool,
    Operation,
    Pair,
    Term,
)
from .views import NCHW, NCWH, NHWC, Coding, Disordered, View, ViewBuilder, as_map, permuted


class Unquantised(Unsuitable):
    def __init__(self) -> None:
        super().__init__("its input is not quantised, and no --input gives its range")


class GraphBuilder(ViewBuilder):
    """A fused operation is added anew, and the old one may go unused.

    An integer `dtype` keeps the model's quantisation, and needs one for every tensor, unless the
    graph will be `calibrated`. What the hardware cannot compute raises `Unsuitable`.
    """

    def __init__(self, dtype: DType, calibrated: bool, pruner: Pruner) -> None:
        super().__init__()
        self.integer, self.has_tables = not dtype.floating, dtype.bits == 8
        self._calibrated, self.pruner = calibrated, pruner

    def grid(self, view: View) -> ValueGrid:
        """Of the view's values, its padding included."""
        grid = grid_of(self[view])
        return grid.including(view.fill) if view.is_padded else grid

    def source(self, view: View) -> int:
        """An operation that holds just this view, for another to read."""
        return self._readable(view if view.is_whole else self.duplicated(view))

    def duplicated(self, view: View) -> View:
        return self.add(on_grid(self._copy(view), self.grid(view)), view)

    def sliced(self, view: View, channels: range) -> View:
        view = self.upright(view)
        if view.operation not in self.feeds:
            self._readable(view)  # as an output, it would be copied
        every = view.channels or range(self[view].shape[1])
        shape = view.shape[0], len(channels), *view.shape[2:]
        return view._replace(
            shape=shape, channels=every[channels.start : channels.stop], alone=False
        )

    def padded(self, view: View, before: Pair, after: Pair, fill: float) -> View:
        """With so many more rows and columns."""
        view = self.upright(view)
        if view.is_padded and view.fill != fill:
            view = self.duplicated(view)
        shape = np.add(as_map(view.shape), (0, 0, *np.add(before, after))).tolist()
        padding = _through(view, Geometry(padding=(*before, *after))).padding
        return _with_sides(view, shape)._replace(padding=padding, fill=fill)

    def widened(self, view: View, before: int, after: int) -> View:
        """With so many more channels of zeros."""
        view = self.upright(view)
        return self._joined([(view, before)], before + view.shape[1] + after)

    def concatenated(self, views: list[View]) -> View:
        """Along the channels."""
        axes = self.upright(self._least_movable(views)).axes
        views = [self.laid_out(view, permuted(as_map(view.shape), axes), axes) for view in views]
        *firsts, channels = np.cumsum([0, *(view.shape[1] for view in views)]).tolist()
        return self._joined(list(zip(views, firsts, strict=True)), channels)

    def convolved(
        self, view: View, conv: Conv, steps: Array | None, spacing: Pair | None = None
    ) -> View:
        """Of `conv`, only the input's shape counts. `steps` has one for each filter.

        A ConvTranspose gives its strides as the `spacing`.
        """
        geometry = Geometry.of(conv)._replace(spacing=spacing or (1, 1))
        term = Term(conv.w, geometry, conv.groups, transposed=bool(spacing), steps=steps)
        return self._convolution(view, term, conv.output_shape, conv.bias)

    def upsampled(self, view: View, down: int, across: int) -> View:
        """Each pixel is repeated: the pixels are moved apart, and a kernel of ones fills in."""
        images, channels, height, width = as_map(view.shape)
        block = down, across
        geometry = Geometry(block, padding=(down - 1, across - 1) * 2, spacing=block)
        term = Term(np.ones((channels, 1, *block)), geometry, channels, counted=False)
        return self._convolution(view, term, (images, channels, height * down, width * across))

    def multiplied(self, view: View, b: Array, bias: Array | None, steps: Array | None) -> View:
        """Rows times a matrix. The kernel spans those axes of the map that make up a row."""
        rows, (depth, filters) = prod(view.shape[:-1]), (view.shape[-1], b.shape[1])
        Gemm(np.broadcast_to(0, (rows, depth)), b)  # which checks the sizes
        images, *sides = view.shape[:-1] or (1,)
        with suppress(Disordered):  # an input's rows stay pixels, which later layers may need
            view = self.laid_out(view, as_map((images, depth, *sides)), NHWC)
        (outer, inner), extent = self.groups(view, (rows, depth)), self.extent(view)
        if 0 in inner or 1 in outer:
            raise Disordered
        order = 0, *inner, *(axis for axis in (1, 2, 3) if axis not in inner)
        sizes = (extent[axis] if axis in inner else 1 for axis in order[1:])
        w = b.T.reshape(filters, *sizes).transpose(np.argsort(order))
        kernel = w.shape[2], w.shape[3]
        term = Term(w, Geometry(kernel, kernel if extent[0] > 1 else (1, 1)), steps=steps)
        shape = extent[0], filters, extent[2] // kernel[0], extent[3] // kernel[1]
        source, term = self._reading(view._replace(axes=NCHW), term)
        operation = Convolution(shape=shape, sources=(source,), terms=(term,), bias=bias)
        axes = *(axis for axis in (0, 2, 3) if axis not in outer), *outer, 1
        return self.add(operation, view._replace(shape=(*view.shape[:-1], filters), axes=axes))

    def max_pooled(self, view: View, geometry: Geometry, sides: tuple[int, ...]) -> View:
        """A pool's own padding takes no part, so the view's may only if it could never win."""
        view, shape = self.upright(view), (*view.shape[:2], *sides)
        pooled = permuted(shape, view.axes)
        harmless = view.fill <= grid_of(self[view]).bounds[0] and _all_see_pixels(
            _through(view, geometry), self[view].shape[2:], pooled[2:]
        )
        if view.channels or (view.is_padded and not harmless):
            view = self.duplicated(view)
        sources = (self._readable(view),)
        operation = MaxPool(shape=pooled, sources=sources, geometry=_through(view, geometry))
        if (grid := grid_of(self[view])).step:
            return self.add(on_grid(operation, grid), _with_sides(view, shape))
        return self.add(operation, _with_sides(view, shape))

    def averaged(self, view: View, geometry: Geometry, counts: Array) -> View:
        """`counts` has the divisor of each pixel of the output."""
        weights, shape = 1 / counts, (*view.shape[:2], *counts.shape)
        view = self.upright(view)
        pooled = permuted(shape, view.axes)
        in_place = _all_see_pixels(_through(view, geometry), self[view].shape[2:], pooled[2:])
        if view.channels or (view.is_padded and (view.fill or not in_place)):
            view = self.duplicated(view)
        # Rounding errors mostly cancel in an average. Nothing bounds an input, though.
        source = self._readable(view, estimated=view.alone and view.operation not in self.feeds)
        operation = AveragePool(
            shape=pooled,
            sources=(source,),
            geometry=_through(view, geometry),
            weights=weights.T if view.axes == NCWH else weights,
        )
        return self.add(operation, _with_sides(view, shape))

    def scaled(self, view: View, factor: Array | float, offset: Array | float) -> View:
        """By a number for each channel, or one for all. The host scales an unrounded input."""
        operation, factors = self[view], np.broadcast_to(factor, self.extent(view)[1])
        if isinstance(operation, Input) and grid_of(operation) == ValueGrid():
            if not view.is_whole:
                raise Disordered  # so the host slices or pads it first
            gains, offsets = (1.0, 0.0) if operation.line is None else operation.line
            line = np.array([gains * factors, offsets * factors + offset])
            return self._changed(view, replace(operation, line=line))
        sums = self._open_sums(view) or self._copy(view)
        terms = tuple(_times(term, factors[term.filters]) for term in sums.terms)
        return self.add(replace(sums, terms=terms, bias=_bias(sums) * factors + offset), view)

    def summed(self, views: list[View]) -> View:
        """Integer terms share one unit, so only weights that the model has rounded are fused."""
        like = self._least_movable(views)
        shape, addends = self.extent(like), []
        for view in (self.laid_out(each, shape, like.axes) for each in views):
            sums = self._open_sums(view)
            if not sums or (
                self.integer and any(t.counted and t.steps is None for t in sums.terms)
            ):
                sums = self._copy(view)
            addends.append(sums)
        if self.integer:  # the first term sets the unit
            addends.sort(key=lambda each: not each.terms[0].counted)
        total = Convolution(
            name=" + ".join(each.name for each in addends if each.name),
            shape=shape,
            sources=tuple(source for each in addends for source in each.sources),
            terms=tuple(term for each in addends for term in each.terms),
            bias=np.sum([_bias(each) for each in addends], axis=0),
        )
        return self.add(total, like)

    def rectified(self, view: View, slopes: Array) -> View:
        """A leaky ReLU, as `slope * x - slope * relu(x) + relu(x)`, which is exact for x > 0."""
        x, positive = self._copy(view), self._copy(self.clipped(view._replace(alone=False), 0, inf))
        terms = _times(x.terms[0], slopes), _times(positive.terms[0], -slopes), *positive.terms
        return self.add(replace(x, sources=x.sources + 2 * positive.sources, terms=terms), view)

    def activated(self, view: View, function: Callable[[Array], Array]) -> View:
        """The store looks each rounded result up in a table of this function."""
        stored = view.operation not in self.feeds and view.is_whole
        self._readable(view)
        if not (stored and view.alone) or self[view].activation:
            view = self.duplicated(view)
        return self.add(replace(self[view], activation=Activation(function)), view)

    def clipped(self, view: View, low: float, high: float, step: float | None = None) -> View:
        """With a `step`, it is also quantised. Float hardware keeps the bounds alone."""
        operation, old = self[view], grid_of(self[view])
        fill = min(max(view.fill, low), high)
        fill = round(fill / step) * step if step else fill
        step = (step or old.step) if self.integer else None
        if (new := old.clipped(low, high)._replace(step=step)) != old:
            first_rounding = isinstance(operation, Input) and step and not old.step
            if old.step not in (None, step) or not (view.alone or first_rounding):
                copy = self._copy(view)
                new = self.grid(view).clipped(low, high)._replace(step=step)
                return self.add(on_grid(copy, new), view)
            view = self._changed(view, on_grid(operation, new))
        return view._replace(fill=fill) if view.is_padded else view

    def quantised(self, view: View, coding: Coding, by_model: bool) -> View:
        """Unless it is done `by_model`, a clip at the coding's bounds is the compiler's own."""
        (least, most), (low, high) = self.grid(view).bounds, coding.bounds
        if not by_model and (least < low == 0 or most > high == 0):
            raise Unquantised  # such a coding stands for a ReLU
        view = self.clipped(view, low, high, coding.scale)
        if by_model or self[view].activation:
            return view
        return self._changed(view, replace(self[view], saturates=(least < low, most > high)))

    def _readable(self, view: View, estimated: bool = False) -> int:
        """In integers an operation needs a step to be read. Its sources or its table may imply one.

        A step that is `estimated` from the weights may be coarse.
        """
        operation = self[view]
        if self.integer and not (operation.step or operation.activation):
            sources = [grid_of(self.graph[source]) for source in operation.sources]
            # Averages lie well within the range of their source, so a sample gives a finer step.
            by_sample = self._calibrated and isinstance(operation, AveragePool)
            if not by_sample and (grid := implied_grid(operation, sources)):
                self.graph[view.operation] = on_grid(operation, grid)
            elif not (self._calibrated or estimated):
                raise Unquantised
        return view.operation

    def _reading(self, view: View, term: Term) -> tuple[int, Term]:
        """The source and the term with which a term of an upright view reads it in place."""
        if view.is_padded and view.fill:
            raise Disordered
        if view.is_padded and (term.transposed or term.geometry.spacing != (1, 1)):
            view = self.duplicated(view)
        return self._readable(view), term._replace(
            w=term.w.transpose(view.axes),
            geometry=_through(view, term.geometry),
            first_channel=view.channels.start if view.channels else 0,
        )

    def _convolution(
        self, view: View, term: Term, shape: tuple[int, ...], bias: Array | None = None
    ) -> View:
        view = self.upright(view)
        source, term = self._reading(view, term)
        operation = Convolution(
            shape=permuted(shape, view.axes), sources=(source,), terms=(term,), bias=bias
        )
        return self.add(operation, _with_sides(view, shape))

    def _copy(self, view: View) -> Convolution:
        shape = self.extent(view)
        identity = Term(np.ones((shape[1], 1, 1, 1)), groups=shape[1], counted=False)
        source, term = self._reading(view._replace(axes=NCHW), identity)
        return Convolution(shape=shape, sources=(source,), terms=(term,))

    def _joined(self, placed: list[tuple[View, int]], channels: int) -> View:
        """Each view from its own first channel on. An upsampling is done in its place."""
        sources: list[int] = []
        terms: list[Term] = []
        for view, first in placed:
            sums = self._open_sums(view)
            if not sums or sums.bias is not None or any(term.counted for term in sums.terms):
                sums = self._copy(view)
            sources += sums.sources
            terms += (term._replace(first_filter=first + term.first_filter) for term in sums.terms)
        like = placed[0][0]
        images, _, height, width = self.extent(like)
        joined = Convolution(
            shape=(images, channels, height, width), sources=tuple(sources), terms=tuple(terms)
        )
        return self.add(joined, like._replace(shape=(like.shape[0], channels, *like.shape[2:])))

    def _least_movable(self, views: list[View]) -> View:
        return min(views, key=lambda view: view.operation in self.feeds and view.is_whole)

    def _changed(self, view: View, operation: Operation) -> View:
        if isinstance(operation, Input):
            return self.input(self.feeds[view.operation], operation, view)
        return view._replace(operation=self.add(operation, view).operation)

    def _open_sums(self, view: View) -> Convolution | None:
        """The view's own operation, if more can be fused into its sums."""
        operation = self[view]
        finished = operation.bounds != UNBOUNDED or operation.step or operation.activation
        if view.alone and view.is_whole and not finished and isinstance(operation, Convolution):
            return operation
        return None


def _through(view: View, geometry: Geometry) -> Geometry:
    """A geometry over an upright view, as it lies over the operation's map."""
    if view.axes == NCWH:
        top, left, bottom, right = geometry.padding
        turned: Any = (pair[::-1] for pair in geometry)
        geometry = Geometry(*turned)._replace(padding=(left, top, right, bottom))
    top, left, bottom, right = np.add(geometry.padding, view.padding).tolist()
    return geometry._replace(padding=(top, left, bottom, right))


def _all_see_pixels(geometry: Geometry, sides: tuple[int, ...], outputs: tuple[int, ...]) -> bool:
    """Whether no window holds only padding."""
    for axis in 0, 1:
        starts = np.arange(outputs[axis]) * geometry.stride[axis] - geometry.padding[axis]
        seen = starts[:, None] + np.arange(geometry.kernel[axis]) * geometry.dilation[axis]
        if not ((seen >= 0) & (seen < sides[axis])).any(axis=1).all():
            return False
    return True


def _with_sides(view: View, shape: tuple[int, ...]) -> View:
    """With this map's shape, in as many axes as the view has."""
    return view._replace(shape=(*shape[:2], *shape[2:][4 - len(view.shape) :]))


def _times(term: Term, factors: Array) -> Term:
    steps = None if term.steps is None else term.steps * np.abs(factors)
    return term._replace(w=term.w * factors[:, None, None, None], steps=steps)


def _bias(sums: Convolution) -> Array:
    return np.zeros(sums.shape[1]) if sums.bias is None else sums.bias
