"""An ONNX file in one normal form, whichever tool wrote it. Nothing here runs a node."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

from dstc.files.reading import parsing
from dstc_model.errors import InputError
from dstc_model.workloads import Array

Node: TypeAlias = onnx.NodeProto
Values: TypeAlias = dict[str, Any]
"""By name. A tensor is an array, a sequence a list, and an empty optional None."""


@dataclass(frozen=True, eq=False)
class OnnxGraph:
    path: Path
    nodes: list[Node]
    """Each has a name, and comes after those that it reads. The standard domain is ""."""
    weights: dict[str, Array]
    inputs: dict[str, onnx.TypeProto]
    outputs: list[str]
    opsets: dict[str, int]
    functions: list[onnx.FunctionProto]
    """Those that could not be inlined, being written for another operator set."""

    @cached_property
    def makers(self) -> dict[str, Node]:
        return {name: node for node in self.nodes for name in writes(node)}

    @cached_property
    def constants(self) -> set[str]:
        """The values that are the same for every input, as weights are."""
        names = set(self.weights)
        for node in self.nodes:
            if names.issuperset(reads(node)):
                names.update(node.output)
        return names


def load_graph(path: Path) -> OnnxGraph:
    with parsing(path, "an ONNX model", DecodeError, onnx.checker.ValidationError):
        # Inlining copies the model, so weights from other files come after it.
        model = onnx.load(path, format="protobuf", load_external_data=False)
        if model.functions:
            model = onnx.inliner.inline_local_functions(model)
        _load_external_data(model, path)
        graph = model.graph
        if not (graph.node and graph.output and model.opset_import):
            raise ValueError("it lacks nodes, outputs or an operator set")
        for node in with_inner_nodes(graph.node):
            node.domain = _domain(node.domain)
            node.name = node.name or next(iter(writes(node)), node.op_type)
        weights = {
            **{each.name: numpy_helper.to_array(each) for each in graph.initializer},
            **{each.values.name: _expand(each) for each in graph.sparse_initializer},
        }
    # A part of the model would keep all of it in memory, and with it the weights a second time.
    inputs = {each.name: deepcopy(each.type) for each in graph.input if each.name not in weights}
    outputs = [each.name for each in graph.output]
    nodes = _in_order(path, [deepcopy(node) for node in graph.node], {*weights, *inputs}, outputs)
    opsets = {_domain(each.domain): each.version for each in model.opset_import}
    return OnnxGraph(
        path, nodes, weights, inputs, outputs, opsets, [*map(deepcopy, model.functions)]
    )


def operator(node: Node) -> str:
    """`Conv`, or with its domain if that is not the standard one: `com.microsoft.QGemm`."""
    return f"{node.domain}.{node.op_type}" if node.domain else str(node.op_type)


def attributes(node: Node) -> dict[str, Any]:
    return {each.name: helper.get_attribute_value(each) for each in node.attribute}


def reads(node: Node) -> list[str]:
    """A node's inputs, and the outer values that its branches or its loop body use."""
    names = list(node.input)
    for graph in subgraphs(node):
        own = {each.name for each in (*graph.input, *graph.initializer)}
        own.update(each.values.name for each in graph.sparse_initializer)
        own.update(name for each in graph.node for name in each.output)
        used = [name for each in graph.node for name in reads(each)]
        names += [name for name in (*used, *(e.name for e in graph.output)) if name not in own]
    return [name for name in names if name]


def writes(node: Node) -> list[str]:
    return [name for name in node.output if name]


def subgraphs(node: Node) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.HasField("g")]


def with_inner_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from with_inner_nodes(graph.node)


def _load_external_data(model: onnx.ModelProto, path: Path) -> None:
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except onnx.checker.ValidationError as error:
        if "symbolic link" not in str(error):
            raise
        raise InputError(
            f"{path}: its weights are behind a symbolic link, as in the model hub's cache, and "
            "onnx follows none; copy the folder with `cp -rL`"
        ) from None


def _in_order(path: Path, nodes: Sequence[Node], given: set[str], outputs: list[str]) -> list[Node]:
    """The file's order, except that a node waits for what it reads."""
    lacking = [set(reads(node)) - given for node in nodes]
    readers = defaultdict(list)
    for index, names in enumerate(lacking):
        for name in names:
            readers[name].append(index)
    ready = [index for index, names in enumerate(lacking) if not names]
    ordered = []
    while ready:
        ordered.append(node := nodes[heappop(ready)])
        for name in writes(node):
            for index in readers.pop(name, ()):
                lacking[index].remove(name)
                if not lacking[index]:
                    heappush(ready, index)

    made = given.union(*map(writes, nodes))
    stuck = [(node, name) for node, names in zip(nodes, lacking, strict=True) for name in names]
    if stuck:
        node, name = min(stuck, key=lambda pair: pair[1] in made)
        cause = "comes from a cycle of nodes" if name in made else "nothing makes"
        raise InputError(
            f"{path}: node {node.name!r} reads {name!r}, which {cause}; export the model again"
        )
    if missing := [name for name in outputs if name not in made]:
        raise InputError(f"{path}: no node makes {missing[0]!r}; export the model again")
    return ordered


def _expand(tensor: onnx.SparseTensorProto) -> Array:
    values, indices = map(numpy_helper.to_array, (tensor.values, tensor.indices))
    dense = np.zeros(tuple(tensor.dims), values.dtype)
    places = np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)
    dense[places] = values
    return dense


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name
