"""Running a model: compiled on the accelerator, or else product by product."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnx.defs import onnx_opset_version

from dstc.files.arrays import check_array_destination
from dstc.files.output import StrPath
from dstc.files.prunings import read_pruner
from dstc.frontends.models import baseline, load_model
from dstc.frontends.onnx.baseline import Baseline
from dstc.frontends.onnx.counting import multiplies
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc.frontends.onnx.inputs import bind, load_inputs
from dstc.frontends.onnx.products import weighted_products
from dstc.running.notes import Notes
from dstc.running.options import RunOptions, SampleRequest, hardware_of
from dstc.running.progress import progress_bar
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc_model.config import Top
from dstc_model.errors import DstcWarning, InputError

from .accuracy import run_samples, unrounded_alone
from .compiled.building import build, design_for
from .compiled.model import CompiledModel, RunNodes
from .compiled.running import run_parts
from .drift import Drift
from .layerwise.cores import Cores, ReferenceCores, UnroundedCores
from .layerwise.walk import LayerWalk
from .ledger import Ledger
from .result import NetworkRun, write_output
from .samples import Samples
from .watch import RangeWatch, Suffered


def run_model(path: Path, given: Any, output: StrPath | None, options: RunOptions) -> NetworkRun:
    notes, graph = Notes(), load_model(path)
    inputs = bind(graph, load_inputs(given, notes))
    # The baseline goes first, so that a fault in the model shows before any long simulation.
    wanted = baseline(graph, inputs)
    if output is not None:
        first = wanted.outputs[graph.outputs[0]]
        if not (isinstance(first, np.ndarray) and np.can_cast(first.dtype, np.float64)):
            raise InputError(f"{path}: its first output is not an array of numbers; leave out -o")
        check_array_destination(output, first.shape, sparse=False)
    run = PreparedModel(graph, options, notes, inputs).run(inputs, wanted)
    write_output(output, run, path)
    return run


def run_model_samples(
    path: Path, given: Any, request: SampleRequest, output: StrPath | None, options: RunOptions
) -> NetworkRun:
    graph = load_model(path)
    model, samples = prepare_for_samples(graph, given, request, options)
    progress = options.get("progress", False)
    return run_samples(model, model.simulate, samples, graph, request.simulate, output, progress)


def prepare_for_samples(
    graph: OnnxGraph, given: Any, request: SampleRequest, options: RunOptions
) -> tuple["PreparedModel", Samples]:
    """A program is calibrated on the `given` input if there is one, and else on the samples."""
    typical, samples = samples_for(graph, given, request, notes := Notes())
    if typical is not None:
        return PreparedModel(graph, options, notes, typical), samples
    more = samples.stacks("calibrating", options.get("progress", False))
    return PreparedModel(graph, options, notes, samples.feed(0), more), samples


def samples_for(
    graph: OnnxGraph, given: Any, request: SampleRequest, notes: Notes
) -> tuple[Values | None, Samples]:
    """The typical input, if one is `given`, and the samples in its shapes."""
    typical = None if given is None else bind(graph, load_inputs(given, notes))
    samples = Samples(graph, request.samples, request.labels, like=typical)
    if samples.labels is not None:  # now, rather than after a long calibration
        samples.answers(baseline(graph, samples.feed(0)).outputs)
    return typical, samples


class PreparedModel:
    """A model on one design. It is compiled once, unless it must run layer by layer."""

    def __init__(
        self,
        graph: OnnxGraph,
        options: RunOptions,
        notes: Notes,
        typical: Values,
        more: Iterable[Sequence[Values]] | None = None,
    ) -> None:
        self._graph, self._options, self._notes, self._typical = graph, options, notes, typical
        self._calibrated_on_all = more is not None
        asked = Runner(**options)
        asked.pruner.check_layers([node.name for node in weighted_products(graph)])
        self._compiled: CompiledModel | None = None
        if not (asked.config.top is Top.CORE or options.get("tune") is True or options.get("emit")):
            config, tuned = (
                design_for(graph, hardware_of(options)),
                options.get("tune") == "weights",
            )
            pruner = read_pruner(options.get("prune"), config, compiled=True)
            model = build(graph, typical, config, pruner, tuned, notes, more or ())
            self._compiled = model if model.parts else None

    def simulate(self, inputs: Values) -> NetworkRun:
        """One of many samples, among which those that leave their range are only counted."""
        return self.run(inputs, baseline(self._graph, inputs), refusing=False)

    def run(self, inputs: Values, wanted: Baseline, refusing: bool = True) -> NetworkRun:
        graph, options, compiled, ledger = self._graph, self._options, self._compiled, Ledger()
        path, cores, ledger.notes = graph.path, Cores(options, ledger), deepcopy(self._notes)
        products = sum(map(multiplies, compiled.host.graph.nodes if compiled else graph.nodes))
        shown = options.get("progress", False) and products > 0
        with progress_bar(path.name, products, shown, "layers done") as bar:
            walk = LayerWalk(graph, cores, ledger, bar.update)
            if compiled:
                runner = Runner(compiled.config, **options)
                outputs = run_parts(compiled, inputs, runner, walk.run, ledger, cores.watch)
            else:
                (outputs,) = walk.run(graph.nodes, [inputs], graph.outputs)

        seen = inputs is self._typical or self._calibrated_on_all
        calibrated = bool(seen and compiled and compiled.is_calibrated)
        drift = Drift.of(outputs, wanted.outputs, not wanted.refusal, calibrated)
        if refusing:
            cores.watch.check(path, outputs, partial(unrounded_alone, self, inputs), drift)
            for dtype, count in (+cores.flushed).items():
                message = f"{count:,} value(s) of its operands round to zero in {dtype.operand}"
                warnings.warn(f"{path}: {message}", DstcWarning, stacklevel=4)
        for caveat in _caveats(graph, wanted.refusal, ledger.layers):
            ledger.notes.add(path.name, caveat)
        return NetworkRun(
            name=path.stem,
            config=(compiled or next(iter(ledger.layers), cores.asked)).config,
            backend=str(cores.asked.backend),
            layers=ledger.layers,
            notes=tuple(ledger.notes),
            outputs=outputs,
            host_nodes=walk.host_nodes,
            drift=drift,
        )

    def evaluate(self, samples: Sequence[Values], watch: RangeWatch) -> list[Values]:
        run_nodes = self._walk(ReferenceCores(self._options, watch, stacked=len(samples) > 1))
        if self._compiled:
            return self._compiled.evaluate(samples, watch, run_nodes)
        return run_nodes(self._graph.nodes, samples, self._graph.outputs)

    def unrounded(self, samples: Sequence[Values], suffered: Suffered) -> list[Values]:
        run_nodes = self._walk(UnroundedCores(self._options, suffered))
        if self._compiled:
            return self._compiled.unrounded(samples, suffered, run_nodes)
        return run_nodes(self._graph.nodes, samples, self._graph.outputs)

    def _walk(self, cores: Cores) -> RunNodes:
        return LayerWalk(self._graph, cores, Ledger(), lambda: None).run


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
