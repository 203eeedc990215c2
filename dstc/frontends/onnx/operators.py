"""The operators that the accelerator takes. Each makes a view, or raises `Unsuitable`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, NamedTuple, cast

import numpy as np

from dstc_model.errors import Unsuitable
from dstc_model.graph.builder import View, as_map
from dstc_model.graph.operations import Geometry
from dstc_model.workloads import Array, Conv

from .context import NodeContext
from .graph import Node
from .lowering import Operands, lower
from .products import FORMS


def _conv(node: NodeContext) -> View:
    view, (w, steps) = node.view("a"), node.weights("b", axis=0)
    conv = replace(_lowered(view, w, node.settings), bias=_bias(node, len(w)))
    return node.builder.convolved(view, conv, _by_filter(steps))


def _matmul(node: NodeContext) -> View:
    view, settings, alpha = node.view("a"), node.settings, node.settings.get("alpha", 1)
    b, steps = node.weights("b", axis=0 if settings.get("transB") else -1)
    if b.ndim != 2 or settings.get("transA"):
        raise Unsuitable("it is not a product of rows with one matrix of weights")
    if settings.get("transB"):
        b, steps = b.T, None if steps is None else steps.T
    steps = _by_filter(None if steps is None else abs(alpha) * steps.T)
    return node.builder.multiplied(view, alpha * b, _bias(node, b.shape[1]), steps)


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


def _lowered(view: View, w: Array, settings: dict[str, Any]) -> Conv:
    x = np.broadcast_to(0, view.shape)
    return cast(Conv, lower("Conv", Operands(x, w), settings).workloads[""])


def _pool(node: NodeContext, largest: bool) -> View:
    """Without a kernel, it is global."""
    view, settings = node.view("a", may_be_coded=largest), node.settings
    if settings.get("channels_last") or view.shape[2:] == ():
        raise Unsuitable("its input is not in NCHW")
    kernel = settings.get("kernel_shape", view.shape[2:])
    taps = np.broadcast_to(1, (view.shape[1], 1, *kernel))
    conv = _lowered(view, taps, settings | {"group": len(taps)})
    (rows, bottom), (columns, right) = (_pooled_axis(conv, axis, settings) for axis in (0, 1))
    geometry = Geometry.of(conv)._replace(padding=(*conv.padding[:2], bottom, right))
    if not (counts := np.outer(rows, columns)).all():
        raise Unsuitable("some of its windows hold nothing but padding")
    if largest:
        return node.builder.max_pooled(view, geometry, counts.shape)
    return node.builder.averaged(view, geometry, counts)


def _pooled_axis(conv: Conv, axis: int, settings: dict[str, Any]) -> tuple[Array, int]:
    """How many pixels each window counts, and the padding after them that holds the last one."""
    size, stride, (before, after) = conv.x.shape[2 + axis], conv.stride[axis], conv.padding[axis::2]
    taps = np.arange(conv.w.shape[2 + axis]) * conv.dilation[axis]
    starts = np.arange(conv.output_shape[2 + axis]) * stride - before
    left_over = starts[-1] + taps[-1] + 1 < size + after
    if settings.get("ceil_mode") and left_over and starts[-1] + stride < size:
        starts = np.append(starts, starts[-1] + stride)
    seen = starts[:, None] + taps
    counted = (
        seen < size + after if settings.get("count_include_pad") else np.isin(seen, range(size))
    )
    return counted.sum(axis=1), max(after, int(seen.max()) + 1 - size)


def _mean(node: NodeContext) -> View:
    view, axes = node.view("a"), node.constant("axes", ())
    rank = len(view.shape)
    if not len(axes) or sorted(axis % rank for axis in axes) != [*range(2, rank)]:
        raise Unsuitable("it does not average over each whole map")
    pooled = _pool(node, largest=False)
    return pooled if node.settings.get("keepdims", 1) else pooled._replace(shape=view.shape[:2])


def _by_channel(node: NodeContext, view: View, *constants: Array) -> tuple[View, list[Array]]:
    """Constants that broadcast to the view, as a number for each of its operation's channels."""
    if any(np.broadcast_shapes(each.shape, view.shape) != view.shape for each in constants):
        raise Unsuitable("it broadcasts its input")
    if view.operation in node.builder.feeds:
        view = node.builder.shaped(view, as_map(view.shape))
    shape = node.builder[view].shape
    maps = [np.broadcast_to(each, view.shape).reshape(shape) for each in constants]
    if any((each != each[:1, :, :1, :1]).any() for each in maps):
        raise Unsuitable("its constant differs within a channel")
    return view, [each[0, :, 0, 0] for each in maps]


def _normalise(node: NodeContext) -> View:
    view = node.view("a")
    gain, bias, mean, variance = (node.weights(role).real for role in _STATISTICS.split())
    if node.settings.get("training_mode") or gain.ndim > 1:
        raise Unsuitable("it does not use stored statistics of each channel")
    factor = gain / np.sqrt(variance + node.settings.get("epsilon", 1e-5))
    along = -1, *[1] * (len(view.shape) - 2)
    view, line = _by_channel(
        node, view, factor.reshape(along), (bias - mean * factor).reshape(along)
    )
    return node.builder.scaled(view, *line)


_LINES: dict[tuple[str, str], Callable[[Any], tuple[Any, Any]]] = {
    **{("Add", role): lambda c: (1, c) for role in "ab"},
    **{("Mul", role): lambda c: (c, 0) for role in "ab"},
    ("Sub", "a"): lambda c: (-1, c),
    ("Sub", "b"): lambda c: (1, -c),
    ("Div", "b"): lambda c: (1 / c, 0),
}
"""By the operator and the role of its constant: the factor and the offset of its other operand."""


def _arithmetic(node: NodeContext, operator: str) -> View:
    if "axis" in node.settings:
        raise Unsuitable("it broadcasts as before opset 7")
    for fixed, other in "ab", "ba":
        if node.is_constant(fixed) and (line := _LINES.get((operator, fixed))):
            view, (constant,) = _by_channel(node, node.view(other), node.weights(fixed).real)
            if operator == "Div" and not constant.all():
                raise Unsuitable("it divides by zero")
            return node.builder.scaled(view, *line(constant))
    if operator != "Add":
        raise Unsuitable("it takes more than a constant for each channel")
    return _sum(node)


def _sum(node: NodeContext) -> View:
    views = node.views()
    if len({view.shape for view in views}) > 1:
        raise Unsuitable("it broadcasts its input")
    return node.builder.summed(views)


def _concat(node: NodeContext) -> View:
    views = node.views()
    if len(views[0].shape) < 2 or node.settings.get("axis", 1) % len(views[0].shape) != 1:
        raise Unsuitable("it does not join channels")
    return node.builder.concatenated(views)


def _clip(node: NodeContext, low: float = -inf) -> View:
    limits = (node.constant("min", low), node.constant("max", inf))
    low, high = (float(np.asarray(each).item()) for each in limits)
    if not (low < inf and high > -inf):
        raise Unsuitable("its bounds hold no number")
    return node.builder.clipped(node.view("a"), low, high)


def _reshape(node: NodeContext) -> View:
    if node.constant("training", False):
        raise Unsuitable("it is in training mode")
    return node.view("a", may_be_coded=True)._replace(shape=node.evaluate().shape)


def _same(node: NodeContext) -> View:
    return node.view("a")


class Operator(NamedTuple):
    read: Callable[[NodeContext], View]
    roles: str = "a"
    """Of its inputs."""
    others: str = ""
    """The roles of any number of further inputs, with # for a number."""

    def names(self, node: Node) -> dict[str, str]:
        numbered = (self.others.replace("#", str(n)) for n in range(len(node.input)))
        roles = zip(" ".join([self.roles, *numbered]).split(), node.input, strict=False)
        return {role: name for role, name in roles if name}


_STATISTICS = "gain bias mean variance"
_A, _B, _Y = "a a_scale a_zero", "b b_scale b_zero", "y_scale y_zero"
_AVERAGE, _LARGEST = (partial(_pool, largest=each) for each in (False, True))
OPERATORS = {
    **{name: Operator(_conv, FORMS[name].inputs) for name in ("Conv", "QLinearConv")},
    **{
        name: Operator(_matmul, FORMS[name].inputs)
        for name in ("Gemm", "MatMul", "QLinearMatMul", "com.microsoft.QGemm")
    },
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), Operator(_LARGEST)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), Operator(_AVERAGE)),
    **{
        f"com.microsoft.QLinear{name}AveragePool": Operator(_AVERAGE, f"{_A} {_Y}")
        for name in ("", "Global")
    },
    "ReduceMean": Operator(_mean, "a axes"),
    "BatchNormalization": Operator(_normalise, f"a {_STATISTICS}"),
    **{name: Operator(partial(_arithmetic, operator=name), "a b") for name, _ in _LINES},
    "com.microsoft.QLinearAdd": Operator(partial(_arithmetic, operator="Add"), f"{_A} {_B} {_Y}"),
    "Sum": Operator(_sum, "", "#"),
    "Concat": Operator(_concat, "", "#"),
    "com.microsoft.QLinearConcat": Operator(_concat, _Y, "# #_scale #_zero"),
    "Relu": Operator(partial(_clip, low=0.0)),
    "Clip": Operator(_clip, "a min max"),
    **dict.fromkeys(("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"), Operator(_reshape)),
    "Dropout": Operator(_reshape, "a ratio training"),
    "QuantizeLinear": Operator(_same, f"a {_Y}"),
    "DequantizeLinear": Operator(_same, _A),
}
