"""The product that a node computes, be the model float or quantised."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dstc_model.errors import Unsuitable
from dstc_model.workloads import Array

from . import quantised
from .graph import Node, OnnxGraph, Values, attributes, operator
from .lowering import LOWERINGS, Lowered, Operands, lower


@dataclass(frozen=True)
class NodeProduct:
    operator: str
    """One of `LOWERINGS`."""
    attributes: dict[str, Any]
    operands: Operands
    """If there are scales, whole numbers less their zero points. The bias is a real number."""
    finish: Callable[[Array], Array]
    """Makes the node's output from the product in real numbers."""
    scales: tuple[Array, Array] | None = None
    """They broadcast to the two operands."""

    def lower(self) -> Lowered:
        return lower(self.operator, self.operands, self.attributes).then(self.finish)

    def lower_scales(self) -> Lowered:
        """Workloads like `lower`'s, with each operand's scale in its place."""
        assert self.scales
        first, second = map(np.broadcast_to, self.scales, (x.shape for x in self.operands[:2]))
        scales = Operands(first, second, None, self.operands.weights_first)
        return lower(self.operator, scales, self.attributes)


class ProductForm(NamedTuple):
    """How an operator, such as QLinearConv, maps to one of `LOWERINGS`."""

    operator: str
    inputs: str
    """What each input is, in order."""
    output: type | None = None
    """Of its output, unless that is quantised or is like A."""


_WITH_SCALES = "a a_scale a_zero b b_scale b_zero"
FORMS = {
    **{name: ProductForm(name, "a b bias") for name in LOWERINGS},
    "com.microsoft.MatMulNBits": ProductForm("MatMul", "a b b_scale b_zero blocks bias"),
    "ConvInteger": ProductForm("Conv", "a b a_zero b_zero", np.int32),
    "MatMulInteger": ProductForm("MatMul", "a b a_zero b_zero", np.int32),
    "QLinearConv": ProductForm("Conv", f"{_WITH_SCALES} y_scale y_zero whole_bias"),
    "QLinearMatMul": ProductForm("MatMul", f"{_WITH_SCALES} y_scale y_zero"),
    "com.microsoft.QGemm": ProductForm(
        "Gemm", f"{_WITH_SCALES} whole_bias y_scale y_zero", np.float32
    ),
    "com.microsoft.DynamicQuantizeMatMul": ProductForm(
        "MatMul", "a b b_scale b_zero bias", np.float32
    ),
    "com.microsoft.MatMulIntegerToFloat": ProductForm(
        "MatMul", "a b a_scale b_scale a_zero b_zero bias", np.float32
    ),
}


def is_product(node: Node) -> bool:
    if node.op_type == "Einsum" and len(node.input) != 2:
        return False
    return operator(node) in FORMS


def named_inputs(node: Node, values: Values) -> dict[str, Array]:
    """A product's inputs, by their roles in `FORMS`."""
    roles = zip(FORMS[operator(node)].inputs.split(), node.input, strict=False)
    return {role: values[name] for role, name in roles if name}


def constant_operands(graph: OnnxGraph, node: Node) -> tuple[bool, bool]:
    """Whether each operand counts as weights. A convolution's X never does."""
    form = FORMS[operator(node)]
    names = dict(zip(form.inputs.split(), node.input, strict=False))
    first, second = (names[role] in graph.constants for role in "ab")
    return first and not form.operator.startswith("Conv"), second


def weighted_products(graph: OnnxGraph) -> list[Node]:
    """The nodes that can be pruned."""
    products = (node for node in graph.nodes if is_product(node) and len(node.input) > 1)
    return [node for node in products if sum(constant_operands(graph, node)) == 1]


def also_reads(graph: OnnxGraph, node: Node) -> list[str]:
    """What `readings` needs besides the node's inputs: the integers behind its operands."""
    sources = (quantised.source(graph, name) for name in node.input[:2])
    return [name for source in sources if source for name in source.node.input if name]


def readings(graph: OnnxGraph, node: Node, values: Values) -> Iterator[NodeProduct]:
    """The ways to compute a node, the best first. Only one between DequantizeLinears has two."""
    form, given, settings = FORMS[operator(node)], named_inputs(node, values), attributes(node)
    if node.op_type == "MatMulIntegerToFloat":
        given |= _scales_in_order(given)
    a, b, bias = given["a"], given["b"], given.get("bias")
    operands = Operands(a, b, bias, constant_operands(graph, node) == (True, False))
    product = partial(NodeProduct, form.operator, settings)
    like_a = partial(_cast, a.dtype)
    if node.op_type == "MatMulNBits":
        yield product(operands._replace(second=quantised.unpack(given, settings)), like_a)
    elif node.op_type not in LOWERINGS:
        yield _of_integers(form, given, settings, operands)
    elif a.dtype.kind in "iu":
        raise Unsuitable(f"it multiplies {a.dtype} values")
    else:
        first, second = (quantised.behind(graph, name, values) for name in node.input[:2])
        if first and second:
            whole = operands._replace(first=first.whole, second=second.whole)
            yield product(whole, like_a, (first.scale, second.scale))
        yield product(operands, like_a)


def _scales_in_order(given: dict[str, Array]) -> dict[str, Array]:
    """onnxruntime's fusion may exchange the two scales, so its kernel tells them by their shapes.

    Whichever comes first, a vector has a scale for each column of B.
    """
    a, b = given["a_scale"], given["b_scale"]
    if (a.size > 1 and a.shape[-1] > 1) or (a.size == 1 and b.ndim > 1 and b.shape[-2] > 1):
        a, b = b, a
    if a.size > 1 and a.shape[-1] > 1:
        raise Unsuitable("both of its scales differ from column to column")
    if "bias" in given and (a.size > 1 or (b.size > 1 and b.ndim not in (1, given["b"].ndim))):
        raise Unsuitable("onnxruntime applies such scales to the bias too")
    return {"a_scale": a, "b_scale": b}


def _of_integers(
    form: ProductForm, given: dict[str, Array], settings: dict[str, Any], operands: Operands
) -> NodeProduct:
    if given["a"].dtype == np.float32:
        given = given | quantised.dynamically(given["a"])
    y_zero = given.get("y_zero", np.zeros((), given["a"].dtype))
    for values in (given["a"], given["b"], y_zero):
        if not quantised.is_narrow(values.dtype):
            raise Unsuitable(f"it is quantised to {values.dtype}")
    # A vector of scales has one for each row of A, and for each column of B or filter of W.
    a_axis = -2 if given["a"].ndim > 1 else -1
    b_axis = 0 if form.operator == "Conv" or settings.get("transB") else -1
    a, b = (
        quantised.Quantised.of(given[x], given.get(f"{x}_scale"), given.get(f"{x}_zero"), axis)
        for x, axis in (("a", a_axis), ("b", b_axis))
    )
    operands = operands._replace(first=a.whole, second=b.whole)
    if "whole_bias" in given:
        step = given["a_scale"].astype(np.float64).ravel() * given["b_scale"].ravel()
        operands = operands._replace(bias=given["whole_bias"] * step * settings.get("alpha", 1))
    finish: Callable[[Array], Array] = partial(_cast, form.output)
    if "y_scale" in given:
        finish = partial(quantised.quantise, scale=given["y_scale"], zero=y_zero)
    return NodeProduct(form.operator, settings, operands, finish, (a.scale, b.scale))


def _cast(dtype: Any, values: Array) -> Array:
    if np.dtype(dtype).kind == "i":
        values = values.astype(np.int64)  # so that it wraps as the sums do
    with np.errstate(over="ignore"):
        return np.asarray(values, dtype, order="C")
