"""An ONNX model as parts for the accelerator, and the host's stages around them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from onnx import helper

from dstc.frontends.parts import HostNode, ModelPart, Tensor
from dstc.running.notes import Notes
from dstc_model.graph.builder import Coding, GraphBuilder
from dstc_model.graph.operations import Convolution, Input, Operation, subgraph

from .counting import count_macs, multiplies
from .graph import Node, OnnxGraph, Values, reads, writes
from .importer import GraphImporter


class HostProgram(NamedTuple):
    graph: OnnxGraph
    """The model's inputs and outputs, and the nodes that the accelerator does not take."""
    stages: list[int]
    """For each of those nodes, how many parts run before it."""
    nodes: list[HostNode]


@dataclass
class _Needed:
    """What the model's outputs depend on."""

    outputs: defaultdict[int, list[str]] = field(default_factory=lambda: defaultdict(list))
    """The tensors that each part hands to the host."""
    host_nodes: list[Node] = field(default_factory=list)
    host_constants: set[str] = field(default_factory=set)


def split(
    graph: OnnxGraph, inputs: Values, new_builder: Callable[[], GraphBuilder], notes: Notes
) -> tuple[list[ModelPart], HostProgram]:
    """The parts are in real numbers. `inputs` gives the shapes."""
    refused: dict[str, str] = {}
    while True:
        importer = GraphImporter(graph, inputs, new_builder(), refused)
        needed = _needed(importer)
        if not (light := _not_worth_the_trip(importer, needed)):
            break
        names = (name for name, view in importer.views.items() if view.operation in light)
        refused |= dict.fromkeys(names, "it follows no product or pooling")
    parts = [_part(importer, needed.outputs[number]) for number in range(len(needed.outputs))]
    return parts, _host_program(importer, needed, inputs, notes)


def _needed(importer: GraphImporter) -> _Needed:
    needed, wanted, builder = _Needed(), set(importer.graph.outputs), importer.builder
    operands: set[str] = set()  # of the host's products, which should see their integers
    for node in reversed(importer.graph.nodes):
        if not (names := wanted.intersection(writes(node)) - importer.constants):
            continue
        keeps_integers = node.op_type == "DequantizeLinear" and names & operands
        if importer.made_by_accelerator(name := min(names)) and not keeps_integers:
            needed.outputs[builder.parts[importer.views[name].operation]].insert(0, name)
            feeds = map(builder.feeds.get, _behind(importer, [name]))
            wanted.update(feed.name for feed in feeds if feed)
        else:
            needed.host_nodes.insert(0, node)
            wanted.update(reads(node))
            if multiplies(node) or (node.op_type == "Transpose" and names & operands):
                operands.update(reads(node))
    needed.host_nodes.sort(key=lambda node: importer.stages[writes(node)[0]])
    needed.host_constants = wanted & importer.constants
    return needed


def _not_worth_the_trip(importer: GraphImporter, needed: _Needed) -> set[int]:
    """The operations behind each output that takes no product and no pooling."""

    def is_light(operation: Operation) -> bool:
        if isinstance(operation, Convolution):
            return not any(term.counted for term in operation.terms)
        return isinstance(operation, Input)

    light: set[int] = set()
    for name in chain(*needed.outputs.values()):
        behind = _behind(importer, [name])
        if all(is_light(importer.builder.graph[number]) for number in behind):
            light |= behind - importer.builder.feeds.keys()
    return light


def _behind(importer: GraphImporter, names: list[str]) -> set[int]:
    """The operations that these tensors take, back to their part's inputs."""
    found, waiting = set(), [importer.views[name].operation for name in names]
    while waiting:
        if (number := waiting.pop()) not in found:
            found.add(number)
            waiting += importer.builder.graph[number].sources
    return found


def _part(importer: GraphImporter, names: list[str]) -> ModelPart:
    builder, numbers = importer.builder, sorted(_behind(importer, names))
    read = {source for number in numbers for source in builder.graph[number].sources}
    outputs = {name: importer.views[name] for name in names}
    for name, view in outputs.items():
        if view.operation in read:  # an output is not encoded, so it is a copy that nothing reads
            bounds, step = builder[view].bounds, builder[view].step
            copy = replace(builder.copied(view), name=name, bounds=bounds, step=step)
            outputs[name] = builder.add(copy, view)
            numbers.append(outputs[name].operation)

    def tensor(name: str, coding: Coding | None, number: int) -> Tensor:
        values = importer.values[name]
        return Tensor(name, values.shape, values.dtype.name, coding, numbers.index(number))

    return ModelPart(
        subgraph(builder.graph, numbers),
        [tensor(feed.name, feed.coding, n) for n in numbers if (feed := builder.feeds.get(n))],
        [tensor(name, view.coding, view.operation) for name, view in outputs.items()],
    )


def _host_program(
    importer: GraphImporter, needed: _Needed, inputs: Values, notes: Notes
) -> HostProgram:
    stages, listed = [importer.stages[writes(node)[0]] for node in needed.host_nodes], []
    for node, stage in zip(needed.host_nodes, stages, strict=True):
        reason = importer.reasons.get(writes(node)[0], "it lies among the host's nodes")
        where = f"in a split of the program, between parts {stage - 1} and {stage}"
        where = {0: "before the program", len(needed.outputs): "after the program"}.get(
            stage, where
        )
        if needed.outputs:
            notes.add(node.name, f"left to the caller {where}, as {reason}")
        product = (reason, count_macs(node, importer.values)) if multiplies(node) else (None, 0)
        listed.append(HostNode(node.name, node.op_type, *product))
    fixed = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    }
    for name, declared in fixed.items():
        declared.denotation = importer.graph.inputs[name].denotation
    weights = {name: importer.values[name] for name in sorted(needed.host_constants)}
    graph = replace(importer.graph, nodes=needed.host_nodes, weights=weights, inputs=fixed)
    return HostProgram(graph, stages, listed)
