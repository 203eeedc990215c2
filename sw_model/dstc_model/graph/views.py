"""How a model's tensors lie in the operations' maps, so that rearranging them takes no work.

A map has four axes: images, channels, height and width. A reshape, a transpose, a slice of channels
and a padding only change the `View`. The operation that reads the view then allows for them.
"""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import permutations
from math import prod
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from dstc_model.errors import Unsuitable
from dstc_model.workloads import Array, check_memory

from .operations import Input, Operation, Shape

Axes: TypeAlias = tuple[int, ...]
NCHW: Axes = 0, 1, 2, 3
NCWH: Axes = 0, 1, 3, 2
NHWC: Axes = 0, 2, 3, 1
NO_PADDING = 0, 0, 0, 0


class Disordered(Unsuitable):
    """A view is not in an order that its reader can take. The host could rearrange it."""

    def __init__(self) -> None:
        super().__init__("its input is not in an order that the accelerator can read in place")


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
    """A tensor of the model: `pad(map[:, channels]).transpose(axes).reshape(shape)`."""

    operation: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    coding: Coding | None = None
    alone: bool = True
    """Whether nothing else reads the operation, so that its reader may be fused into it."""
    axes: Axes = NCHW
    channels: range | None = None
    padding: tuple[int, int, int, int] = NO_PADDING
    """Top, left, bottom and right, of the map."""
    fill: float = 0.0
    """What the padding holds."""

    @property
    def is_padded(self) -> bool:
        return any(self.padding)

    @property
    def is_whole(self) -> bool:
        """Whether it holds all of the operation's results, and nothing else."""
        return self.channels is None and not self.is_padded


class Feed(NamedTuple):
    """The tensor that the host gives to an `Input`, and the part of the program that takes it."""

    name: str
    coding: Coding | None
    part: int
    axes: Axes = NCHW


def as_map(shape: tuple[int, ...]) -> Shape:
    """The usual reading of a tensor: its second axis holds the channels."""
    images, channels, *sides = (1, 1, *shape)[-max(len(shape), 2) :]
    return images, channels, prod(sides[:-1]), prod(sides[-1:])


def permuted(shape: Sequence[int], axes: Axes) -> Shape:
    return cast(Shape, tuple(shape[axis] for axis in axes))


def plainest(shape: Shape, axes: Axes) -> Axes:
    """Axes of length 1 can stand anywhere. This is the first order that means the same."""
    return next(each for each in permutations(NCHW) if _walk(shape, each) == _walk(shape, axes))


def by_channel(tensor: Array, shape: Shape, axes: Axes) -> Array | None:
    """One number for each channel, if that is all that a tensor of this map holds."""
    values = tensor.reshape(permuted(shape, axes)).transpose(np.argsort(axes))
    first = values[:1, :, :1, :1]
    return None if (values != first).any() else first.ravel()


class ViewBuilder:
    """The operations so far, and the views of them. Only an `Input` can be laid out anew."""

    def __init__(self) -> None:
        self.graph: list[Operation] = []
        self.parts: list[int] = []
        """For each operation, the part of the program that it is in."""
        self.feeds: dict[int, Feed] = {}
        self._inputs: dict[object, int] = {}

    def __getitem__(self, view: View) -> Operation:
        return self.graph[view.operation]

    def add(self, operation: Operation, like: View) -> View:
        """The whole of a new operation, with the shape and the axes of another view."""
        check_memory(prod(operation.shape))
        self.graph.append(operation)
        self.parts.append(self.parts[operation.sources[0]])
        return View(len(self.graph) - 1, like.shape, like.dtype, like.coding, axes=like.axes)

    def name(self, first: int, name: str) -> None:
        """Name the operations from this one on. What is fused into a layer keeps its name."""
        self.graph[first:] = (replace(each, name=each.name or name) for each in self.graph[first:])

    def input(self, feed: Feed, operation: Input, like: View) -> View:
        """The host gives each such input once."""
        line = None if operation.line is None else operation.line.tobytes()
        form = feed, operation.shape, operation.bounds, operation.step, operation.saturates, line
        number = self._inputs.setdefault(form, len(self.graph))
        if number == len(self.graph):
            check_memory(4 * prod(operation.shape))
            self.graph.append(replace(operation, name=feed.name))
            self.parts.append(feed.part)
            self.feeds[number] = feed
        return like._replace(operation=number)

    def extent(self, view: View) -> Shape:
        """The shape of the view's map, once it is sliced and padded."""
        (images, channels, height, width), (top, left, bottom, right) = (
            self[view].shape,
            view.padding,
        )
        channels = len(view.channels or range(channels))
        return images, channels, top + height + bottom, left + width + right

    def transposed(self, view: View, order: Sequence[int]) -> View:
        shape = tuple(view.shape[axis] for axis in order)
        if (long := [axis for axis in order if view.shape[axis] > 1]) == sorted(long):
            return view._replace(shape=shape)
        try:
            groups = self.groups(view, view.shape)
        except Disordered:
            view = self.laid_out(view, as_map(view.shape))
            groups = self.groups(view, view.shape)
        moved = [axis for place in order for axis in groups[place]]
        return view._replace(shape=shape, axes=(*(a for a in NCHW if a not in moved), *moved))

    def moved(self, view: View, source: int, destination: int) -> View:
        """As `numpy.moveaxis`."""
        order = list(range(len(view.shape)))
        order.insert(destination, order.pop(source))
        return self.transposed(view, order)

    def groups(self, view: View, sizes: Sequence[int]) -> list[list[int]]:
        """For each axis of a tensor of these sizes, the map's axes over 1 that make it up."""
        extent, groups = self.extent(view), []
        left = [axis for axis in view.axes if extent[axis] > 1]
        for size in sizes:
            group: list[int] = []
            while (covered := prod(extent[axis] for axis in group)) < size:
                group.append(left.pop(0))
            if covered != size:
                raise Disordered
            groups.append(group)
        return groups

    def upright(self, view: View) -> View:
        """The view as NCHW. Its `axes` are NCWH if the map has its height and width exchanged.

        That is how a map of one row serves a tensor of one column.
        """
        shape = as_map(view.shape)
        if not self._lies(view, shape, NCHW) and self._lies(view, permuted(shape, NCWH), NCWH):
            return view._replace(axes=NCWH)
        return self.laid_out(view, shape)

    def channel_axis(self, view: View, unlikely: Collection[int]) -> int:
        """Whether a tensor has its channels second or last. In doubt, an input stays as it lies."""
        last = len(view.shape) - 1
        likely = (last, 1) if view.axes[-1] == 1 else (1, last)
        for axis in sorted(likely, key=unlikely.__contains__):
            with suppress(Disordered):
                self.upright(self.moved(view, axis, 1))
                return axis
        raise Disordered

    def laid_out(self, view: View, shape: Shape, axes: Axes = NCHW) -> View:
        """The same tensor, as a map of this shape with these axes."""
        if self._lies(view, shape, axes):
            return view._replace(axes=axes)
        operation = self[view]
        if not (isinstance(operation, Input) and view.is_whole):
            raise Disordered
        feed = self.feeds[view.operation]

        def hosts_walk(shape: Shape, tensors: Axes, hosts: Axes) -> list[tuple[int, int]]:
            """How the host's order of the elements runs through the tensor's."""
            return _walk(permuted(shape, tensors), tuple(map(tensors.index, hosts)))

        walk = hosts_walk(operation.shape, view.axes, feed.axes)
        fitting = (each for each in permutations(NCHW) if hosts_walk(shape, axes, each) == walk)
        if not (hosts := next(fitting, None)):
            raise Disordered
        line = operation.line
        if line is not None:
            maps = (np.broadcast_to(row[:, None, None], operation.shape) for row in line)
            rows = [by_channel(each.transpose(view.axes), shape, axes) for each in maps]
            if any(row is None for row in rows):
                raise Disordered
            line = np.array(rows)
        operation = replace(operation, shape=shape, line=line)
        return self.input(feed._replace(axes=hosts), operation, view._replace(axes=axes))

    def _lies(self, view: View, shape: Shape, axes: Axes) -> bool:
        return self.extent(view) == shape and _walk(shape, view.axes) == _walk(shape, axes)


def _walk(shape: Shape, axes: Axes) -> list[tuple[int, int]]:
    """The fewest nested loops, as counts and strides, that visit an array with its axes so."""
    loops: list[tuple[int, int]] = []
    for axis in axes:
        count, stride = shape[axis], prod(shape[axis + 1 :])
        if count > 1:
            if loops and loops[-1][1] == count * stride:
                count *= loops.pop()[0]
            loops.append((count, stride))
    return loops
