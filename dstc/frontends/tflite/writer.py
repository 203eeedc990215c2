"""An ONNX graph, written node by node, in which a value's axes may lie in any order.

TFLite's maps are NHWC and ONNX's are NCHW. Each value remembers the order in which it was made,
and is transposed only for a reader that needs another. So a chain of layers stays in NCHW.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, count
from math import prod
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dstc.frontends.onnx.graph import Node, OnnxGraph
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.runtime import KNOWN_OPSET
from dstc.running.notes import Notes
from dstc_model.workloads import Array, check_memory, dimensions

from .flatbuffer import Quantisation

Order: TypeAlias = tuple[int, ...]
"""For each axis in ONNX, the axis in TFLite that it is."""

NCHW = 0, 3, 1, 2
_OPSETS = {"": KNOWN_OPSET}


class OrderedValue(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """In TFLite's order."""
    order: Order

    @property
    def rank(self) -> int:
        return len(self.shape)

    def axis(self, own: int) -> int:
        """Where one of TFLite's axes lies. A negative one counts from the end."""
        return self.order.index(range(self.rank)[own])

    def onnx_type(self) -> onnx.TypeProto:
        element = helper.np_dtype_to_tensor_dtype(self.dtype)
        return helper.make_tensor_type_proto(element, in_order(self.shape, self.order))


def plain(rank: int) -> Order:
    return tuple(range(rank))


def channels_first(rank: int) -> Order:
    return (0, rank - 1, *range(1, rank - 1)) if rank > 2 else plain(rank)


def in_order(by_axis: Sequence[Any], order: Iterable[int]) -> tuple[Any, ...]:
    return tuple(by_axis[axis] for axis in order)


def inverse(order: Sequence[int]) -> Order:
    return tuple(map(order.index, range(len(order))))


class OnnxWriter:
    """Each node is checked and gets its shape as it is added. One of constants is folded."""

    def __init__(self, path: Path, reserved: Iterable[str]) -> None:
        self.nodes: list[Node] = []
        self.weights: dict[str, Array] = {}
        self.label = ""
        """What the next nodes and values are named after."""
        self._host = Host(OnnxGraph(path, [], {}, {}, [], _OPSETS, []), Notes())
        self._path, self._value_names, self._node_names = path, set(reserved), set[str]()

    def constant(self, values: Any, order: Order | None = None) -> OrderedValue:
        array, name = np.asarray(values), _unique(f"{self.label} (constant)", self._value_names)
        order = order or plain(array.ndim)
        self.weights[name] = np.asarray(array.transpose(order), order="C")
        return OrderedValue(name, array.dtype, array.shape, order)

    def node(
        self,
        operator: str,
        *operands: Any,
        order: Order | None = None,
        main: bool = False,
        **attributes: Any,
    ) -> OrderedValue:
        """An operand is a value, an array or None. By default the first gives the result's order.

        The `main` node of an operator takes the operator's own name.
        """
        values = [
            each if each is None or isinstance(each, OrderedValue) else self.constant(each)
            for each in operands
        ]
        inputs, label = [each.name if each else "" for each in values], f"{self.label} ({operator})"
        name = _unique(self.label if main else label, self._node_names)
        output = _unique(label, self._value_names)
        node = helper.make_node(operator, inputs, [output], name, **attributes)
        given = [each for each in values if each]
        dtype, sides = self._infer(node, given)
        # The importer finds a weight's integers behind its DequantizeLinear.
        if operator != "DequantizeLinear" and all(each.name in self.weights for each in given):
            self.weights |= self._host.run([node], self.weights, [output])
        else:
            self.nodes.append(node)
        order = given[0].order if order is None else order
        return OrderedValue(output, dtype, in_order(sides, inverse(order)), order)

    def ordered(self, x: OrderedValue, order: Order) -> OrderedValue:
        """An order of more axes puts unit ones in front, as broadcasting does."""
        if len(order) < x.rank:
            raise ValueError(f"an operand has {x.rank} axes, not {len(order)}")
        x = self.reshaped(x, (1,) * (len(order) - x.rank) + x.shape)
        if x.order == order:
            return x
        return self.node("Transpose", x, order=order, perm=[*map(x.axis, order)])

    def reshaped(self, x: OrderedValue, shape: tuple[int, ...], main: bool = False) -> OrderedValue:
        """Channels stay first if the batch and the channels are kept, as round a 1-D layer."""
        if prod(shape) != prod(x.shape):
            raise ValueError(f"it reshapes {dimensions(x.shape)} to {dimensions(shape)}")
        if shape == x.shape:
            return x
        ends_kept = (shape[:1], shape[-1:]) == (x.shape[:1], x.shape[-1:])
        if ends_kept and x.order == channels_first(x.rank):
            order = channels_first(len(shape))
        else:
            x, order = self.ordered(x, plain(x.rank)), plain(len(shape))
        sides = np.array(in_order(shape, order), np.int64)
        sides[:1] = -1  # so that it serves any batch
        return self.node("Reshape", x, sides, order=order, main=main)

    def quantised(self, x: OrderedValue, how: Quantisation | None) -> OrderedValue:
        return self.node("QuantizeLinear", x, how.scale, how.zero) if how else x

    def dequantised(self, x: OrderedValue, how: Quantisation | None) -> OrderedValue:
        if how is None:
            return self.cast(x, np.dtype(np.float32)) if x.dtype == np.float16 else x
        axis = x.axis(how.axis) if how.scale.ndim else None
        return self.node("DequantizeLinear", x, how.scale, how.zero, axis=axis)

    def cast(self, x: OrderedValue, dtype: np.dtype[Any]) -> OrderedValue:
        to = helper.np_dtype_to_tensor_dtype(dtype)
        return x if x.dtype == dtype else self.node("Cast", x, to=to)

    def graph(
        self, inputs: dict[str, onnx.TypeProto], outputs: list[str], renamed: dict[str, str]
    ) -> OnnxGraph:
        """With only the nodes and weights that the outputs depend on."""
        needed, nodes = set(outputs), list[Node]()
        for node in reversed(self.nodes):
            for names in node.input, node.output:
                names[:] = [renamed.get(name, name) for name in names]
            if node.output[0] in needed:
                needed.update(node.input)
                nodes.append(node)
        weights = {renamed.get(name, name): values for name, values in self.weights.items()}
        weights = {name: values for name, values in weights.items() if name in needed}
        return OnnxGraph(self._path, nodes[::-1], weights, inputs, outputs, _OPSETS, [])

    def _infer(self, node: Node, given: list[OrderedValue]) -> tuple[np.dtype[Any], list[int]]:
        sizes = {
            each.name: numpy_helper.from_array(self.weights[each.name])
            for each in given
            if each.name in self.weights and each.rank == 1
        }
        types = {each.name: each.onnx_type() for each in given} | {"": onnx.TypeProto()}
        schema = onnx.defs.get_schema(node.op_type, KNOWN_OPSET)
        [result] = onnx.shape_inference.infer_node_outputs(schema, node, types, sizes).values()
        sides = [side.dim_value for side in result.tensor_type.shape.dim]
        check_sides(sides)
        return helper.tensor_dtype_to_np_dtype(result.tensor_type.elem_type), sides


def _unique(wanted: str, taken: set[str]) -> str:
    names = chain([wanted], (f"{wanted} #{number}" for number in count(2)))
    taken.add(name := next(name for name in names if name not in taken))
    return name


def check_sides(sides: Sequence[int]) -> None:
    if min(sides, default=1) < 1:
        raise ValueError(f"a tensor would be {dimensions(tuple(sides))}")
    check_memory(4 * prod(sides))
