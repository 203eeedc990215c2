"""Other ways to write a lone node, for when onnxruntime refuses it as it stands."""

from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy

import onnx
from onnx import helper, version_converter

from .graph import Node, attributes
from .runtime import KNOWN_OPSET, misplaces_padding

_OLDEST_OPSET, _USUAL_OPSET = 7, 13
_RETIRED = "broadcast", "consumed_inputs", "is_test", "output_sequence"


def rewrites(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """Models that mean the same as this one, which has one node and knows its inputs' shapes."""
    [node] = model.graph.node
    own = next((each.version for each in model.opset_import if not each.domain), None)
    if node.domain or not own:
        return
    shapes = {
        each.name: [side.dim_value for side in each.type.tensor_type.shape.dim]
        for each in model.graph.input
    }
    if misplaces_padding(node):
        yield _with_nodes(model, [explicitly_padded(node, shapes)], own)
    elif own < _OLDEST_OPSET:
        yield _with_nodes(model, _modernised(node, shapes), _OLDEST_OPSET)
    # The converter misplaces the axis of an old broadcast.
    usual = min(max(own, _USUAL_OPSET), KNOWN_OPSET)
    if usual != own and "broadcast" not in attributes(node):
        try:
            converted = version_converter.convert_version(model, usual)
        except Exception:  # most often it has no rule, and its errors share no other base
            return
        yield converted


def explicitly_padded(node: Node, shapes: Mapping[str, Sequence[int]]) -> Node:
    """The baseline may come from this, so it shares no code with the lowering's padding."""
    settings = attributes(node)
    kernel = settings.get("kernel_shape") or shapes[node.input[1]][2:]
    strides = settings.get("strides", [1] * len(kernel))
    totals = []
    for axis, size in enumerate(shapes[node.input[0]][2:]):
        last_start = (-(-size // strides[axis]) - 1) * strides[axis]
        totals.append(
            max(0, last_start + (kernel[axis] - 1) * settings["dilations"][axis] + 1 - size)
        )
    less, more = [each // 2 for each in totals], [each - each // 2 for each in totals]
    settings["pads"] = less + more if settings.pop("auto_pad") == b"SAME_UPPER" else more + less
    settings.pop("ceil_mode", None)
    return helper.make_node(node.op_type, node.input, node.output, node.name, **settings)


def _modernised(node: Node, shapes: dict[str, list[int]]) -> list[Node]:
    """Before opset 7, a second operand lined up with a given axis, and not with the last."""
    settings, inputs, nodes = attributes(node), list(node.input), []
    axis = settings.pop("axis", None) if "broadcast" in settings else None
    if node.op_type == "PRelu" and len(shapes[inputs[1]]) == 1:
        axis = 1
    if axis is not None:
        first, second = (len(shapes[name]) for name in inputs[:2])
        if added := list(range(second, first - axis % first)):
            inputs[1] += " lined up"
            nodes.append(helper.make_node("Unsqueeze", node.input[1:2], inputs[1:2], axes=added))
    kept = {key: value for key, value in settings.items() if key not in _RETIRED}
    return [*nodes, helper.make_node(node.op_type, inputs, node.output, node.name, **kept)]


def _with_nodes(model: onnx.ModelProto, nodes: list[Node], opset: int) -> onnx.ModelProto:
    copy = deepcopy(model)
    del copy.graph.node[:]
    copy.graph.node.extend(nodes)
    next(each for each in copy.opset_import if not each.domain).version = opset
    return copy
