"""An ONNX model, walked node by node. onnx's own evaluator computes what the caller does not."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from dstc.files.reading import brief, parsing
from dstc_model.config.operand_types import INT8
from dstc_model.errors import InputError
from dstc_model.workloads import Array, dimensions

from .lowering import OPERATORS, Product, subtract_zero_points


class Graph:
    def __init__(self, path: Path) -> None:
        self.path = path
        with parsing(path, "an ONNX model", DecodeError, onnx.checker.ValidationError):
            model = onnx.load(path, format="protobuf")
            if model.functions:
                model = onnx.inliner.inline_local_functions(model)
            if not (model.graph.node and model.graph.output and model.opset_import):
                raise ValueError("it lacks nodes, outputs or an operator set")
            for node in model.graph.node:
                node.domain = _domain(node.domain)
                node.name = node.name or next(iter(node.output), node.op_type)
            self._weights = {
                **{each.name: numpy_helper.to_array(each) for each in model.graph.initializer},
                **{each.values.name: _expand(each) for each in model.graph.sparse_initializer},
            }
        self._opsets = {_domain(each.domain): each.version for each in model.opset_import}
        self.nodes = list(model.graph.node)
        self.inputs = {e.name: e.type for e in model.graph.input if e.name not in self._weights}
        self.outputs = [each.name for each in model.graph.output]
        self._constants = set(self._weights)
        self._last_reader: dict[str, int] = {}
        for index, node in enumerate(self.nodes):
            self._last_reader |= dict.fromkeys([*node.output, *_reads(node)], index)
            if self._constants.issuperset(_reads(node)):
                self._constants.update(node.output)

    def bind(self, given: Mapping[str, Array] | Sequence[Array]) -> dict[str, Array]:
        """The model's inputs by name, checked against their declared shapes and types."""
        named = given if isinstance(given, Mapping) else dict(zip(self.inputs, given, strict=False))
        if len(given) != len(self.inputs) or named.keys() != self.inputs.keys():
            wanted = ", ".join(f"{name} ({_shape(kind)})" for name, kind in self.inputs.items())
            raise InputError(
                f"{self.path}: takes {len(self.inputs)} input(s): {wanted or 'none'}; "
                "give each with --input FILE or --input NAME=FILE"
            )
        return {name: self._fit(name, values) for name, values in named.items()}

    def evaluate(
        self, inputs: dict[str, Array], offload: Callable[[Product], Array | None] = lambda _: None
    ) -> tuple[dict[str, Any], list[onnx.NodeProto]]:
        """The outputs, and the nodes that the host computed because `offload` did not."""
        values: dict[str, Any] = self._weights | inputs
        on_host = []
        for index, node in enumerate(self.nodes):
            if missing := [name for name in _reads(node) if name not in values]:
                raise InputError(
                    f"{self.path}: node {node.name!r} reads {missing[0]!r}, which nothing before "
                    "it makes; export the model again"
                )
            product = self._product(node, values)
            if product and (result := offload(product)) is not None:
                values[node.output[0]] = result
            else:
                values |= self._on_host(node, product, values)
                on_host.append(node)
            for name in (*node.output, *_reads(node)):
                if self._last_reader[name] == index and name not in self.outputs:
                    values.pop(name, None)
        if missing := [name for name in self.outputs if name not in values]:
            raise InputError(f"{self.path}: no node makes {missing[0]!r}; export the model again")
        return {name: values[name] for name in self.outputs}, on_host

    def _product(self, node: onnx.NodeProto, values: dict[str, Any]) -> Product | None:
        if node.domain or node.op_type not in OPERATORS:
            return None
        with self._blaming(node):
            inputs = [values[name] if name else None for name in node.input]
            if OPERATORS[node.op_type] == INT8:
                inputs = subtract_zero_points(node.op_type, inputs)
            first, second, bias = [*inputs, None][:3]
            attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
            constant = node.input[0] in self._constants, node.input[1] in self._constants
            assert first is not None and second is not None, "an operand is missing"
        return Product(node.name, node.op_type, attributes, first, second, bias, constant)

    def _on_host(
        self, node: onnx.NodeProto, product: Product | None, values: dict[str, Any]
    ) -> dict[str, Any]:
        names = [name for name in node.output if name]
        alone = helper.make_graph([node], "", [], [onnx.ValueInfoProto(name=n) for n in names])
        feeds = {name: values[name] for name in _reads(node)}
        if product and not product.dtype.floating:
            # The evaluator mistakes the axis of some zero points, so it gets none.
            alone.node[0].input[:] = ["first", "second"]
            feeds = {"first": product.first, "second": product.second}
        opsets = self._opsets
        if node.op_type == "DequantizeLinear":
            # The evaluator starts at version 19, which only adds types to the older ones.
            opsets = opsets | {"": max(opsets.get("", 0), 19)}
        with self._blaming(node), warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(alone, opsets=opsets).run(None, feeds)
            return dict(zip(names, results, strict=True))

    @contextmanager
    def _blaming(self, node: onnx.NodeProto) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise InputError(
                f"{self.path}: onnx cannot evaluate the {node.op_type} node {node.name!r} "
                f"({brief(error)}); check the input, or export the model with standard operators"
            ) from None

    def _fit(self, name: str, values: Array) -> Array:
        declared = self.inputs[name].tensor_type
        refusal = partial("{}: input {!r} {}".format, self.path, name)
        if declared.elem_type not in helper.get_all_tensor_dtypes():
            raise InputError(refusal("is not a tensor; export a model that takes tensors"))
        sides = [side.dim_value for side in declared.shape.dim]
        if declared.HasField("shape") and not (
            len(sides) == values.ndim
            and all(side <= 0 or side == got for side, got in zip(sides, values.shape, strict=True))
        ):
            wanted = _shape(self.inputs[name])
            raise InputError(refusal(f"is {dimensions(values.shape)}; give it as {wanted}"))
        dtype = helper.tensor_dtype_to_np_dtype(declared.elem_type)
        if values.dtype == dtype:
            return values
        if np.can_cast(values.dtype, np.float64) and np.can_cast(dtype, np.float64):
            with np.errstate(all="ignore"):
                cast = values.astype(dtype)
            exact = dtype.kind in "iub"
            if np.all(cast == values if exact else np.isfinite(cast) == np.isfinite(values)):
                return cast
        raise InputError(refusal(f"holds {values.dtype} values that do not fit; give {dtype}"))


def hides_products(node: onnx.NodeProto) -> bool:
    """Whether a node multiplies matrices in a way that the core is not offered."""
    inner = (each for graph in _subgraphs(node) for each in graph.node)
    kinds = ("Conv", "MatMul", "Gemm", "Einsum", "Attention", "LSTM", "GRU", "RNN")
    return any(kind in node.op_type for kind in kinds) or any(map(hides_products, inner))


def _reads(node: onnx.NodeProto) -> list[str]:
    """A node's inputs, and the outer values that its branches or its loop body use."""
    names = list(node.input)
    for graph in _subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(name for each in graph.node for name in each.output)
        used = [name for each in graph.node for name in _reads(each)]
        names += [name for name in (*used, *(e.name for e in graph.output)) if name not in own]
    return [name for name in names if name]


def _subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def _expand(tensor: onnx.SparseTensorProto) -> Array:
    values, indices = map(numpy_helper.to_array, (tensor.values, tensor.indices))
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    dense[np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)] = (
        values
    )
    return dense


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _shape(declared: onnx.TypeProto) -> str:
    if not declared.tensor_type.HasField("shape"):
        return "any shape"
    sides = declared.tensor_type.shape.dim
    return "x".join(str(side.dim_value or side.dim_param or "?") for side in sides) or "a scalar"
