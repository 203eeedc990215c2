"""Integer products in a form that onnxruntime computes exactly on every processor.

On x86 without VNNI it adds pairs of uint8 by int8 products in 16 bits, which clip. Adding 128 to
the weights and to their zero point changes no sum, and leads to its exact uint8 by uint8 kernels.
"""

from collections.abc import Iterator
from copy import deepcopy
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from .graph import Node, subgraphs, with_inner_nodes


class _Places(NamedTuple):
    """The positions of a product's operands among its node's inputs."""

    weights: dict[int, int]
    """Each tensor of weights, and its zero point."""
    a_zero: int = 0
    """It has A's type. An operator that quantises A itself has none."""


_PRODUCTS = {
    **dict.fromkeys(("ConvInteger", "MatMulInteger"), _Places({1: 3}, a_zero=2)),
    **dict.fromkeys(("QGemm", "QLinearConv", "QLinearMatMul"), _Places({3: 5}, a_zero=2)),
    "DynamicQuantizeLSTM": _Places({1: 9, 2: 11}),
    "DynamicQuantizeMatMul": _Places({1: 3}),
    "MatMulIntegerToFloat": _Places({1: 5}, a_zero=4),
    "QAttention": _Places({1: 7}, a_zero=6),
}


def with_unsigned_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    if not any(node.op_type in _PRODUCTS for node in with_inner_nodes(model.graph.node)):
        return model
    signed = set(_signed(onnx.shape_inference.infer_shapes(model).graph))
    model = deepcopy(model)
    _rewrite(model.graph, signed, (f"dstc unsigned {number}" for number in count()))
    return model


def _signed(graph: onnx.GraphProto) -> Iterator[str]:
    """The values that are known to be int8."""
    typed = *graph.input, *graph.value_info, *graph.output
    yield from (each.name for each in typed if each.type.tensor_type.elem_type == TensorProto.INT8)
    yield from (each.name for each in graph.initializer if each.data_type == TensorProto.INT8)
    for inner in (each for node in graph.node for each in subgraphs(node)):
        yield from _signed(inner)


def _rewrite(graph: onnx.GraphProto, signed: set[str], names: Iterator[str]) -> None:
    nodes: list[Node] = []

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [next(names)], **attributes))
        return str(nodes[-1].output[0])

    def plus_128(name: str) -> str:
        """An input that is left out is zero."""
        total = add("Constant", value=numpy_helper.from_array(np.array(128, np.int32)))
        if name:
            total = add("Add", add("Cast", name, to=TensorProto.INT32), total)
        return add("Cast", total, to=TensorProto.UINT8)

    for node in graph.node:
        for inner in subgraphs(node):
            _rewrite(inner, signed, names)
        for place in _to_shift(node, signed):
            node.input.extend([""] * (place + 1 - len(node.input)))
            node.input[place] = plus_128(node.input[place])
        nodes.append(deepcopy(node))
    del graph.node[:]
    graph.node.extend(nodes)


def _to_shift(node: Node, signed: set[str]) -> list[int]:
    """The inputs that get 128 added. None do if A is signed too, as those kernels are exact."""
    is_signed = {place for place, name in enumerate(node.input) if name in signed}
    places = _PRODUCTS.get(node.op_type)
    if not places or is_signed & {0, places.a_zero}:
        return []
    return [place for pair in places.weights.items() if is_signed & {*pair} for place in pair]
