"""What a model gives without the core, against which a run's output error is measured."""

from collections.abc import Sequence
from typing import NamedTuple

import onnx

from dstc.running.notes import Notes
from dstc.running.parallel import processors

from . import runtime
from .graph import OnnxGraph, Values
from .host import Host


class Baseline(NamedTuple):
    outputs: Values
    refusal: str | None
    """Why onnxruntime did not run the file itself, so that the run's own host had to."""


def baselines(graph: OnnxGraph, samples: Sequence[Values]) -> list[Baseline]:
    # The file is read afresh, so that it shares nothing with our reading of the graph.
    model = onnx.load(graph.path, format="protobuf", load_external_data=False)
    runtime.stamp_as_old_as_possible(model)
    folder = graph.path.absolute().parent
    try:
        made, _ = runtime.run_each(model, samples, graph.outputs, processors(), folder)
        return [Baseline(each, None) for each in made]
    except runtime.RuntimeRefusal as refusal:
        reason = str(refusal)
    given = [graph.weights | inputs for inputs in samples]
    made = Host(graph, Notes()).run_each(graph.nodes, given, graph.outputs)
    values = map(dict.__or__, given, made)
    return [Baseline({name: each[name] for name in graph.outputs}, reason) for each in values]
