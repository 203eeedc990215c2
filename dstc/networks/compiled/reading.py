"""One pass over a graph, in which each node becomes a constant, a view, or the host's work.

Part 0 of the program runs after the host's stage 0, part 1 after stage 1, and so on. Each node
takes the earliest that it can, which makes the fewest parts.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dstc.frontends.onnx.graph import Graph, Node, Values, operator, reads, writes
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.lowering import Unsuitable
from dstc.running.notes import Notes
from dstc_model.errors import InputError
from dstc_model.pruning import Pruning
from dstc_model.workloads import Array

from .drafts import Coding, Draft, Drafts, View, as_map, decoded
from .operators import OPERATORS
from .sites import Site

_FLOATS = "float16", "bfloat16", "float32", "float64"
_MEASURING = "Shape", "Size"
_OF_ANY_SHAPE = "Compress", "If", "Loop", "NonMaxSuppression", "NonZero", "Unique"
_FIRST_SIZE = {
    **dict.fromkeys(("ConstantOfShape", "Range"), 0),
    **dict.fromkeys(("Expand", "OneHot", "Pad", "Reshape", "Resize", "Slice", "Split"), 1),
    **dict.fromkeys(("Squeeze", "Tile", "TopK", "Unsqueeze", "Upsample"), 1),
}
"""The input from which on an operator takes sizes or axes."""


class Reading:
    """Unless `sampled`, the inputs are zeros, and the host computes only what it must."""

    def __init__(
        self,
        graph: Graph,
        inputs: Values,
        sampled: bool,
        drafts: Drafts,
        pruning: Pruning | None,
        refused: dict[str, str],
    ) -> None:
        self.graph, self.drafts, self.values = graph, drafts, graph.weights | inputs
        self.constants = set(graph.weights)
        self.views: dict[str, View] = {}
        self.stages = Counter[str]()
        """The first in which the host can make each value itself."""
        self.reasons = dict(refused)
        """Why a value has no view."""
        self.sampled, self._pruning, self._host = sampled, pruning, Host(graph, Notes())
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
        return name in self.views and not self.drafts[self.views[name].draft].given

    def sample(self, name: str) -> Array:
        """A value in real numbers."""
        coding = self.views[name].coding if name in self.views else None
        return decoded(self.values[name], coding)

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
        if self.sampled:
            self._evaluate(node)
        else:
            self.values[name] = np.zeros(view.shape, view.dtype)

    def _view(self, node: Node, part: int) -> View:
        name, drafts = node.output[0], self.drafts
        if name in self.reasons:
            raise Unsuitable(self.reasons[name])
        if not (known := OPERATORS.get(operator(node))):
            raise Unsuitable(f"the accelerator has no {node.op_type}")
        if any(self._readers[each] for each in writes(node)[1:]):
            raise Unsuitable("more than its first output is used")
        names, first_new = known.names(node), len(drafts)
        helpers = partial(self._view_in, part), partial(self._evaluate, node), self._pruning
        site = Site(self.graph, node, names, self.values, self.constants, drafts, *helpers)
        view = site.output(known.read(site))
        if view.draft >= first_new:
            drafts[view.draft] = replace(drafts[view.draft], makes=name)
        return view

    def _view_in(self, part: int, name: str, coding: Coding | None) -> View:
        """What comes from the host, or through it from an earlier part, is an input here."""
        if view := self.views.get(name):
            if (draft := self.drafts[view.draft]).part == part:
                return view
            given = draft.given or (name, view.coding)
            bare = replace(draft, part=part, terms=(), pooling=None, bias=0.0, given=given)
            return self.drafts.add(bare, view)
        values = self.values[name]
        if not (isinstance(values, np.ndarray) and values.size):
            raise Unsuitable("its input is empty, or no tensor")
        if not coding and values.dtype.name not in _FLOATS:
            raise Unsuitable(f"it computes with {values.dtype} values")
        draft = Draft(as_map(values.shape), part, given=(name, coding), makes=name)
        if coding and self.drafts.integer:
            draft = replace(draft, bounds=coding.bounds, step=coding.scale)
        view = View(0, values.shape, values.dtype, coding, self._readers[name] == 1)
        return self.drafts.add(draft, view)

    def _part(self, name: str) -> int:
        """The first that can read this value."""
        return self.drafts[self.views[name].draft].part if name in self.views else self.stages[name]

    def _may_change_shape(self, node: Node, variables: list[str]) -> bool:
        """Whether the shape of its output may follow from the values that it reads."""
        first = _FIRST_SIZE.get(node.op_type, len(node.input))
        return node.op_type in _OF_ANY_SHAPE or not {*node.input[first:]}.isdisjoint(variables)

    def _evaluate(self, node: Node) -> Any:
        if not all(name in self.values for name in writes(node)):
            self.values |= self._host.run([node], self.values, writes(node))
        return self.values[writes(node)[0]]
