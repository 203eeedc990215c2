"""The multiply-adds of the nodes that stay on the host."""

import re
from contextlib import suppress
from math import prod
from typing import Any

from .einsum import parse_einsum
from .graph import Node, Values, attributes, operator, with_inner_nodes
from .products import FORMS, is_product, named_inputs

_MULTIPLYING = re.compile(r"Conv|MatMul|Gemm(?!a)|Einsum|Attention|LSTM|GRU|RNN|MoE|^Linear")


def multiplies(node: Node) -> bool:
    """Whether a node multiplies matrices, or one in its branches or its loop body does."""
    return any(
        _MULTIPLYING.search(each.op_type) and (each.op_type, len(each.input)) != ("Einsum", 1)
        for each in with_inner_nodes([node])
    )


def count_macs(node: Node, values: Values) -> int | None:
    """Zeros included. `values` has the node's inputs and outputs. None where we cannot tell."""
    with suppress(LookupError, ValueError):
        if is_product(node):
            return _of_product(node, values)
        shapes: list[Any] = [values[name].shape if name else () for name in node.input]
        if operator(node) in ("LSTM", "GRU", "RNN", "com.microsoft.DynamicQuantizeLSTM"):
            x, w, r = shapes[:3]
            return prod(x[:2]) * (prod(w) + prod(r))
        if operator(node) == "Attention":
            q, k, past = shapes[0], shapes[1], shapes[4] if shapes[4:] else ()
            keys = int(k[-2] + (past[-2] if past else 0))
            return keys * (prod(q) + prod(values[node.output[0]].shape))
    return None


def _of_product(node: Node, values: Values) -> int | None:
    given, settings = named_inputs(node, values), attributes(node)
    a, b = given["a"].shape, given["b"].shape
    outputs = prod(values[node.output[0]].shape)
    match FORMS[operator(node)].operator:
        case "Conv":
            return outputs * prod(b[1:])
        case "ConvTranspose":
            return prod(a) * prod(b[1:])
        case "Einsum":
            contraction = parse_einsum(settings["equation"].decode(), a, b)
            return prod(contraction.sizes.values()) if contraction else None
    return int(outputs * a[0 if settings.get("transA") else -1])
