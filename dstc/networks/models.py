"""Running a model: compiled on the accelerator, or else product by product."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx.defs import onnx_opset_version

from dstc.files.arrays import check_array_destination
from dstc.files.output import StrPath
from dstc.frontends.models import baseline, load_model
from dstc.frontends.onnx.counting import multiplies
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.running.options import RunOptions, hardware_of
from dstc.running.progress import progress_bar
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc_model.config import Top
from dstc_model.errors import DstcWarning, InputError

from .compiled.building import build, design_for
from .compiled.model import CompiledModel
from .compiled.running import run_parts
from .drift import Drift
from .layerwise.cores import Cores, UnroundedCores
from .layerwise.walk import LayerWalk
from .ledger import Ledger
from .result import NetworkRun, write_output
from .watch import Suffered


def run_model(path: Path, given: Any, output: StrPath | None, options: RunOptions) -> NetworkRun:
    ledger = Ledger()
    cores = Cores(options, ledger)
    graph = load_model(path)
    inputs = bind(graph, load_inputs(given, ledger.notes))
    # The baseline goes first, so that a fault in the model shows before any long simulation.
    wanted, refusal = baseline(graph, inputs)
    if output is not None:
        first = wanted[graph.outputs[0]]
        if not (isinstance(first, np.ndarray) and np.can_cast(first.dtype, np.float64)):
            raise InputError(f"{path}: its first output is not an array of numbers; leave out -o")
        check_array_destination(output, first.shape, sparse=False)

    compiled = _compiled(graph, inputs, options, cores, ledger)
    products = sum(map(multiplies, compiled.host.graph.nodes if compiled else graph.nodes))
    shown = options.get("progress", False) and products > 0
    with progress_bar(path.name, products, shown, "layers done") as bar:
        walk = LayerWalk(graph, cores, ledger, bar.update)
        if compiled:
            runner = Runner(compiled.config, **options)
            outputs = run_parts(compiled, inputs, runner, walk.run, ledger, cores.watch)
        else:
            outputs = walk.run(graph.nodes, inputs, graph.outputs)

    def unrounded(suffered: Suffered) -> Values:
        run = LayerWalk(graph, UnroundedCores(options, suffered), Ledger(), lambda: None).run
        if compiled:
            return compiled.unrounded(inputs, suffered, run)
        return run(graph.nodes, inputs, graph.outputs)

    drift = Drift.of(outputs, wanted, not refusal, bool(compiled and compiled.is_calibrated))
    cores.watch.check(path, outputs, unrounded, drift)
    for dtype, count in (+cores.flushed).items():
        message = f"{path}: {count:,} value(s) of its operands round to zero in {dtype.operand}"
        warnings.warn(message, DstcWarning, stacklevel=3)
    for caveat in _caveats(graph, refusal, ledger.layers):
        ledger.notes.add(path.name, caveat)
    run = NetworkRun(
        name=path.stem,
        config=(compiled or next(iter(ledger.layers), cores.asked)).config,
        backend=str(cores.asked.backend),
        layers=ledger.layers,
        notes=tuple(ledger.notes),
        outputs=outputs,
        host_nodes=walk.host_nodes,
        drift=drift,
    )
    write_output(output, run, path)
    return run


def _compiled(
    graph: OnnxGraph, inputs: Values, options: RunOptions, cores: Cores, ledger: Ledger
) -> CompiledModel | None:
    """The program that a user would ship, unless the model must run layer by layer."""
    if cores.asked.config.top is Top.CORE or options.get("tune") is True or options.get("emit"):
        return None
    config, tuned = design_for(graph, hardware_of(options)), options.get("tune") == "weights"
    model = build(graph, inputs, config, cores.asked.pruning, tuned, ledger.notes)
    return model if model.parts else None


def _caveats(graph: OnnxGraph, refusal: str | None, layers: list[Run]) -> Iterator[str]:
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
