"""What a model gives without the core, against which a run's output error is measured."""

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


def baseline(graph: OnnxGraph, inputs: Values) -> Baseline:
    # The file is read afresh, so that it shares nothing with our reading of the graph.
    model = onnx.load(graph.path, format="protobuf", load_external_data=False)
    runtime.stamp_as_old_as_possible(model)
    folder = graph.path.absolute().parent
    try:
        made, _ = runtime.run(model, inputs, graph.outputs, processors(), folder)
        return Baseline(made, None)
    except runtime.RuntimeRefusal as refusal:
        reason = str(refusal)
    values = graph.weights | inputs
    values |= Host(graph, Notes()).run(graph.nodes, values, graph.outputs)
    return Baseline({name: values[name] for name in graph.outputs}, reason)
