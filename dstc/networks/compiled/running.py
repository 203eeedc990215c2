"""Running a compiled model: its parts on the accelerator, and the host's stages around them."""

import warnings
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias, cast

import numpy as np

from dstc.files.arrays import check_array_destination, write_array
from dstc.files.energy import read_energy_table
from dstc.files.output import StrPath
from dstc.frontends.onnx.baseline import baseline
from dstc.frontends.onnx.graph import Graph, Values, writes
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.networks.result import CompiledRun, Drift
from dstc.running.backends import ESTIMATED
from dstc.running.latency import checked_latency
from dstc.running.notes import Notes
from dstc.running.options import BackendName, RunOptions
from dstc.running.progress import progress_bar
from dstc_model.compiler.whole import Program
from dstc_model.config import Config, HardwareOptions, choose
from dstc_model.errors import DstcWarning, InputError, VerificationError
from dstc_model.golden.network import network_reference
from dstc_model.golden.reference import Reference
from dstc_model.isa.executor import Memory
from dstc_model.isa.registers import FAULTS, Fault
from dstc_model.timing.accelerator import estimate
from dstc_model.workloads import Array, dimensions

from .folder import read_compiled
from .model import CompiledModel, Part

Machine: TypeAlias = Callable[[Program, Memory], dict[str, int]]
"""Runs a program, changing its memory, and gives the counters."""


@dataclass
class Outcome:
    outputs: Values = field(default_factory=dict)
    counters: Counter[str] = field(default_factory=Counter)
    products: int = 0
    dense_products: int = 0


def run_compiled(
    folder: Path, given: Any, output: StrPath | None, options: RunOptions
) -> CompiledRun:
    model, notes = read_compiled(folder), Notes()
    backend = _checked_backend(folder, model.config, options)
    latency = cast(int, checked_latency(options.get("latency"), model.config))
    table = read_energy_table(options.get("energy_table"))
    inputs = bind(model.host, load_inputs(given, notes))
    if output is not None:
        shapes = {each.name: each.shape for part in model.parts for each in part.outputs}
        check_array_destination(output, shapes.get(model.host.outputs[0], (1, 1)), sparse=False)
    with ExitStack() as stack:
        title = f"{model.name} on the {backend}"
        title += " (a design's first run builds it)" * (backend is BackendName.RTL)
        bar = stack.enter_context(progress_bar(title, 1, options.get("progress", False)))
        machine = _machine(
            model, backend, latency, stack, lambda n: bar.update(n / len(model.parts))
        )
        outcome = compute(model, inputs, machine, notes)
    if output is not None:
        if not isinstance(first := next(iter(outcome.outputs.values())), np.ndarray):
            raise InputError(f"{folder}: its first output is not an array; leave out -o")
        write_array(output, first if first.dtype.isbuiltin == 1 else first.astype(np.float32))
    return CompiledRun(
        name=model.name,
        config=model.config,
        backend=str(backend),
        layers=[],
        notes=model.notes + tuple(notes) + (ESTIMATED,) * (backend is BackendName.MODEL),
        memory_latency=latency,
        energy_table=table,
        host_nodes=model.host_nodes,
        **vars(outcome),
    )


def drift_on(model: CompiledModel, graph: Graph, inputs: Values) -> Drift | None:
    """How far the reference is from the model's own file, which shares nothing with our reading."""
    expected, refusal = baseline(graph, inputs)
    if not (isinstance(expected, np.ndarray) and np.can_cast(expected.dtype, np.float64)):
        return None
    outputs = compute(model, inputs, None, Notes()).outputs
    return Drift.of(outputs[graph.outputs[0]], expected, independent=not refusal)


def compute(model: CompiledModel, inputs: Values, machine: Machine | None, notes: Notes) -> Outcome:
    """With a machine, each part's outputs must be its reference's. Without, they are."""
    values, outcome, host = model.host.weights | inputs, Outcome(), Host(model.host, notes)
    for stage in range(len(model.parts) + 1):
        own = zip(model.host.nodes, model.stages, strict=True)
        nodes = [node for node, its_stage in own if its_stage == stage]
        values |= host.run(nodes, values, {name for node in nodes for name in writes(node)})
        for part in model.parts[stage : stage + 1]:
            values |= _run_part(model, part, values, machine, outcome)
    outcome.outputs = {name: values[name] for name in model.host.outputs}
    return outcome


def _run_part(
    model: CompiledModel, part: Part, values: Values, machine: Machine | None, outcome: Outcome
) -> Values:
    dtype, inputs = model.config.dtype, {}
    for tensor in part.inputs:
        if (given := values[tensor.name]).shape != tensor.shape:
            raise InputError(
                f"{model.host.path}: {tensor.name!r} is {dimensions(given.shape)} on this input, "
                f"and was compiled as {dimensions(tensor.shape)}; run the model's own file"
            )
        shape = part.network[tensor.operation].shape
        inputs[tensor.operation] = tensor.to_sums(given, dtype).reshape(shape)
    expected = network_reference(part.network, inputs, dtype)
    outcome.products += expected.products
    outcome.dense_products += expected.dense_products
    sums: dict[int, Array] = expected.outputs
    if machine:
        memory = part.program.loaded(inputs)
        outcome.counters.update(machine(part.program, memory))
        sums = {number: part.program.output(memory, number) for number in sums}
    for tensor in part.outputs:
        own = sums[tensor.operation]
        if wrong := Reference(expected.outputs[tensor.operation], 0).difference(own):
            raise VerificationError(
                f"{model.name}: {tensor.name!r} on {model.config} differs from the reference in "
                + wrong
            )
        if count := np.count_nonzero(~np.isfinite(own)):
            message = (
                f"{model.name}: {count:,} value(s) of {tensor.name!r} are not finite; if "
                f"activations overflow {dtype}, compile with a typical --input, or for bf16"
            )
            warnings.warn(message, DstcWarning, stacklevel=2)
    return {tensor.name: tensor.from_sums(sums[tensor.operation]) for tensor in part.outputs}


def _machine(
    model: CompiledModel,
    backend: BackendName,
    latency: int,
    stack: ExitStack,
    progress: Callable[[float], object],
) -> Machine | None:
    if backend is BackendName.GOLDEN:
        return None
    if backend is BackendName.MODEL:
        return lambda program, memory: (
            estimate(model.config, memory, program.launch, latency, progress).counters
        )
    from dstc_verif.accelerator.compiled import CompiledAccelerator

    accelerator = stack.enter_context(CompiledAccelerator(model.config))

    def run(program: Program, memory: Memory) -> dict[str, int]:
        report = accelerator.run(memory, program.launch, latency=latency, progress=progress)
        if report.fault is not Fault.NONE:
            raise VerificationError(f"{model.name}: the RTL ended with {FAULTS[report.fault]}")
        return report.counters

    return run


def _checked_backend(folder: Path, config: Config, options: RunOptions) -> BackendName:
    given: dict[str, Any] = {k: v for k, v in options.items() if v is not None and v is not False}
    hardware: Any = {k: given.pop(k) for k in HardwareOptions.__annotations__ if k in given}
    own = {"top": config.top, "dtype": config.dtype} if "preset" in hardware else config.options()
    if (asked := Config.of(**{**own, **hardware})) != config:
        key = next(key for key, value in vars(asked).items() if value != vars(config)[key])
        raise InputError(
            f"{folder}: was compiled for {config}, which differs in its {key}; "
            "leave the hardware options out, or compile the model again"
        )
    if unused := sorted(given.keys() - {"backend", "latency", "energy_table", "progress"}):
        flag = unused[0].replace("_", "-")
        raise InputError(f"{folder}: a compiled model takes no --{flag}; leave that option out")
    return choose(BackendName, given.get("backend", BackendName.RTL), "backend")
