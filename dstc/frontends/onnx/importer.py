"""One pass over a graph, in which each node becomes a constant, a view, or the host's work.

Part 0 of the program runs after the host's stage 0, part 1 after stage 1, and so on. Each node
takes the earliest that it can, which makes the fewest parts.
"""

from collections import Counter
from contextlib import suppress
from functools import partial

import numpy as np

from dstc.running.notes import Notes
from dstc_model.errors import InputError, Unsuitable
from dstc_model.graph.builder import GraphBuilder
from dstc_model.graph.grids import ValueGrid, grid_of, on_grid
from dstc_model.graph.operations import Input
from dstc_model.graph.views import NCHW, NHWC, Coding, Disordered, Feed, View, as_map, plainest

from . import quantised
from .context import NodeContext
from .graph import Node, OnnxGraph, Values, operator, reads, writes
from .host import Host
from .lookahead import MEASURING, Lookahead
from .operators import OPERATORS
from .operators.activations import PLAIN, table

_TYPES = "float16", "bfloat16", "float32", "float64", "int8", "uint8"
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
        self.splits: dict[str, str] = {}
        """Why a node starts a new part, although no node of the host comes before it."""
        self._host, self._ahead = Host(graph, Notes()), Lookahead(graph)
        self._in_tables: set[str] = set()
        self._unshared: set[str] = set()
        """The tensors that are the only view of their operation, however often they are read."""
        # Constants come first, as looking ahead needs later nodes' scales.
        for node in sorted(graph.nodes, key=lambda each: not {*reads(each)} <= graph.constants):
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
        if not variables or (known and node.op_type in MEASURING):
            self._evaluate([node])
            self.constants.update(writes(node))
            return
        for name in writes(node):
            self.stages[name] = max(self._part(x) + self.made_by_accelerator(x) for x in variables)
        if self._in_tables.intersection(writes(node)):
            return
        if not known or self._may_change_shape(node, variables):
            self.reasons |= dict.fromkeys(writes(node), "its shapes depend on the model's input")
            return
        chain, first = self._chain(node, variables[0]), len(self.builder.graph)
        names = [name for each in chain or [node] for name in writes(each)]
        try:
            if refusals := [self.reasons[name] for name in names if name in self.reasons]:
                raise Unsuitable(refusals[0])
            views = self._table(chain, variables[0]) if chain else self._views(node, variables)
        except Unsuitable as obstacle:
            self.reasons |= dict.fromkeys(names, str(obstacle))
            self._evaluate([node])
            return
        for name, view in views.items():
            view = self._rounded_early(name, view)
            if view.alone:
                self._unshared.add(name)
            self.views[name] = view._replace(alone=view.alone and self._ahead.uses(name) == 1)
            self.values[name] = np.zeros(view.shape, view.dtype)
        self.builder.name(first, node.name)

    def _views(self, node: Node, variables: list[str]) -> dict[str, View]:
        """An input that cannot be read in place comes from the host, in plain order."""
        if not (known := OPERATORS.get(operator(node))):
            raise Unsuitable(f"the accelerator has no {node.op_type}")

        def attempt(part: int, afresh: bool) -> dict[str, View]:
            context = self._context(node, part, afresh)
            made = known.read(context)
            views = [made] if isinstance(made, View) else made
            if any(map(self._ahead.uses, writes(node)[len(views) :])):
                raise Unsuitable("more than its first output is used")
            return dict(zip(writes(node), map(context.output, views), strict=False))

        part = max(map(self._part, variables))
        with suppress(Disordered):
            return attempt(part, afresh=False)
        try:
            return attempt(part, afresh=True)
        except Disordered as obstacle:
            if not (known.heavy and any(map(self.made_by_accelerator, variables))):
                raise
            views = attempt(part + 1, afresh=True)
            self.splits[node.name] = str(obstacle)
            return views

    def _chain(self, node: Node, root: str) -> list[Node]:
        """The nodes from this one on that become one table."""
        if not self.builder.has_tables:
            return []
        chain = self._ahead.chain(node, self.values, self.constants)
        # Up to its rounding, what can be fused into the table's source should be.
        rounded = root in self.views and self.builder.grid(self.views[root]).step
        fusable = operator(node) in PLAIN and (not rounded or node.op_type == "DequantizeLinear")
        return [] if fusable and _count(root, chain) == 1 else chain

    def _table(self, chain: list[Node], root: str) -> dict[str, View]:
        self._evaluate(chain)
        view = self._view_in(part := self._part(root), False, root, None)
        alone = root in self._unshared and _count(root, chain) == self._ahead.uses(root)
        view = table(view._replace(alone=alone), root, chain, self._context(chain[-1], part))
        self._in_tables.update(node.output[0] for node in chain)
        return {chain[-1].output[0]: view}

    def _rounded_early(self, name: str, view: View) -> View:
        """Integers must be rounded before they are stored, where a model may do so only later."""
        builder = self.builder
        if not builder.integer or view.dtype.kind in "iu" or grid_of(builder[view]).step:
            return view
        quantisers, exact = self._ahead.quantisers(name)
        with suppress(Unsuitable):
            codings = {self._context(node, 0).coding("y") for node in quantisers}
            if len(codings) == 1:
                return builder.quantised(view, codings.pop(), exact)
        return view

    def _context(self, node: Node, part: int, afresh: bool = False) -> NodeContext:
        names, view_of = OPERATORS[operator(node)].names(node), partial(self._view_in, part, afresh)
        return NodeContext(
            self.graph, node, names, self.values, self.constants, self.builder, view_of, self._host
        )

    def _view_in(self, part: int, afresh: bool, name: str, coding: Coding | None) -> View:
        """What comes from the host, or through it from an earlier part, is an input here.

        `afresh`, the host gives this very tensor, and not one that it is a view of.
        """
        builder, view = self.builder, self.views.get(name)
        if view is None:
            given = self._from_host(Feed(name, coding, part), self._hosts_grid(name))
            return self._rounded_early(name, given)
        feed, operation = builder.feeds.get(view.operation), builder[view]
        if not feed and builder.parts[view.operation] == part:
            return view
        if afresh or not (feed and isinstance(operation, Input)):
            return self._from_host(Feed(name, view.coding or coding, part), builder.grid(view))
        if coding and not view.coding:  # an input's integers, which have only been moved
            feed, view = feed._replace(coding=coding), view._replace(coding=coding)
            operation = on_grid(operation, self._grid(coding))
        return builder.input(feed._replace(part=part), operation, view)

    def _from_host(self, feed: Feed, grid: ValueGrid) -> View:
        values = self.values[feed.name]
        if not (isinstance(values, np.ndarray) and values.size):
            raise Unsuitable("its input is empty, or no tensor")
        if values.dtype.name not in _TYPES:
            raise Unsuitable(f"it computes with {values.dtype} values")
        shape, axes = as_map(values.shape), NCHW
        if values.ndim in (3, 4) and self._ahead.channel_axis(feed.name, values.ndim) > 1:
            shape, axes = as_map(np.moveaxis(values, -1, 1).shape), NHWC
        grid = self._grid(feed.coding) if feed.coding and grid.step is None else grid
        alone = self._ahead.uses(feed.name) == 1
        view = View(0, values.shape, values.dtype, feed.coding, alone, axes)
        feed = feed._replace(axes=plainest(shape, axes))
        return self.builder.input(feed, on_grid(Input(shape=shape), grid), view)

    def _hosts_grid(self, name: str) -> ValueGrid:
        """What the host has dequantised keeps its step."""
        if (found := quantised.source(self.graph, name)) and operator(found.node) in OPERATORS:
            with suppress(Unsuitable):
                stored = self.values[found.node.input[0]]
                return self._grid(self._context(found.node, 0).coding("a", stored.dtype))
        return ValueGrid()

    def _grid(self, coding: Coding) -> ValueGrid:
        return ValueGrid(coding.bounds, coding.scale) if self.builder.integer else ValueGrid()

    def _part(self, name: str) -> int:
        """The first part of the program that can read this value."""
        return (
            self.builder.parts[self.views[name].operation]
            if name in self.views
            else self.stages[name]
        )

    def _may_change_shape(self, node: Node, variables: list[str]) -> bool:
        """Whether the shape of its output may follow from the values that it reads."""
        first = _FIRST_SIZE.get(node.op_type, len(node.input))
        return node.op_type in _OF_ANY_SHAPE or not {*node.input[first:]}.isdisjoint(variables)

    def _evaluate(self, nodes: list[Node]) -> None:
        names = [name for node in nodes for name in writes(node)]
        if not all(name in self.values for name in names):
            self.values |= self._host.run(nodes, self.values, names)


def _count(name: str, nodes: list[Node]) -> int:
    """How often these nodes read a tensor."""
    return sum(reads(node).count(name) for node in nodes)
