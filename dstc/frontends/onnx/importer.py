"""One pass over a graph, in which each node becomes a constant, a view, or the host's work.

Part 0 of the program runs after the host's stage 0, part 1 after stage 1, and so on. Each node
takes the earliest that it can, which makes the fewest parts.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dstc.running.notes import Notes
from dstc_model.errors import InputError, Unsuitable
from dstc_model.graph.builder import Coding, Feed, GraphBuilder, View

from .context import NodeContext
from .graph import Node, OnnxGraph, Values, operator, reads, writes
from .host import Host
from .operators import OPERATORS

_FLOATS = "float16", "bfloat16", "float32", "float64"
_MEASURING = "Shape", "Size"
_OF_ANY_SHAPE = "Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Unique"
_FIRST_SIZE = {
    **dict.fromkeys(("ConstantOfShape", "Range"), 0),
    **dict.fromkeys(("Expand", "OneHot", "Pad", "Reshape", "Resize", "Slice", "Split"), 1),
    **dict.fromkeys(("Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"), 1),
}
"""The input from which on an operator takes sizes or axes."""


class GraphImporter:
    """The accelerator's tensors are taken to be zeros, as only their shapes count here."""

    def __init__(
        self, graph: OnnxGraph, inputs: Values, builder: GraphBuilder, refused: dict[str, str]
    ) -> None:
        self.graph, self.builder, self.values = graph, builder, graph.weights | inputs
        self.constants = set(graph.weights)
        self.views: dict[str, View] = {}
        self.stages = Counter[str]()
        """The first in which the host can make each value itself."""
        self.reasons = dict(refused)
        """Why a value has no view."""
        self._host = Host(graph, Notes())
        readers = (node for node in graph.nodes if node.op_type not in _MEASURING)
        self._readers = Counter([*graph.outputs, *(x for node in readers for x in reads(node))])
        for node in graph.nodes:
            try:
                self._read(node)
            except InputError as error:
                cause = str(error).removeprefix(f"{graph.path}: ")
                raise InputError(f"{graph.path}: node {node.name!r}: {cause}") from None
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise InputError(
                    f"{graph.path}: node {node.name!r} is malformed ({error}); export it again"
                ) from None

    def made_by_accelerator(self, name: str) -> bool:
        return name in self.views and self.views[name].operation not in self.builder.feeds

    def _read(self, node: Node) -> None:
        variables = [name for name in reads(node) if name not in self.constants]
        known = all(name in self.values for name in variables)
        if not variables or (known and node.op_type in _MEASURING):
            self._evaluate(node)
            self.constants.update(writes(node))
            return
        for name in writes(node):
            self.stages[name] = max(self._part(x) + self.made_by_accelerator(x) for x in variables)
        if not known or self._may_change_shape(node, variables):
            self.reasons |= dict.fromkeys(writes(node), "its shapes depend on the model's input")
            return
        name = node.output[0]
        try:
            view = self._view(node, max(map(self._part, variables)))
        except Unsuitable as obstacle:
            self.reasons |= dict.fromkeys(writes(node), str(obstacle))
            self._evaluate(node)
            return
        self.views[name] = view._replace(alone=view.alone and self._readers[name] == 1)
        self.values[name] = np.zeros(view.shape, view.dtype)

    def _view(self, node: Node, part: int) -> View:
        name, builder = node.output[0], self.builder
        if name in self.reasons:
            raise Unsuitable(self.reasons[name])
        if not (known := OPERATORS.get(operator(node))):
            raise Unsuitable(f"the accelerator has no {node.op_type}")
        if any(self._readers[each] for each in writes(node)[1:]):
            raise Unsuitable("more than its first output is used")
        helpers = partial(self._view_in, part), partial(self._evaluate, node)
        names = known.names(node)
        context = NodeContext(
            self.graph, node, names, self.values, self.constants, builder, *helpers
        )
        view = context.output(known.read(context))
        if not builder[view].name:  # what is fused into a layer keeps that layer's name
            builder.graph[view.operation] = replace(builder[view], name=node.name)
        return view

    def _view_in(self, part: int, name: str, coding: Coding | None) -> View:
        """What comes from the host, or through it from an earlier part, is an input here."""
        builder = self.builder
        if view := self.views.get(name):
            if builder.parts[view.operation] == part:
                return view
            feed = builder.feeds.get(view.operation, Feed(name, view.coding, part))
            return builder.input(feed._replace(part=part), builder[view], view)
        values = self.values[name]
        if not (isinstance(values, np.ndarray) and values.size):
            raise Unsuitable("its input is empty, or no tensor")
        if not coding and values.dtype.name not in _FLOATS:
            raise Unsuitable(f"it computes with {values.dtype} values")
        view = View(0, values.shape, values.dtype, coding, self._readers[name] == 1)
        return builder.from_host(Feed(name, coding, part), view)

    def _part(self, name: str) -> int:
        """The first that can read this value."""
        return (
            self.builder.parts[self.views[name].operation]
            if name in self.views
            else self.stages[name]
        )

    def _may_change_shape(self, node: Node, variables: list[str]) -> bool:
        """Whether the shape of its output may follow from the values that it reads."""
        first = _FIRST_SIZE.get(node.op_type, len(node.input))
        return node.op_type in _OF_ANY_SHAPE or not {*node.input[first:]}.isdisjoint(variables)

    def _evaluate(self, node: Node) -> Any:
        if not all(name in self.values for name in writes(node)):
            self.values |= self._host.run([node], self.values, writes(node))
        return self.values[writes(node)[0]]
