"""An ONNX model as parts for the accelerator, and the host's stages around them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple

from onnx import helper

from dstc.frontends.parts import HostNode, ModelPart, Tensor
from dstc.running.notes import Notes
from dstc_model.graph.builder import GraphBuilder
from dstc_model.graph.operations import Convolution, Input, Operation, subgraph
from dstc_model.graph.views import Axes, Coding, plainest

from . import quantised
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
        if not (more := dict(_better_on_the_host(importer, [*chain(*needed.outputs.values())]))):
            break
        refused |= more
    parts = [_part(importer, needed.outputs[number]) for number in range(len(needed.outputs))]
    return parts, _host_program(importer, needed, inputs, notes)


def _needed(importer: GraphImporter) -> _Needed:
    needed, wanted, builder = _Needed(), set(importer.graph.outputs), importer.builder
    operands: set[str] = set()  # of the host's products, which should see their integers
    for node in reversed(importer.graph.nodes):
        if not (names := wanted.intersection(writes(node)) - importer.constants):
            continue
        keeps_integers = names & operands and quantised.source(importer.graph, min(names))
        if importer.made_by_accelerator(min(names)) and not keeps_integers:
            made = [name for name in writes(node) if name in names]
            needed.outputs[builder.parts[importer.views[made[0]].operation]][:0] = made
            feeds = map(builder.feeds.get, _behind(importer, made))
            wanted.update(feed.name for feed in feeds if feed)
        else:
            needed.host_nodes.insert(0, node)
            wanted.update(reads(node))
            if multiplies(node) or (node.op_type == "Transpose" and names & operands):
                operands.update(reads(node))
    needed.host_nodes.sort(key=lambda node: importer.stages[writes(node)[0]])
    needed.host_constants = wanted & importer.constants
    return needed


def _better_on_the_host(importer: GraphImporter, outputs: list[str]) -> Iterator[tuple[str, str]]:
    """Given the parts' outputs, the tensors that the accelerator should not make, and why."""
    graph, light = importer.builder.graph, set[int]()
    read = {source for number in _behind(importer, outputs) for source in graph[number].sources}
    for name in outputs:
        view, behind = importer.views[name], _behind(importer, [name])
        table = graph[view.operation].activation
        if all(_is_light(graph[number]) for number in behind):
            light |= behind - importer.builder.feeds.keys()
        elif view.is_padded:
            yield name, "no convolution or pooling reads its padding"
        elif table and not table.step and view.operation not in read:
            yield name, "a table would round an output that the model does not"
    for name, view in importer.views.items():
        if view.operation in light:
            light.remove(view.operation)  # later views, such as a dequantised one, become inputs
            yield name, "it follows no product or pooling"


def _is_light(operation: Operation) -> bool:
    if isinstance(operation, Convolution):
        return not any(term.counted for term in operation.terms)
    return isinstance(operation, Input)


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
    outputs = {name: importer.views[name] for name in names}
    read = {source for number in numbers for source in builder.graph[number].sources}
    read |= {view.operation for view in outputs.values() if not view.is_whole}
    for name, view in outputs.items():
        if view.operation in read:  # an output is not encoded, so it is a copy that nothing reads
            outputs[name] = builder.duplicated(view)
            builder.name(outputs[name].operation, name)
            numbers.append(outputs[name].operation)

    def tensor(name: str, coding: Coding | None, axes: Axes, number: int) -> Tensor:
        values, axes = importer.values[name], plainest(builder.graph[number].shape, axes)
        return Tensor(name, values.shape, values.dtype.name, coding, numbers.index(number), axes)

    return ModelPart(
        subgraph(builder.graph, numbers),
        [tensor(f.name, f.coding, f.axes, n) for n in numbers if (f := builder.feeds.get(n))],
        [tensor(name, view.coding, view.axes, view.operation) for name, view in outputs.items()],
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
    for name, reason in importer.splits.items():
        notes.add(name, f"it starts a new part of the program, as {reason}")
    fixed = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    }
    for name, declared in fixed.items():
        declared.denotation = importer.graph.inputs[name].denotation
    weights = {name: importer.values[name] for name in sorted(needed.host_constants)}
    graph = replace(importer.graph, nodes=needed.host_nodes, weights=weights, inputs=fixed)
    return HostProgram(graph, stages, listed)
