"""From an ONNX file to a `CompiledModel`."""

from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from onnx import helper

from dstc.frontends.onnx.counting import count_macs, multiplies
from dstc.frontends.onnx.graph import Graph, Values, load_graph, writes
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.networks.result import HostNode
from dstc.running.notes import Notes
from dstc_model.compiler.image import check_size
from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.config.operand_types import BF16, FP16, UINT8
from dstc_model.errors import InputError
from dstc_model.pruning import Pruning

from .drafts import Drafts
from .model import CompiledModel
from .parts import compiled_part
from .reading import Reading
from .splitting import Split, split


def build(
    path: Path, sample: Any, hardware: HardwareOptions, pruning: Pruning | None, tuned: bool
) -> tuple[CompiledModel, Graph, Values | None]:
    """Also return the model's own graph, and the sample as its inputs."""
    graph, notes, sampled = load_graph(path), Notes(), sample is not None
    config = _config(graph, hardware)
    inputs = bind(graph, load_inputs(sample, notes)) if sampled else _zeros(graph, notes)
    calibrating = not config.dtype.floating and not _is_quantised(graph)
    if calibrating and not sampled:
        raise InputError(
            f"{path}: is a float model, and {config.dtype} needs the range of each activation; "
            "give a typical --input, or a quantised model"
        )
    needed = split(
        lambda refused: Reading(
            graph, inputs, sampled, Drafts(config.dtype, calibrating), pruning, refused
        )
    )
    host, stages, host_nodes = _host(needed, inputs, notes)
    if not needed.drafts:
        cause = next((f" ({n.name}: {n.reason})" for n in host_nodes if n.reason), "")
        raise InputError(
            f"{path}: has no product or pooling that the accelerator can take{cause}; "
            "run the file itself with `dstc run`"
        )
    if tuned and config.window is None:
        notes.add(path.name, f"not tuned, as the {config.engine} engine has no lanes to balance")
    try:
        parts = [compiled_part(needed, n, config, tuned, notes) for n in range(len(needed.drafts))]
        model = CompiledModel(path.stem, config, parts, host, stages, host_nodes, tuple(notes))
        check_size(model.memory_bytes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return model, graph, inputs if sampled else None


def _config(graph: Graph, hardware: HardwareOptions) -> Config:
    own = FP16 if all(w.dtype != BF16.operand for w in graph.weights.values()) else BF16
    dtype = hardware.get("dtype") or (UINT8 if _is_quantised(graph) else own)
    options = hardware.copy()
    options.update({"dtype": dtype, "top": hardware.get("top") or Top.ACCELERATOR})
    if (config := Config.of(**options)).top is not Top.ACCELERATOR:
        raise InputError("the bare core runs no program; leave --top out")
    return config


def _is_quantised(graph: Graph) -> bool:
    """Whether its activations are, with scales that it stores."""
    return any(
        node.op_type.startswith(("QuantizeLinear", "DequantizeLinear", "QLinear", "QGemm"))
        and node.output[0] not in graph.constants
        for node in graph.nodes
    )


def _zeros(graph: Graph, notes: Notes) -> Values:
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
            check_size(4 * prod(sides))
        except InputError as error:
            raise InputError(f"{graph.path}: input {name!r}: {error}") from None
        inputs[name] = np.zeros(sides, helper.tensor_dtype_to_np_dtype(tensor.elem_type))
    return inputs


def _host(needed: Split, inputs: Values, notes: Notes) -> tuple[Graph, list[int], list[HostNode]]:
    reading, last = needed.reading, len(needed.drafts)
    stages, listed = [reading.stages[writes(node)[0]] for node in needed.host_nodes], []
    for node, stage in zip(needed.host_nodes, stages, strict=True):
        reason = reading.reasons.get(writes(node)[0], "it lies among the host's nodes")
        where = f"in a split of the program, between parts {stage - 1} and {stage}"
        where = {0: "before the program", last: "after the program"}.get(stage, where)
        notes.add(node.name, f"left to the caller {where}, as {reason}")
        product = (reason, count_macs(node, reading.values)) if multiplies(node) else (None, 0)
        listed.append(HostNode(node.name, node.op_type, *product))
    fixed = {
        name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    }
    weights = {name: reading.values[name] for name in sorted(needed.host_constants)}
    host = replace(reading.graph, nodes=needed.host_nodes, weights=weights, inputs=fixed)
    return host, stages, listed
