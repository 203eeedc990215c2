"""What front ends build a graph with. It fuses a layer's scaling, residual and clip into it."""

from dataclasses import replace
from math import prod
from typing import Any, NamedTuple, cast

import numpy as np

from dstc_model.config.operand_types import DType
from dstc_model.errors import Unsuitable
from dstc_model.pruning import Pruning, prune
from dstc_model.workloads import Array, Conv, Gemm, check_memory

from .operations import (
    UNBOUNDED,
    AveragePool,
    Convolution,
    Geometry,
    Input,
    MaxPool,
    Operation,
    Shape,
    Term,
)


class Coding(NamedTuple):
    """How a tensor of the model holds real numbers as integers."""

    scale: float
    zero: int
    dtype: str

    @property
    def bounds(self) -> tuple[float, float]:
        span = np.iinfo(self.dtype)
        return (span.min - self.zero) * self.scale, (span.max - self.zero) * self.scale


class View(NamedTuple):
    """A tensor of the model, which is an operation's results in the same order."""

    operation: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    coding: Coding | None = None
    alone: bool = True
    """Whether nothing else reads the operation, so that its reader may be fused into it."""


class Feed(NamedTuple):
    """The tensor that the host gives to an `Input`, and the part of the program that takes it."""

    name: str
    coding: Coding | None
    part: int


def as_map(shape: tuple[int, ...]) -> Shape:
    """The usual reading of a tensor: its second axis holds the channels."""
    images, channels, *sides = (1, 1, *shape)[-max(len(shape), 2) :]
    return images, channels, prod(sides[:-1]), prod(sides[-1:])


class GraphBuilder:
    """An operation never changes. A fused one is added anew, and the old one may go unused.

    An integer `dtype` keeps the model's quantisation, and needs one for every tensor, unless the
    graph will be `calibrated`. What the hardware cannot compute raises `Unsuitable`.
    """

    def __init__(self, dtype: DType, calibrated: bool, pruning: Pruning | None) -> None:
        self.graph: list[Operation] = []
        self.parts: list[int] = []
        """For each operation, the part of the program that it is in."""
        self.feeds: dict[int, Feed] = {}
        self._integer = not dtype.floating
        self._calibrated, self._pruning = calibrated, pruning
        self._inputs: dict[object, int] = {}

    def __getitem__(self, view: View) -> Operation:
        return self.graph[view.operation]

    def add(self, operation: Operation, like: View) -> View:
        check_memory(prod(operation.shape))
        self.graph.append(operation)
        self.parts.append(self.parts[operation.sources[0]])
        return like._replace(operation=len(self.graph) - 1, alone=True)

    def input(self, feed: Feed, operation: Operation, like: View) -> View:
        """With this operation's shape, bounds and step. The host gives each such input once."""
        shape, bounds, step = form = operation.shape, operation.bounds, operation.step
        number = self._inputs.setdefault((feed, form), len(self.graph))
        if number == len(self.graph):
            check_memory(4 * prod(shape))
            self.graph.append(Input(name=feed.name, shape=shape, bounds=bounds, step=step))
            self.parts.append(feed.part)
            self.feeds[number] = feed
        return like._replace(operation=number)

    def from_host(self, feed: Feed, like: View) -> View:
        operation = Input(shape=as_map(like.shape))
        if feed.coding and self._integer:
            operation = replace(operation, bounds=feed.coding.bounds, step=feed.coding.scale)
        return self.input(feed, operation, like)

    def shaped(self, view: View, shape: Shape) -> View:
        """An input can take any shape, as the host lays it out."""
        if self[view].shape == shape:
            return view
        if view.operation not in self.feeds:
            raise Unsuitable("its input was reshaped in another way than by flattening")
        return self._changed(view, replace(self[view], shape=shape))

    def source(self, view: View) -> int:
        if self._integer and not self._calibrated and self[view].step is None:
            raise Unsuitable("its input is not quantised")
        return view.operation

    def convolved(self, view: View, conv: Conv, steps: Array | None) -> View:
        """Of `conv`, only the input's shape counts. `steps` has one for each filter."""
        conv = conv if self._pruning is None else cast(Conv, prune(conv, self._pruning))
        term = Term(conv.w, Geometry.of(conv), conv.groups, steps=steps)
        shape, source = cast(Shape, conv.output_shape), self._map(view)
        operation = Convolution(shape=shape, sources=(source,), terms=(term,), bias=conv.bias)
        return self.add(operation, _with_sides(view, shape))

    def multiplied(self, view: View, b: Array, bias: Array | None, steps: Array | None) -> View:
        """Rows times a matrix. A flattened map is convolved with a kernel of its own size."""
        rows, depth = prod(view.shape[:-1]), view.shape[-1]
        gemm = Gemm(np.broadcast_to(0, (rows, depth)), b)
        if self._pruning is not None:
            b = np.asarray(prune(gemm, self._pruning).operands[1])
        if view.operation in self.feeds or self[view].shape[0] != rows:
            view = self.shaped(view, (rows, depth, 1, 1))
        _, channels, height, width = self[view].shape
        geometry = Geometry((height, width), stride=(height, width) if rows > 1 else (1, 1))
        term = Term(b.T.reshape(-1, channels, height, width), geometry, steps=steps)
        shape, sources = (rows, len(term.w), 1, 1), (self.source(view),)
        operation = Convolution(shape=shape, sources=sources, terms=(term,), bias=bias)
        return self.add(operation, view._replace(shape=(*view.shape[:-1], len(term.w))))

    def max_pooled(self, view: View, geometry: Geometry, sides: tuple[int, ...]) -> View:
        source, shape = self._map(view), cast(Shape, (*view.shape[:2], *sides))
        operation = MaxPool(shape=shape, sources=(source,), geometry=geometry)
        if step := self.graph[source].step:
            operation = replace(operation, bounds=self.graph[source].bounds, step=step)
        return self.add(operation, _with_sides(view, shape))

    def averaged(self, view: View, geometry: Geometry, counts: Array) -> View:
        """`counts` has the divisor of each pixel of the output."""
        weights, shape = 1 / counts, cast(Shape, (*view.shape[:2], *counts.shape))
        sources = (self._map(view),)
        operation = AveragePool(shape=shape, sources=sources, geometry=geometry, weights=weights)
        return self.add(operation, _with_sides(view, shape))

    def copied(self, view: View) -> Convolution:
        shape = self[view].shape
        return Convolution(shape=shape, sources=(self.source(view),), terms=(_identity(shape[1]),))

    def scaled(self, view: View, factor: Array | float, offset: Array | float) -> View:
        """By a number for each channel, or one for all."""
        sums = self._open_sums(view)
        factors = np.broadcast_to(factor, sums.shape[1])
        terms = tuple(
            term._replace(
                w=term.w * factors[term.filters, None, None, None],
                steps=None if term.steps is None else term.steps * np.abs(factors[term.filters]),
            )
            for term in sums.terms
        )
        return self.add(replace(sums, terms=terms, bias=_bias(sums) * factors + offset), view)

    def summed(self, views: list[View]) -> View:
        """Integer terms share one unit, in which a residual would crowd out a layer's weights."""
        shape = self[min(views, key=lambda each: each.operation in self.feeds)].shape
        addend = self.copied if self._integer else self._open_sums
        addends = [addend(self.shaped(view, shape)) for view in views]
        total = Convolution(
            name=" + ".join(each.name for each in addends if each.name),
            shape=shape,
            sources=tuple(source for each in addends for source in each.sources),
            terms=tuple(term for each in addends for term in each.terms),
            bias=np.sum([_bias(each) for each in addends], axis=0),
        )
        return self.add(total, views[0])

    def concatenated(self, views: list[View]) -> View:
        """Along the channels."""
        views = [self.shaped(view, as_map(view.shape)) for view in views]
        *firsts, channels = np.cumsum([0, *(view.shape[1] for view in views)]).tolist()
        terms = tuple(map(_identity, (view.shape[1] for view in views), firsts))
        shape = views[0].shape[0], channels, *views[0].shape[2:]
        joined = Convolution(
            shape=as_map(shape), sources=tuple(map(self.source, views)), terms=terms
        )
        return self.add(joined, views[0]._replace(shape=shape))

    def clipped(self, view: View, low: float, high: float, step: float | None = None) -> View:
        """With a `step`, it is also quantised. Float hardware keeps the bounds alone."""
        operation = self[view]
        step = (step or operation.step) if self._integer else None
        least, most = (min(max(each, low), high) for each in operation.bounds)
        if ((least, most), step) == (operation.bounds, operation.step):
            return view
        first_rounding = isinstance(operation, Input) and step and not operation.step
        if operation.step not in (None, step) or not (view.alone or first_rounding):
            operation = self.copied(view)
        return self._changed(view, replace(operation, bounds=(least, most), step=step))

    def _map(self, view: View) -> int:
        return self.source(self.shaped(view, as_map(view.shape)))

    def _changed(self, view: View, operation: Operation) -> View:
        if isinstance(operation, Input):
            return self.input(self.feeds[view.operation], operation, view)
        return self.add(operation, view)

    def _open_sums(self, view: View) -> Convolution:
        """The view's own operation, if more can be fused into its sums; or else a copy of it."""
        operation = self[view]
        unfinished = operation.bounds == UNBOUNDED and operation.step is None
        if view.alone and unfinished and isinstance(operation, Convolution):
            return operation
        return self.copied(view)


def _with_sides(view: View, shape: Shape) -> View:
    """With this map's shape, in as many axes as the view has."""
    return view._replace(shape=(*shape[:2], *shape[2:][4 - len(view.shape) :]))


def _identity(channels: int, first_filter: int = 0) -> Term:
    ones = np.ones((channels, 1, 1, 1))
    return Term(ones, groups=channels, counted=False, first_filter=first_filter)


def _bias(sums: Convolution) -> Array:
    return np.zeros(sums.shape[1]) if sums.bias is None else sums.bias
