"""Maxima and averages over windows of pixels."""

from functools import partial
from typing import Any

import numpy as np

from dstc.frontends.onnx.context import NodeContext
from dstc.frontends.onnx.lowering import geometry_of
from dstc_model.errors import Unsuitable
from dstc_model.graph.operations import Geometry
from dstc_model.graph.views import View, as_map
from dstc_model.workloads import Array


def pool(node: NodeContext, largest: bool) -> View:
    """A maximum or an average pool, which is global if the node has no kernel."""
    view, axis = (
        node.view("a", may_be_coded=largest),
        -1 if node.settings.get("channels_last") else 1,
    )
    if len(view.shape) < 3:
        raise Unsuitable("its input has no pixels")
    return node.along(view, axis, partial(_pooled, node, largest, node.settings))


def reduce(node: NodeContext, largest: bool) -> View:
    """A pool whose kernel spans the axes that it reduces."""
    view = node.view("a", may_be_coded=largest)
    rank = len(view.shape)
    axes = {axis % rank for axis in node.constant("axes", ())}
    channels = node.builder.channel_axis(view, axes) if rank > 2 and axes else 0
    if not channels or axes & {0, channels}:
        raise Unsuitable("it does not reduce the pixels of each channel")
    kernel = [
        view.shape[axis] if axis in axes else 1 for axis in range(1, rank) if axis != channels
    ]
    pooled = node.along(view, channels, partial(_pooled, node, largest, {"kernel_shape": kernel}))
    if node.settings.get("keepdims", 1):
        return pooled
    return pooled._replace(shape=tuple(np.delete(view.shape, [*axes]).tolist()))


def _pooled(node: NodeContext, largest: bool, settings: dict[str, Any], view: View) -> View:
    geometry = geometry_of(view.shape[2:], settings.get("kernel_shape", view.shape[2:]), settings)
    (rows, bottom), (columns, right) = (
        _windows(geometry, axis, size, settings) for axis, size in enumerate(as_map(view.shape)[2:])
    )
    geometry = geometry._replace(padding=(*geometry.padding[:2], bottom, right))
    if not (counts := np.outer(rows, columns)).all():
        raise Unsuitable("some of its windows hold nothing but padding")
    if largest:
        return node.builder.max_pooled(view, geometry, counts.shape)
    if node.node.op_type == "QLinearAveragePool" and settings.get("count_include_pad"):
        counts[:] = np.prod(geometry.kernel)  # unlike AveragePool, also where a window overhangs
    return node.builder.averaged(view, geometry, counts)


def _windows(
    geometry: Geometry, axis: int, size: int, settings: dict[str, Any]
) -> tuple[Array, int]:
    """How many pixels each window counts, and the padding after them that holds the last one."""
    stride, (before, after) = geometry.stride[axis], geometry.padding[axis::2]
    if min(before, after) < 0:
        raise ValueError("its pads are negative")
    taps = np.arange(geometry.kernel[axis]) * geometry.dilation[axis]
    count, left_over = divmod(before + size + after - int(taps[-1]) - 1 + stride, stride)
    if settings.get("ceil_mode") and left_over and count * stride - before < size:
        count += 1
    if count < 1:
        raise Unsuitable("its kernel is larger than its input")
    seen = (np.arange(count) * stride - before)[:, None] + taps
    counted = (
        seen < size + after if settings.get("count_include_pad") else (seen >= 0) & (seen < size)
    )
    return counted.sum(axis=1), max(after, int(seen.max()) + 1 - size)
