"""Functions of one value. In an 8-bit type, a whole chain of them becomes one table."""

from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import numpy as np

from dstc.frontends.onnx import quantised
from dstc.frontends.onnx.context import NodeContext
from dstc.frontends.onnx.graph import Node, reads
from dstc_model.errors import Unsuitable
from dstc_model.graph.builder import Unquantised
from dstc_model.graph.grids import ValueGrid
from dstc_model.graph.views import Coding, View
from dstc_model.workloads import Array

from .arithmetic import for_channels

PLAIN = {
    *("Add", "Sub", "Mul", "Div", "Relu", "Clip", "Identity", "QuantizeLinear", "DequantizeLinear"),
    *("com.microsoft.QLinearAdd", "com.microsoft.QLinearMul"),
}
"""These need no table, unless they multiply or subtract two tensors."""
ONE_VALUED = {
    *PLAIN,
    *("Abs", "Celu", "Elu", "Erf", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Max", "Min"),
    *("Mish", "Neg", "Pow", "PRelu", "Selu", "Sigmoid", "Softplus", "Softsign", "Tanh"),
    *(f"com.microsoft.{name}" for name in ("FastGelu", "Gelu", "QuickGelu")),
    *(f"com.microsoft.QLinear{name}" for name in ("LeakyRelu", "Sigmoid")),
}
"""Those with a pole or a jump are left out, as they would magnify the rounding of their input."""
STEEPEST = 4
"""The most steps by which neighbouring entries may differ, in a table whose range we choose."""


def clip(node: NodeContext, low: float = -inf) -> View:
    limits = (node.constant("min", low), node.constant("max", inf))
    low, high = (float(np.asarray(each).item()) for each in limits)
    if not (low < inf and high > -inf):
        raise Unsuitable("its bounds hold no number")
    return node.builder.clipped(node.view("a"), low, high)


def leaky(node: NodeContext) -> View:
    alpha = np.array(node.settings.get("alpha", 0.01))
    slope = node.weights("slope").real if "slope" in node.names else alpha
    view = node.view("a")
    if slope.ndim == 1 and node.graph.opsets[""] < 7:  # it then lay along the channels
        slope = slope.reshape(-1, *[1] * (len(view.shape) - 2))
    view, (slopes,) = for_channels(node, view, slope)
    return node.builder.rectified(view, slopes)


def without_table(node: NodeContext) -> View:
    if node.builder.has_tables:
        raise Unsuitable("it is not a continuous function of one value")
    raise Unsuitable(f"the accelerator has no {node.node.op_type}, but for a table in 8-bit types")


def table(view: View, root: str, chain: Sequence[Node], last: NodeContext) -> View:
    """What these nodes make of the tensor `root`. The host computes the table's entries."""
    builder, end = last.builder, last.node.output[0]
    if view.dtype.kind in "iu" and not view.coding:
        raise Unsuitable(f"it computes with {view.dtype} values")
    if last.values[end].shape != view.shape:
        raise Unsuitable("it broadcasts its input")
    coding = last.coding("y") if "y_scale" in last.names else None
    if last.values[end].dtype.kind in "iu" and not coding:
        raise Unsuitable(f"it computes with {last.values[end].dtype} values")
    constants = {x: last.values[x] for node in chain for x in reads(node) if x in last.constants}

    def on_host(x: Array) -> Array:
        return np.asarray(last.host.run(chain, constants | {root: x}, [end])[end])

    function = partial(_in_real_numbers, on_host, view, coding)
    try:
        activated = builder.activated(view, function)
    except Unquantised:
        if not (coding and (grid := _changing_range(function, coding))):
            raise
        activated = builder.activated(builder.clipped(view, *grid.bounds, grid.step), function)
    return last.output(activated._replace(dtype=last.values[end].dtype, coding=None))


@np.errstate(over="ignore")
def _in_real_numbers(
    function: Callable[[Array], Array], like: View, coding: Coding | None, real: Array
) -> Array:
    """A function of the model's tensors, which may take integers and give others."""
    x = real.reshape(*[1] * (len(like.shape) - 1), -1)
    if like.coding:
        scale, zero, dtype = like.coding
        x = quantised.quantise(x, np.array(scale), np.array(zero, dtype))
    y = function(x.astype(like.dtype)).astype(real.dtype).reshape(real.shape)
    return (y - coding.zero) * coding.scale if coding else y


def _changing_range(function: Callable[[Array], Array], coding: Coding) -> ValueGrid | None:
    """The range outside which a quantised function is constant, if eight bits resolve it."""
    sizes = np.geomspace(1e-4, 1e4, 4096, dtype=np.float32)
    x = np.concatenate([-sizes[::-1], sizes])
    changes = np.flatnonzero(np.diff(function(x)))
    if not len(changes) or max(-x[changes[0]], x[changes[-1]]) > 1e3:
        return None
    grid = ValueGrid.spanning(float(x[changes[0]]), float(x[changes[-1] + 1]))
    jumps = np.abs(np.diff(function(grid.values))) / coding.scale
    return grid if jumps.max() < STEEPEST + 0.5 else None
