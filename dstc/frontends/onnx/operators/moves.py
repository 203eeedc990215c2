"""Operators that only move values. Most of them change the view, and take no work."""

from functools import partial
from itertools import accumulate, pairwise
from math import prod
from typing import cast

import numpy as np

from dstc.frontends.onnx.context import NodeContext
from dstc_model.errors import Unsuitable
from dstc_model.graph.operations import Pair
from dstc_model.graph.views import View, as_map

RESHAPES = "Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"


def same(node: NodeContext) -> View:
    return node.view("a")


def reshape(node: NodeContext) -> View:
    if node.constant("training", False):
        raise Unsuitable("it is in training mode")
    return node.view("a", only_moved=True)._replace(shape=node.evaluate()[0].shape)


def transpose(node: NodeContext) -> View:
    view = node.view("a", only_moved=True)
    axes = range(len(view.shape))
    if sorted(order := node.settings.get("perm", axes[::-1])) != [*axes]:
        raise ValueError("its perm is no order of its input's axes")
    return node.builder.transposed(view, order)


def concat(node: NodeContext) -> View:
    views, builder = node.views(may_be_coded=True), node.builder
    if (rank := len(views[0].shape)) < 2:
        raise Unsuitable("it does not join channels")
    if len({view.coding for view in views}) > 1:
        raise Unsuitable("its inputs were quantised with different scales")
    axis = node.settings.get("axis", 1) % rank
    return builder.moved(builder.concatenated([builder.moved(v, axis, 1) for v in views]), 1, axis)


def split(node: NodeContext) -> list[View]:
    view, axis = node.view("a", only_moved=True), node.settings.get("axis", 0)
    ends = accumulate((each.shape[axis] for each in node.evaluate()), initial=0)
    if not all(node.node.output):
        raise Unsuitable("some of its outputs have no name")
    return [_channels(node, view, axis, range(*each)) for each in pairwise(ends)]


def cut(node: NodeContext) -> View:
    view, starts = node.view("a", only_moved=True), node.constant("starts")
    axes, steps = (
        node.constant("axes", range(len(starts))),
        node.constant("steps", [1] * len(starts)),
    )
    cuts = [
        (int(axis), kept)
        for axis, start, end, step in zip(axes, starts, node.constant("ends"), steps, strict=True)
        if (kept := range(view.shape[axis])[start:end:step]) != range(view.shape[axis])
    ]
    if len(cuts) > 1:
        raise Unsuitable("it cuts more than channels")
    return _channels(node, view, *cuts[0]) if cuts else view


def _channels(node: NodeContext, view: View, axis: int, kept: range) -> View:
    if len(view.shape) < 2 or not kept or kept.step != 1:
        raise Unsuitable("it does not take one run of channels")
    return node.along(view, axis, partial(node.builder.sliced, channels=kept))


def pad(node: NodeContext) -> View:
    view, builder = node.view("a", may_be_coded=True), node.builder
    rank, fill = len(view.shape), float(np.asarray(node.constant("value", 0)).item())
    if node.settings.get("mode", b"constant") != b"constant" or np.isnan(fill):
        raise Unsuitable("it does not pad with one number")
    if (given := node.constant("pads")) is None or not 2 <= rank <= 4:
        raise Unsuitable("it does not pad a map")
    if view.coding:
        fill = (fill - view.coding.zero) * view.coding.scale
    pads = np.zeros((2, rank), int)
    pads[:, node.constant("axes", range(rank))] = np.reshape(given, (2, -1))
    if pads.min() < 0 or pads[:, 0].any():
        raise Unsuitable("it crops, or adds images")
    axis = builder.channel_axis(view, np.flatnonzero(pads.any(axis=0)).tolist())
    if fill and pads[:, axis].any():
        raise Unsuitable("it adds channels that are not zeros")
    of_pixels = np.delete(pads, [0, axis], axis=1).tolist()
    before, after = (cast(Pair, (0, 0, *each)[-2:]) for each in of_pixels)

    def padded(view: View) -> View:
        view = builder.padded(view, before, after, fill) if any(before + after) else view
        return builder.widened(view, *pads[:, axis].tolist()) if pads[:, axis].any() else view

    return node.along(view, axis, padded)


def resize(node: NodeContext) -> View:
    """Resize has many rules for the nearest pixel, so run it on the host to see its choice."""
    view, refusal = node.view("a", may_be_coded=True), "it does not repeat each pixel evenly"
    if node.settings.get("mode", b"nearest") != b"nearest" or len(view.shape) not in (3, 4):
        raise Unsuitable(refusal)
    places = (np.arange(prod(view.shape)) % 2**24).astype(np.float32).reshape(view.shape)
    [taken] = node.evaluate(a=places)
    factors = [new // old for new, old in zip(taken.shape, view.shape, strict=True)]
    if not all(factors) or not np.array_equal(taken, np.kron(places, np.ones(factors, np.float32))):
        raise Unsuitable(refusal)
    if not (grown := [axis for axis, factor in enumerate(factors) if factor > 1]):
        return view
    if {0, axis := node.builder.channel_axis(view, grown)} & {*grown}:
        raise Unsuitable("it repeats images or channels")
    _, _, down, across = as_map((1, 1, *np.delete(factors, [0, axis]).tolist()))
    return node.along(view, axis, partial(node.builder.upsampled, down=down, across=across))
