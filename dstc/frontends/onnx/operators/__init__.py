"""The operators that the accelerator takes. Each makes a view, or raises `Unsuitable`."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from dstc.frontends.onnx.context import NodeContext
from dstc.frontends.onnx.graph import Node
from dstc.frontends.onnx.products import FORMS
from dstc_model.graph.views import View

from . import activations, arithmetic, layers, moves, pools


class Operator(NamedTuple):
    read: Callable[[NodeContext], View | list[View]]
    roles: str = "a"
    """Of its inputs."""
    others: str = ""
    """The roles of any number of further inputs, with # for a number."""
    heavy: bool = False
    """Whether it is worth a new part of the program, should the host have to reorder its input."""

    def names(self, node: Node) -> dict[str, str]:
        numbered = (self.others.replace("#", str(n)) for n in range(len(node.input)))
        roles = zip(" ".join([self.roles, *numbered]).split(), node.input, strict=False)
        return {role: name for role, name in roles if name}


_A, _B, _Y = "a a_scale a_zero", "b b_scale b_zero", "y_scale y_zero"
_PRODUCTS = {
    **dict.fromkeys(("Conv", "QLinearConv"), layers.conv),
    "ConvTranspose": layers.conv_transpose,
    **dict.fromkeys(("Gemm", "MatMul", "QLinearMatMul", "com.microsoft.QGemm"), layers.matmul),
}
_AVERAGE, _LARGEST = (partial(pools.pool, largest=each) for each in (False, True))
_TABLE_ONLY = activations.ONE_VALUED - activations.PLAIN

OPERATORS = {
    **dict.fromkeys(_TABLE_ONLY, Operator(activations.without_table)),
    **{name: Operator(read, FORMS[name].inputs, heavy=True) for name, read in _PRODUCTS.items()},
    **dict.fromkeys(("MaxPool", "GlobalMaxPool"), Operator(_LARGEST, heavy=True)),
    **dict.fromkeys(("AveragePool", "GlobalAveragePool"), Operator(_AVERAGE, heavy=True)),
    **{
        f"com.microsoft.QLinear{name}AveragePool": Operator(_AVERAGE, f"{_A} {_Y}", heavy=True)
        for name in ("", "Global")
    },
    "ReduceMean": Operator(partial(pools.reduce, largest=False), "a axes"),
    "ReduceMax": Operator(partial(pools.reduce, largest=True), "a axes"),
    "BatchNormalization": Operator(arithmetic.normalise, f"a {arithmetic.STATISTICS}"),
    **dict.fromkeys(("Add", "Sub", "Mul", "Div"), Operator(arithmetic.binary, "a b")),
    **{
        f"com.microsoft.QLinear{name}": Operator(arithmetic.binary, f"{_A} {_B} {_Y}")
        for name in ("Add", "Mul")
    },
    "Sum": Operator(arithmetic.total, "", "#"),
    "Relu": Operator(partial(activations.clip, low=0.0)),
    "Clip": Operator(activations.clip, "a min max"),
    "LeakyRelu": Operator(activations.leaky),
    "PRelu": Operator(activations.leaky, "a slope"),
    "com.microsoft.QLinearLeakyRelu": Operator(activations.leaky, f"{_A} {_Y}"),
    "com.microsoft.QLinearSigmoid": Operator(activations.without_table, f"{_A} {_Y}"),
    "Concat": Operator(moves.concat, "", "#"),
    "com.microsoft.QLinearConcat": Operator(moves.concat, _Y, "# #_scale #_zero"),
    **dict.fromkeys(moves.RESHAPES, Operator(moves.reshape)),
    "Dropout": Operator(moves.reshape, "a ratio training"),
    "Transpose": Operator(moves.transpose),
    "Pad": Operator(moves.pad, "a pads value axes"),
    "Slice": Operator(moves.cut, "a starts ends axes steps"),
    "Split": Operator(moves.split),
    **dict.fromkeys(("Resize", "Upsample"), Operator(moves.resize)),
    "QuantizeLinear": Operator(moves.same, f"a {_Y}"),
    "DequantizeLinear": Operator(moves.same, _A),
}
