"""A compiled model, and the order in which its parts and the host's stages take turns."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any, TypeAlias

import numpy as np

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
from dstc_model.graph.operations import Graph, outputs_of
from dstc_model.workloads import Array, dimensions

RunNodes: TypeAlias = Callable[[Sequence[Node], Sequence[Values], Collection[str]], list[Values]]
"""Gives the wanted tensors that these nodes make of each sample's values."""
RunPart: TypeAlias = Callable[[int, Sequence[Values]], Mapping[int, Array]]
"""From a part's number and each sample's tensors so far, its outputs' sums, sample after sample."""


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

    def observer(self, watch: RangeWatch, number: int, samples: Sequence[Values]) -> Observer:
        """It tells the watch of each breach of range in one part, which reads these tensors."""
        part = self.parts[number]
        graph, inputs = part.graph, part.scaled_inputs(_stacked(part, samples))
        outputs = outputs_of(graph)

        def observe(place: int, evaluated: Evaluated) -> None:
            evaluated = evaluated._replace(sums=inputs.get(place, evaluated.sums))
            found = breaches(graph[place], evaluated, self.config.dtype, place in outputs)
            watch.add((number, place), graph[place].name, found)

        return observe

    def evaluate(
        self, samples: Sequence[Values], watch: RangeWatch, run_nodes: RunNodes | None = None
    ) -> list[Values]:
        """Each sample's outputs by the reference alone."""
        dtype, observer = self.config.dtype, partial(self.observer, watch)
        return evaluate_model(self.host, self.parts, dtype, samples, observer, run_nodes)

    def unrounded(
        self, samples: Sequence[Values], suffered: Suffered, run_nodes: RunNodes | None = None
    ) -> list[Values]:
        """Its outputs, as the watch compares them."""

        def run_part(number: int, samples: Sequence[Values]) -> dict[int, Array]:
            def suffers(place: int, breach: Breach) -> bool:
                return ((number, place), breach) in suffered

            part, dtype = self.parts[number], self.config.dtype
            inputs = part.scaled_inputs(_stacked(part, samples))
            graph = _repeated(part.graph, len(samples))
            return dict(evaluate_unrounded(graph, inputs, dtype, suffers))

        return run_stages(self.host, self.parts, samples, run_part, run_nodes)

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
    given: Sequence[Values],
    run_part: RunPart,
    run_nodes: RunNodes | None = None,
) -> list[Values]:
    """Each sample's outputs. The host's stage 0 comes first, then part 0, stage 1 and so on."""
    run_nodes = run_nodes or Host(host.graph, Notes()).run_each
    samples = [host.graph.weights | inputs for inputs in given]
    for stage in range(len(parts) + 1):
        nodes = [n for n, its in zip(host.graph.nodes, host.stages, strict=True) if its == stage]
        made = run_nodes(nodes, samples, {name for node in nodes for name in writes(node)})
        samples = [values | more for values, more in zip(samples, made, strict=True)]
        for part in parts[stage : stage + 1]:
            for values, (name, shape, *_) in product(samples, part.inputs):
                if values[name].shape != shape:
                    raise InputError(
                        f"{host.graph.path}: {name!r} is {dimensions(values[name].shape)} on this "
                        f"input, and was compiled as {dimensions(shape)}; run the model's own file"
                    )
            sums = run_part(stage, samples)
            for n, values in enumerate(samples):
                own = {k: y.reshape(len(samples), -1, *y.shape[1:])[n] for k, y in sums.items()}
                values |= part.output_values(own)
    return [{name: values[name] for name in host.graph.outputs} for values in samples]


def evaluate_model(
    host: HostProgram,
    parts: Sequence[ModelPart],
    dtype: DType,
    samples: Sequence[Values],
    observer: Callable[[int, Sequence[Values]], Observer],
    run_nodes: RunNodes | None = None,
) -> list[Values]:
    """Each sample's outputs by the reference alone. Each part gets an `observer` of its own."""

    def run_part(number: int, samples: Sequence[Values]) -> dict[int, Array]:
        part, observe = parts[number], observer(number, samples)
        outputs, wanted = {}, outputs_of(part.graph)
        inputs = part.input_sums(_stacked(part, samples), dtype)
        results = evaluate_graph(_repeated(part.graph, len(samples)), inputs, dtype)
        for place, evaluated in enumerate(results):
            observe(place, evaluated)
            if place in wanted:
                outputs[place] = evaluated.result
        return outputs

    return run_stages(host, parts, samples, run_part, run_nodes)


def _repeated(graph: Graph, times: int) -> Graph:
    """For the images of so many samples. No operation mixes images."""
    return [replace(each, shape=(times * each.shape[0], *each.shape[1:])) for each in graph]


def _stacked(part: ModelPart, samples: Sequence[Values]) -> Values:
    return {x.name: np.stack([values[x.name] for values in samples]) for x in part.inputs}
