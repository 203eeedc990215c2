"""Products with weights."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from dstc.frontends.onnx.context import NodeContext
from dstc.frontends.onnx.lowering import Operands, lower, transposed_cuts
from dstc_model.errors import Unsuitable
from dstc_model.graph.views import View
from dstc_model.workloads import Array, Conv


def conv(node: NodeContext) -> View:
    view, (w, steps) = node.view("a"), node.weights("b", axis=0)
    lowered = _lowered(node, view.shape, w, node.settings)
    return node.builder.convolved(view, lowered, _by_filter(steps))


def conv_transpose(node: NodeContext) -> View:
    """A convolution with the kernel turned round, of pixels that are moved a stride apart."""
    view, (w, steps), settings = node.view("a"), node.weights("b", axis=1), node.settings
    size, kernel, ones = view.shape[2:], w.shape[2:], [1] * (w.ndim - 2)
    strides, groups = settings.get("strides", ones), settings.get("group", 1)
    whole, before, after = transposed_cuts(size, kernel, settings)
    spaced = np.subtract(size, 1) * strides + 1
    margin = np.subtract(kernel, 1) * settings.get("dilations", ones)
    pads = np.concatenate([margin - before, whole - spaced - after]).tolist()
    if min(pads) < 0:
        raise Unsuitable("it cuts off more than its kernel adds")

    def turned(values: Array) -> Array:
        by_group = values.reshape(groups, -1, *values.shape[1:]).swapaxes(1, 2)
        return np.flip(by_group.reshape(-1, *by_group.shape[2:]), tuple(range(2, w.ndim)))

    plain = {"pads": pads, "dilations": settings.get("dilations", ones), "group": groups}
    lowered = _lowered(node, (*view.shape[:2], *spaced.tolist()), turned(w), plain)
    steps = _by_filter(None if steps is None else turned(steps))
    down, across = (1, *strides)[-2:]
    return node.builder.convolved(view, lowered, steps, spacing=(down, across))


def matmul(node: NodeContext) -> View:
    view, settings, alpha = node.view("a"), node.settings, node.settings.get("alpha", 1)
    b, steps = node.weights("b", axis=0 if settings.get("transB") else -1)
    if b.ndim != 2 or settings.get("transA"):
        raise Unsuitable("it is not a product of rows with one matrix of weights")
    if settings.get("transB"):
        b, steps = b.T, None if steps is None else steps.T
    steps = _by_filter(None if steps is None else abs(alpha) * steps.T)
    b = node.builder.pruner.weights((alpha * b).T, node.node.name).T
    return node.builder.multiplied(view, b, _bias(node, b.shape[1]), steps)


def _lowered(node: NodeContext, shape: tuple[int, ...], w: Array, settings: dict[str, Any]) -> Conv:
    lowered = lower("Conv", Operands(np.broadcast_to(0, shape), w), settings)
    pruned = node.builder.pruner(lowered.workloads[""], node.node.name)
    return replace(cast(Conv, pruned), bias=_bias(node, len(w)))


def _bias(node: NodeContext, filters: int) -> Array | None:
    if "whole_bias" in node.names:
        unit = node.constant("a_scale").item() * node.constant("b_scale").astype(np.float64).ravel()
        bias = node.constant("whole_bias") * unit * node.settings.get("alpha", 1)
    elif "bias" in node.names:
        bias = node.constant("bias").astype(np.float64) * node.settings.get("beta", 1)
    else:
        return None
    if bias.size > 1 and bias.shape not in [(filters,), (1, filters)]:
        raise Unsuitable("its C differs from row to row")
    return np.broadcast_to(np.ravel(bias), filters)


def _by_filter(steps: Array | None) -> Array | None:
    if steps is None:
        return None
    steps = steps.reshape(len(steps), -1)
    return steps[:, 0] if (steps == steps[:, :1]).all() else None
