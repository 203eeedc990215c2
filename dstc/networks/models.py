"""Running an ONNX model: its products on the core, the rest on the host."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx.defs import onnx_opset_version

from dstc.files.arrays import check_array_destination, write_array
from dstc.files.output import StrPath
from dstc.frontends.onnx.baseline import baseline
from dstc.frontends.onnx.counting import multiplies
from dstc.frontends.onnx.graph import Graph, load_graph
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.running.options import RunOptions
from dstc.running.progress import progress_bar
from dstc.running.result import Run
from dstc_model.errors import DstcWarning, InputError

from .layerwise.cores import Cores
from .layerwise.walk import Walk
from .ledger import Ledger
from .result import Drift, NetworkRun


def run_model(path: Path, given: Any, output: StrPath | None, options: RunOptions) -> NetworkRun:
    ledger = Ledger()
    cores = Cores(options, ledger)
    graph = load_graph(path)
    inputs = bind(graph, load_inputs(given, ledger.notes))
    # The baseline goes first, so that a fault in the model shows before any long simulation.
    expected, refusal = baseline(graph, inputs)
    numeric = isinstance(expected, np.ndarray) and np.can_cast(expected.dtype, np.float64)
    if output is not None:
        if not numeric:
            raise InputError(f"{path}: its first output is not an array of numbers; leave out -o")
        check_array_destination(output, expected.shape, sparse=False)

    walk, products = Walk(graph, cores, ledger), sum(map(multiplies, graph.nodes))
    with progress_bar(path.name, products, options.get("progress", False), "layers done") as bar:
        outputs = walk.outputs(inputs, bar.update)

    for dtype, count in (+cores.flushed).items():
        message = f"{path}: {count:,} value(s) of its operands round to zero in {dtype.operand}"
        warnings.warn(message, DstcWarning, stacklevel=3)
    for caveat in _caveats(graph, refusal, ledger.layers):
        ledger.notes.add(path.name, caveat)
    first = outputs[graph.outputs[0]]
    if output is not None:
        # NumPy's files have no name for bfloat16 and its kin, which FP32 holds exactly.
        write_array(output, first if first.dtype.isbuiltin == 1 else first.astype(np.float32))
    return NetworkRun(
        name=path.stem,
        config=ledger.layers[0].config if ledger.layers else cores.asked.config,
        backend=str(cores.asked.backend),
        layers=ledger.layers,
        notes=tuple(ledger.notes),
        outputs=outputs,
        host_nodes=walk.host_nodes,
        drift=Drift.of(first, expected, independent=not refusal) if numeric else None,
    )


def _caveats(graph: Graph, refusal: str | None, layers: list[Run]) -> Iterator[str]:
    """What to know before trusting the output error."""
    if refusal:
        yield (
            f"the baseline is not independent: onnxruntime refuses the model ({refusal}), so the "
            "output error leaves out any error of the host's operators"
        )
    if (opset := graph.opsets.get("", 0)) > (known := onnx_opset_version()):
        yield f"opset {opset} is newer than the installed onnx, so it was read as opset {known}"
    if len({layer.config.dtype.floating for layer in layers}) > 1:
        yield (
            "requantising may magnify the float core's rounding; "
            "an integer --dtype leaves the float products on the host"
        )
