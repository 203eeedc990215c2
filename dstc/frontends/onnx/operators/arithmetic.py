"""A factor and an offset for each channel, and sums of tensors."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from dstc.frontends.onnx.context import NodeContext
from dstc_model.errors import Unsuitable
from dstc_model.graph.views import Disordered, View, by_channel
from dstc_model.workloads import Array

STATISTICS = "gain bias mean variance"
_LINES: dict[tuple[str, str], Callable[[Any], tuple[Any, Any]]] = {
    **{("Add", role): lambda c: (1, c) for role in "ab"},
    **{("Mul", role): lambda c: (c, 0) for role in "ab"},
    ("Sub", "a"): lambda c: (-1, c),
    ("Sub", "b"): lambda c: (1, -c),
    ("Div", "b"): lambda c: (1 / c, 0),
}
"""By the operator and the role of its constant: the factor and the offset of its other operand."""


def normalise(node: NodeContext) -> View:
    view = node.view("a")
    gain, bias, mean, variance = (node.weights(role).real for role in STATISTICS.split())
    if node.settings.get("training_mode") or gain.ndim > 1:
        raise Unsuitable("it does not use stored statistics of each channel")
    factor = gain / np.sqrt(variance + node.settings.get("epsilon", 1e-5))
    along = -1, *[1] * (len(view.shape) - 2)
    view, line = for_channels(
        node, view, factor.reshape(along), (bias - mean * factor).reshape(along)
    )
    return node.builder.scaled(view, *line)


def binary(node: NodeContext) -> View:
    operator = node.node.op_type.removeprefix("QLinear")
    if "axis" in node.settings:
        raise Unsuitable("it broadcasts as before opset 7")
    for fixed, other in "ab", "ba":
        if node.is_constant(fixed) and (line := _LINES.get((operator, fixed))):
            view, (constant,) = for_channels(node, node.view(other), node.weights(fixed).real)
            if operator == "Div" and not constant.all():
                raise Unsuitable("it divides by zero")
            return node.builder.scaled(view, *line(constant))
    if operator != "Add":
        raise Unsuitable("it takes more than a constant for each channel")
    return total(node)


def total(node: NodeContext) -> View:
    views = node.views()
    if len({view.shape for view in views}) > 1:
        raise Unsuitable("it broadcasts its input")
    return node.builder.summed(views)


def for_channels(node: NodeContext, view: View, *constants: Array) -> tuple[View, list[Array]]:
    """Constants that broadcast to the view, as a number for each of its map's channels."""
    builder, shape = node.builder, np.broadcast_shapes(*(each.shape for each in constants))
    if np.broadcast_shapes(shape, view.shape) != view.shape:
        raise Unsuitable("it broadcasts its input")
    varying = [axis - len(shape) for axis, size in enumerate(shape) if size > 1]
    if len(varying) == 1 and len(view.shape) > 1:
        with suppress(Disordered):  # an input gets its channels where the constants have theirs
            view = node.along(view, varying[0], builder.upright)
    tensors = (np.broadcast_to(each, view.shape) for each in constants)
    numbers = [by_channel(each, builder.extent(view), view.axes) for each in tensors]
    if any(each is None for each in numbers):
        raise Unsuitable("its constant differs within a channel")
    return view, [each for each in numbers if each is not None]
