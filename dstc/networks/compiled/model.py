"""A compiled model, and the order in which its parts and the host's stages take turns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from dstc.frontends.onnx.graph import Node, Values, writes
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.splitting import HostProgram
from dstc.frontends.parts import ModelPart
from dstc.networks.watch import RangeWatch, Suffered
from dstc.running.notes import Notes
from dstc_model.compiler import Program
from dstc_model.config import Config
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.golden.graph import Evaluated, Observer, evaluate_graph
from dstc_model.golden.limits import Breach, breaches, evaluate_unrounded
from dstc_model.graph.operations import outputs_of
from dstc_model.workloads import Array, dimensions

RunNodes: TypeAlias = Callable[[Sequence[Node], Values, set[str]], Values]
"""Gives the wanted tensors that these nodes make of these values."""
RunPart: TypeAlias = Callable[[int, Values], Mapping[int, Array]]
"""From a part's number and the model's tensors so far, its outputs' sums."""


@dataclass(frozen=True, eq=False)
class CompiledModel:
    name: str
    config: Config
    parts: list[ModelPart]
    """In the hardware's numbers."""
    programs: list[Program]
    """One for each part."""
    host: HostProgram
    notes: tuple[str, ...]

    @property
    def memory_bytes(self) -> int:
        return sum(program.memory_bytes for program in self.programs)

    @property
    def image(self) -> bytes:
        return b"".join(program.image for program in self.programs)

    @property
    def is_calibrated(self) -> bool:
        """Whether a sample, if there was one, had a say in its scales."""
        operations = (operation for part in self.parts for operation in part.graph)
        return self.config.dtype.floating or any(each.calibrated for each in operations)

    def observer(self, watch: RangeWatch, number: int, values: Values) -> Observer:
        """It tells the watch of each breach of range in one part, which reads these tensors."""
        graph, inputs = self.parts[number].graph, self.parts[number].scaled_inputs(values)
        outputs = outputs_of(graph)

        def observe(place: int, evaluated: Evaluated) -> None:
            evaluated = evaluated._replace(sums=inputs.get(place, evaluated.sums))
            found = breaches(graph[place], evaluated, self.config.dtype, place in outputs)
            watch.add((number, place), graph[place].name, found)

        return observe

    def unrounded(
        self, inputs: Values, suffered: Suffered, run_nodes: RunNodes | None = None
    ) -> Values:
        """Its outputs, as the watch compares them."""

        def run_part(number: int, values: Values) -> dict[int, Array]:
            def suffers(place: int, breach: Breach) -> bool:
                return ((number, place), breach) in suffered

            part, dtype = self.parts[number], self.config.dtype
            return dict(evaluate_unrounded(part.graph, part.scaled_inputs(values), dtype, suffers))

        run_nodes = run_nodes or Host(self.host.graph, Notes()).run
        return run_stages(self.host, self.parts, inputs, run_nodes, run_part)

    def summary(self, number: int) -> dict[str, Any]:
        part, program = self.parts[number], self.programs[number]
        launch = program.launch
        return {
            "inputs": [{"name": each.name, "shape": each.shape} for each in part.inputs],
            "outputs": [{"name": each.name, "shape": each.shape} for each in part.outputs],
            "operations": len(part.graph),
            "instructions": launch.length,
            "memory": {
                "inputs": launch.output_start,
                "activations": launch.output_end - launch.output_start,
                "weights": launch.program - launch.output_end,
                "program": program.memory_bytes - launch.program,
            },
        }


def run_stages(
    host: HostProgram,
    parts: Sequence[ModelPart],
    inputs: Values,
    run_nodes: RunNodes,
    run_part: RunPart,
) -> Values:
    """The model's outputs. The host's stage 0 comes first, then part 0, stage 1 and so on."""
    values = host.graph.weights | inputs
    for stage in range(len(parts) + 1):
        nodes = [n for n, its in zip(host.graph.nodes, host.stages, strict=True) if its == stage]
        values |= run_nodes(nodes, values, {name for node in nodes for name in writes(node)})
        for part in parts[stage : stage + 1]:
            for name, shape, *_ in part.inputs:
                if values[name].shape != shape:
                    raise InputError(
                        f"{host.graph.path}: {name!r} is {dimensions(values[name].shape)} on this "
                        f"input, and was compiled as {dimensions(shape)}; run the model's own file"
                    )
            values |= part.output_values(run_part(stage, values))
    return {name: values[name] for name in host.graph.outputs}


def evaluate_model(
    host: HostProgram,
    parts: Sequence[ModelPart],
    dtype: DType,
    inputs: Values,
    observer: Callable[[int, Values], Observer],
) -> Values:
    """The model's outputs by the reference alone. Each part gets an `observer` of its own."""

    def run_part(number: int, values: Values) -> dict[int, Array]:
        part, observe = parts[number], observer(number, values)
        outputs, wanted = {}, outputs_of(part.graph)
        results = evaluate_graph(part.graph, part.input_sums(values, dtype), dtype)
        for place, evaluated in enumerate(results):
            observe(place, evaluated)
            if place in wanted:
                outputs[place] = evaluated.result
        return outputs

    return run_stages(host, parts, inputs, Host(host.graph, Notes()).run, run_part)
