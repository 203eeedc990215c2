"""Where an ONNX file stores each layer's weights, so that it can be written with some made zero."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import onnx
from onnx import numpy_helper

from dstc.files.output import StrPath, replacing
from dstc.running.notes import Notes
from dstc_model.errors import InputError, Unsuitable
from dstc_model.workloads import Array

from .graph import Node, OnnxGraph, Values, attributes, operator, reads
from .host import Host
from .products import FORMS, constant_operands
from .quantised import Quantised

_KEEP_ZEROS = "Cast", "DequantizeLinear", "Flatten", "Identity", "QuantizeLinear", "Reshape"
_MAX_BYTES = (1 << 31) - 1


class StoredWeights(NamedTuple):
    """One layer's. `real` and `places` have the axes filters, channels and any of a kernel."""

    name: str
    """Of the initializer."""
    zeros: Array
    """Like the initializer, with what stands for zero in each place."""
    real: Array
    places: Array
    """Of each weight in the flattened initializer."""
    groups: int

    def masked(self, stored: Array, kept: Array) -> Array:
        dropped, result = self.places[~kept], stored.copy()
        result.flat[dropped] = self.zeros.flat[dropped]
        return result


def stored_weights(graph: OnnxGraph, node: Node) -> StoredWeights:
    """Raises `Unsuitable` unless zeros in one initializer would prune this node, and no other."""
    form, settings = FORMS[operator(node)], attributes(node)
    if form.operator not in ("Conv", "Gemm", "MatMul") or node.op_type == "MatMulNBits":
        raise Unsuitable(f"it is a {node.op_type}")
    names = {
        role: name for role, name in zip(form.inputs.split(), node.input, strict=False) if name
    }
    side = "b" if constant_operands(graph, node)[1] else "a"
    chain = _makers(graph, names[side])
    name = chain[0].input[0] if chain else names[side]
    wanted = {names[side], *(each for link in chain for each in reads(link))}
    values = _constants(graph, wanted | {names.get(f"{side}_{x}", name) for x in ("scale", "zero")})

    real, stored = values[names[side]], graph.weights[name]
    if real.ndim not in ((3, 4) if form.operator == "Conv" else (2,)):
        raise Unsuitable(f"its weights have {real.ndim} axes")
    turned = form.operator != "Conv" and (side == "b") != bool(settings.get(f"trans{side.upper()}"))
    zeros, places = np.zeros_like(stored), np.arange(stored.size).reshape(stored.shape)
    for link in chain:
        if link.op_type == "Transpose":
            places = places.transpose(attributes(link).get("perm"))
        elif link.op_type == "DequantizeLinear" and stored.dtype == values[link.input[0]].dtype:
            if attributes(link).get("block_size"):
                raise Unsuitable("its weights are quantised by blocks")
            zero, axis = values.get([*link.input, ""][2]), attributes(link).get("axis", 1)
            zeros.flat[places] = -Quantised.of(np.zeros(places.shape), None, zero, axis).whole
        else:
            places = places.reshape(values[link.output[0]].shape)
    if real.dtype.kind in "iu" and node.op_type != form.operator:
        scale, zero = (values.get(names.get(f"{side}_{x}", "")) for x in ("scale", "zero"))
        found = Quantised.of(real, scale, zero, int(turned))
        zeros.flat[places], real = real - found.whole, found.whole * found.scale
    real, places = (real.T, places.T) if turned else (real, places)
    return StoredWeights(name, zeros, real, places, settings.get("group", 1))


def write_with_weights(graph: OnnxGraph, weights: Mapping[str, Array], path: StrPath) -> None:
    """The graph's own file with these initializers replaced, and with none in other files."""
    model = onnx.load(graph.path, format="protobuf")
    for tensor in model.graph.initializer:
        if tensor.name in weights:
            tensor.CopyFrom(numpy_helper.from_array(weights[tensor.name], tensor.name))
    for place, each in reversed(list(enumerate(model.graph.sparse_initializer))):
        if (name := each.values.name) in weights:
            model.graph.initializer.append(numpy_helper.from_array(weights[name], name))
            del model.graph.sparse_initializer[place]
    if sum(x.nbytes for x in graph.weights.values()) > _MAX_BYTES:
        raise InputError(f"{path}: would pass ONNX's 2 GiB; use --save-layers, and leave out -o")
    with replacing(path) as scratch:
        scratch.write_bytes(model.SerializeToString())


def _makers(graph: OnnxGraph, name: str) -> list[Node]:
    """The nodes that make a tensor from an initializer, in order."""
    readers = Counter([*graph.outputs, *(each for node in graph.nodes for each in reads(node))])
    chain: list[Node] = []
    while readers[name] == 1 and name not in graph.weights:
        if (node := graph.makers[name]).op_type not in (*_KEEP_ZEROS, "Transpose"):
            raise Unsuitable(f"a {node.op_type} makes its weights")
        chain.insert(0, node)
        name = node.input[0]
    if readers[name] > 1:
        raise Unsuitable("other nodes read its weights too")
    return chain


def _constants(graph: OnnxGraph, names: set[str]) -> Values:
    needed, nodes = set(names), list[Node]()
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            nodes.insert(0, node)
            needed.update(reads(node))
    if not needed <= graph.constants:
        raise Unsuitable("its weights' scale depends on the model's input")
    return graph.weights | Host(graph, Notes()).run(nodes, graph.weights, names)
