"""From a model's file to a `CompiledModel`: import it, round it, and compile each part."""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import chain
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from dstc.files.prunings import read_pruner
from dstc.frontends.models import baseline, load_model
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.frontends.onnx.products import weighted_products
from dstc.frontends.onnx.splitting import HostProgram, split
from dstc.frontends.parts import ModelPart
from dstc.networks.accuracy import unrounded_alone
from dstc.networks.drift import Drift
from dstc.networks.samples import Samples
from dstc.networks.watch import RangeWatch
from dstc.running.notes import Notes
from dstc.running.options import PruneOption
from dstc_model.compiler import compile_graph
from dstc_model.config import Config, HardwareOptions, Top, chosen_dtype
from dstc_model.config.operand_types import BF16, FP16, UINT8
from dstc_model.errors import InputError
from dstc_model.golden.graph import REAL_NUMBERS, Evaluated
from dstc_model.graph.builder import GraphBuilder
from dstc_model.graph.rounding import in_hardware
from dstc_model.graph.rounding.ranges import Range
from dstc_model.pruning import Pruner
from dstc_model.workloads import check_memory

from .batches import mark_open_batch
from .model import CompiledModel, evaluate_model


def compile_file(
    path: Path,
    given: Any,
    hardware: HardwareOptions,
    prune: PruneOption | None = None,
    tuned: bool = False,
    samples: Any = None,
    progress: bool = False,
) -> tuple[CompiledModel, Drift | None]:
    """Also the output error against the file itself, on the `given` input or the first sample."""
    graph, notes = load_model(path), Notes()
    config = design_for(graph, hardware)
    pruner = read_pruner(prune, config, compiled=True)
    pruner.check_layers([node.name for node in weighted_products(graph)])
    sample = None if given is None else bind(graph, load_inputs(given, notes))
    more: Iterable[Sequence[Values]] = ()
    if samples is not None:
        data = Samples(graph, samples, like=sample)
        sample, more = sample or data.feed(0), data.stacks("calibrating", progress)
    model = build(graph, sample, config, pruner, tuned, notes, more)
    if not model.parts:
        cause = next((f" ({n.name}: {n.reason})" for n in model.host.nodes if n.reason), "")
        raise InputError(
            f"{path}: has no product or pooling that the accelerator can take{cause}; "
            "run the file itself with `dstc run`"
        )
    mark_open_batch(model.host.graph, graph, sample or _zeros(graph, Notes()))
    return model, None if sample is None else checked_drift(model, graph, sample, calibrated=True)


def checked_drift(
    model: CompiledModel, graph: OnnxGraph, inputs: Values, calibrated: bool
) -> Drift | None:
    """The output error by the reference alone. `calibrated` says that these were its sample."""
    expected, refusal = baseline(graph, inputs)
    (outputs,) = model.evaluate([inputs], watch := RangeWatch())
    drift = Drift.of(outputs, expected, not refusal, calibrated and model.is_calibrated)
    watch.check(graph.path, outputs, partial(unrounded_alone, model, inputs), drift)
    return drift


def design_for(graph: OnnxGraph, hardware: HardwareOptions) -> Config:
    """An accelerator, by default of the operand type that suits the model."""
    floats = FP16 if all(w.dtype != BF16.operand for w in graph.weights.values()) else BF16
    dtype = chosen_dtype(hardware) or (UINT8 if _is_quantised(graph) else floats)
    options = hardware.copy()
    options.update({"dtype": dtype, "top": hardware.get("top") or Top.ACCELERATOR})
    if (config := Config.of(**options)).top is not Top.ACCELERATOR:
        raise InputError("the bare core runs no program; leave --top out")
    return config


def build(
    graph: OnnxGraph,
    sample: Values | None,
    config: Config,
    pruner: Pruner,
    tuned: bool,
    notes: Notes,
    more: Iterable[Sequence[Values]] = (),
) -> CompiledModel:
    """It has no part if the accelerator can take none of the nodes.

    The `sample` gives the shapes. It calibrates, together with the stacks of samples in `more`.
    """
    path, dtype = graph.path, config.dtype
    calibrated = sample is not None
    if not (calibrated or dtype.floating or _is_quantised(graph)):
        raise InputError(
            f"{path}: is a float model, and {dtype} needs the range of each activation; "
            "give a typical --input, or --samples, or a quantised model"
        )
    inputs = _zeros(graph, notes) if sample is None else sample
    real, host = split(graph, inputs, partial(GraphBuilder, dtype, calibrated, pruner), notes)
    if tuned and config.window is None:
        notes.add(path.name, f"not tuned, as the {config.engine} engine has no lanes to balance")
    ranges = _ranges(host, real, [] if sample is None else chain([[sample]], more))
    try:
        parts = [
            part._replace(graph=in_hardware(part.graph, dtype, its, notes.add))
            for part, its in zip(real, ranges, strict=True)
        ]
        programs = [compile_graph(part.graph, config, tuned=tuned) for part in parts]
        model = CompiledModel(path.stem, config, parts, programs, host, tuple(notes))
        check_memory(model.memory_bytes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return model


def _ranges(
    host: HostProgram, parts: list[ModelPart], stacks: Iterable[Sequence[Values]]
) -> list[list[Range]]:
    """For each part, each operation's range in real numbers. None has any without a sample."""
    ranges: list[dict[int, Range]] = [{} for _ in parts]

    def measure(part: int, number: int, evaluated: Evaluated) -> None:
        found = Range.of(parts[part].graph[number], evaluated.sums)
        ranges[part][number] = found.joined(ranges[part].get(number, found))

    for samples in stacks if parts else ():
        evaluate_model(host, parts, REAL_NUMBERS, samples, lambda n, _: partial(measure, n))
    return [list(each.values()) for each in ranges]


def _is_quantised(graph: OnnxGraph) -> bool:
    """Whether its activations are, with scales that it stores."""
    return any(
        node.op_type.startswith(("QuantizeLinear", "DequantizeLinear", "QLinear", "QGemm"))
        and node.output[0] not in graph.constants
        for node in graph.nodes
    )


def _zeros(graph: OnnxGraph, notes: Notes) -> Values:
    inputs = {}
    for name, declared in graph.inputs.items():
        tensor = declared.tensor_type
        sides = [side.dim_value for side in tensor.shape.dim]
        if not (tensor.elem_type and tensor.HasField("shape") and min(sides[1:], default=1) > 0):
            raise InputError(f"{graph.path}: input {name!r} has no fixed shape; give an --input")
        if sides and sides[0] <= 0:
            sides[0] = 1
            notes.add(name, "compiled for a batch of 1; an --input would give another")
        try:
            check_memory(4 * prod(sides))
        except InputError as error:
            raise InputError(f"{graph.path}: input {name!r}: {error}") from None
        inputs[name] = np.zeros(sides, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs
