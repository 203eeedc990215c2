"""One product for many samples: their rows or images are stacked, which changes no bit."""

from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from dstc.frontends.onnx import quantised
from dstc.frontends.onnx.graph import Node, OnnxGraph, Values, attributes, operator
from dstc.frontends.onnx.products import FORMS, also_reads, is_product, named_inputs
from dstc_model.workloads import Array


def stackable_inputs(graph: OnnxGraph, node: Node, values: Values) -> list[str]:
    """The first operand and any integers behind it, if all its rows meet the same constants."""
    if not is_product(node) or node.op_type in ("Einsum", "DynamicQuantizeMatMul"):
        return []
    given, names = named_inputs(node, values), [node.input[0]]
    shared = [given[role] for role in ("a_scale", "a_zero") if role in given]
    if source := quantised.source(graph, node.input[0]):
        names.append(source.node.input[0])
        shared += (values[name] for name in source.node.input[1:] if name)
    convolves = FORMS[operator(node)].operator.startswith("Conv")
    others = (x for role, x in given.items() if role not in ("a", "b"))
    stackable = (
        {*node.input, *also_reads(graph, node)} - {""} - graph.constants == {*names}
        and node.input[0] not in node.input[1:]
        and not (attributes(node).get("transA") or (source and source.transposes))
        and all(x.size == 1 for x in shared)
        and all(x.ndim < 2 or x.size == x.shape[-1] for x in others)
        and given["a"].ndim > 1
        and (convolves or given["b"].ndim < 3)
    )
    return names if stackable else []


def in_stacks(
    multiply: Callable[[Values], Values],
    samples: Sequence[Values],
    names: list[str],
    shift_of: Callable[[Array], int],
) -> list[Values]:
    """Only samples of one shape, which are scaled by the same power of two, share a stack."""
    stacks, results = defaultdict(list), dict[int, Values]()
    for number, values in enumerate(samples):
        stacks[values[names[0]].shape, shift_of(values[names[0]])].append(number)
    for numbers in stacks.values():
        stack = {name: np.concatenate([samples[n][name] for n in numbers]) for name in names}
        ((name, made),) = multiply(samples[0] | stack).items()
        for number, own in zip(numbers, np.split(made, len(numbers)), strict=True):
            results[number] = {name: own}
    return [results[number] for number in range(len(samples))]
