"""The nodes that the core does not take. onnxruntime computes them wherever it can."""

import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from ml_dtypes import bfloat16
from onnx import helper

from dstc.files.reading import brief
from dstc.running.notes import Notes
from dstc_model.errors import InputError

from . import runtime
from .graph import Node, OnnxGraph, Values, reads, writes
from .rewrites import explicitly_padded, rewrites

_OTHER_FLOATS = bfloat16, np.float16, np.float64


class Host:
    def __init__(self, graph: OnnxGraph, notes: Notes) -> None:
        self._graph = graph
        self._notes = notes
        self._containers: dict[str, onnx.TypeProto] = {}
        """The types of sequences, maps and optionals, which their values do not tell."""

    def run(self, nodes: Sequence[Node], values: Values, wanted: Collection[str]) -> Values:
        """What `nodes` make of `values`, as far as it is wanted: in one session, if that works."""
        outputs = [*dict.fromkeys(name for n in nodes for name in writes(n) if name in wanted)]
        if not outputs:
            return {}
        feeds = {name: values[name] for name in _needs(nodes)}
        try:
            return self._session(self._model(nodes, feeds, outputs), feeds)
        except runtime.RuntimeRefusal as refusal:
            if len(nodes) == 1:
                return self._work_around(nodes[0], feeds, outputs, str(refusal))
        early, late = nodes[: len(nodes) // 2], nodes[len(nodes) // 2 :]
        made = self.run(early, feeds, {*outputs, *_needs(late)})
        made |= self.run(late, feeds | made, outputs)
        return {name: made[name] for name in outputs}

    def run_each(
        self, nodes: Sequence[Node], samples: Sequence[Values], wanted: Collection[str]
    ) -> list[Values]:
        """Like `run` on each sample, but they share a session if they can."""
        outputs = [*dict.fromkeys(name for n in nodes for name in writes(n) if name in wanted)]
        if outputs and samples[1:]:
            needs = _needs(nodes)
            feeds = [{name: values[name] for name in needs} for values in samples]
            with suppress(runtime.RuntimeRefusal):
                made, containers = runtime.run_each(
                    self._model(nodes, feeds[0], outputs), feeds, outputs
                )
                self._containers |= containers
                return made
        return [self.run(nodes, values, wanted) for values in samples]

    def _work_around(self, node: Node, feeds: Values, outputs: list[str], reason: str) -> Values:
        """Retry a refused node in FP32 or rewritten, and then on onnx's reference evaluator."""
        model = self._model([node], feeds, outputs)
        with suppress(runtime.RuntimeRefusal):
            return self._in_fp32(model, feeds)
        with suppress(ArithmeticError, LookupError, TypeError, ValueError):  # a malformed node
            for rewritten in rewrites(model):
                for attempt in (self._session, self._in_fp32):
                    with suppress(runtime.RuntimeRefusal):
                        return attempt(rewritten, feeds)
        try:
            made = _evaluate(node, feeds, self._graph)
        except Exception as error:  # the evaluator raises whatever NumPy does
            raise InputError(
                f"{self._graph.path}: cannot evaluate the {node.op_type} node {node.name!r} "
                f"(onnxruntime: {reason}; onnx: {brief(error)[:80]}); check the input, or export "
                "the model with standard operators"
            ) from None
        note = f"onnxruntime refuses this {node.op_type}, so onnx's less reliable evaluator ran it"
        self._notes.add(node.name, note)
        return {name: made[name] for name in outputs}

    def _in_fp32(self, model: onnx.ModelProto, feeds: Values) -> Values:
        """onnxruntime has few kernels for the other floats. The results get their own types."""
        kinds = {name: x.dtype for name, x in feeds.items() if _holds(x, *_OTHER_FLOATS)}
        if not kinds:
            raise runtime.RuntimeRefusal
        wide_feeds = feeds | {name: _rounded(feeds[name], np.float32) for name in kinds}
        outputs = [each.name for each in model.graph.output]
        wide = self._model(model.graph.node, wide_feeds, outputs, model.opset_import)
        made = self._session(wide, wide_feeds)
        if np.float64 in kinds.values():
            note = "computed in FP32, as onnxruntime has no kernel for doubles"
            self._notes.add(model.graph.node[-1].name, note)
        usual = helper.np_dtype_to_tensor_dtype(next(iter(kinds.values())))
        for output in onnx.shape_inference.infer_shapes(model).graph.output:
            if _holds(made[output.name], np.float32):
                own = helper.tensor_dtype_to_np_dtype(output.type.tensor_type.elem_type or usual)
                made[output.name] = _rounded(made[output.name], own)
        return made

    def _session(self, model: onnx.ModelProto, feeds: Values) -> Values:
        given = {each.name: feeds[each.name] for each in model.graph.input}
        made, containers = runtime.run(model, given, [each.name for each in model.graph.output])
        self._containers |= containers
        return made

    def _model(
        self,
        nodes: Sequence[Node],
        feeds: Values,
        outputs: list[str],
        opsets: Sequence[onnx.OperatorSetIdProto] = (),
    ) -> onnx.ModelProto:
        """Types come from the values at hand, and weights are fed, which spares copying them."""
        inputs = [
            onnx.ValueInfoProto(name=name, type=self._containers.get(name) or _type_of(values))
            for name, values in feeds.items()
        ]
        untyped = [onnx.ValueInfoProto(name=name) for name in outputs]
        model = helper.make_model(
            helper.make_graph(nodes, "stretch", inputs, untyped),
            opset_imports=opsets or [helper.make_opsetid(*e) for e in self._graph.opsets.items()],
            functions=self._graph.functions,
        )
        runtime.stamp_as_old_as_possible(model)
        return model


def _needs(nodes: Sequence[Node]) -> list[str]:
    """What these nodes read from before them."""
    needed: dict[str, None] = {}
    made: set[str] = set()
    for node in nodes:
        needed |= dict.fromkeys(name for name in reads(node) if name not in made)
        made.update(node.output)
    return list(needed)


def _evaluate(node: Node, feeds: Values, graph: OnnxGraph) -> Values:
    from onnx.reference import ReferenceEvaluator

    if runtime.misplaces_padding(node):  # the evaluator takes a pool's SAME_LOWER for SAME_UPPER
        node = explicitly_padded(node, {name: values.shape for name, values in feeds.items()})
    opsets = graph.opsets
    if node.op_type == "DequantizeLinear":
        # The evaluator starts at version 19, which only adds types to the older ones.
        opsets = opsets | {"": max(opsets.get("", 0), 19)}
    if node.op_type == "MatMulInteger":
        # It would take a zero point for each row to be one for each column.
        a, _, zero = [*node.input, ""][:3]
        if zero and feeds[zero].ndim == 1 and feeds[a].ndim > 1:
            feeds = feeds | {zero: feeds[zero][:, None]}
    outputs = [onnx.ValueInfoProto(name=name) for name in writes(node)]
    alone = helper.make_model(
        helper.make_graph([node], "", [], outputs),
        opset_imports=[helper.make_opsetid(*each) for each in opsets.items()],
        functions=graph.functions,
    )
    with warnings.catch_warnings(action="ignore"):
        results = ReferenceEvaluator(alone).run(None, feeds)
    arrays = (np.asarray(each) if np.isscalar(each) else each for each in results)
    return dict(zip(writes(node), arrays, strict=True))


def _type_of(values: Any) -> onnx.TypeProto:
    """It is left open where the value does not tell, and onnxruntime then refuses the node."""
    with suppress(AttributeError, IndexError, KeyError, ValueError):
        tensor = values[0] if isinstance(values, list) else values
        element = helper.np_dtype_to_tensor_dtype(tensor.dtype)
        if tensor is values:
            return helper.make_tensor_type_proto(element, values.shape)
        return helper.make_sequence_type_proto(helper.make_tensor_type_proto(element, None))
    return onnx.TypeProto()


def _holds(values: Any, *types: Any) -> bool:
    return isinstance(values, np.ndarray) and values.dtype in types


def _rounded(values: Any, dtype: Any) -> Any:
    with np.errstate(over="ignore"):
        return values.astype(dtype)
