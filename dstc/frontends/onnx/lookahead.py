"""What the importer must know of the nodes after the one that it reads."""

from collections import Counter, defaultdict
from collections.abc import Collection
from heapq import heapify, heappop, heappush

from .graph import Node, OnnxGraph, Values, attributes, operator, reads, writes
from .operators.activations import ONE_VALUED, PLAIN
from .operators.moves import RESHAPES

MEASURING = "Shape", "Size"
_KEEPING_ORDER = {
    *RESHAPES,
    *("Clip", "Concat", "GlobalMaxPool", "MaxPool", "Pad", "ReduceMax", "Relu", "Resize"),
    *("Slice", "Transpose"),
}
"""Quantising before these gives the same integers as quantising after."""
_POOLS_AND_RESIDUALS = {
    *("Add", "Concat", "Sum", "ReduceMax", "ReduceMean"),
    *("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool"),
}
_KEEPING_AXES = {*ONE_VALUED, "Concat", "Pad", "Resize", "Slice", "Split", "Sum"}


class Lookahead:
    def __init__(self, graph: OnnxGraph) -> None:
        self._graph = graph
        self._readers = defaultdict[str, list[int]](list)
        for place, node in enumerate(graph.nodes):
            for name in () if node.op_type in MEASURING else reads(node):
                self._readers[name].append(place)

    def uses(self, name: str) -> int:
        """How often a tensor is read, or is an output of the model."""
        return len(self._readers[name]) + self._graph.outputs.count(name)

    def quantisers(self, name: str) -> tuple[list[Node], bool]:
        """The QuantizeLinears whose rounding this tensor may take, and whether that is exact.

        It is not if a pool or a residual reads the tensor beside them.
        """
        while len(readers := self._nodes(name)) == self.uses(name) == 1:
            [node] = readers
            is_data = name in node.input[:1] or node.op_type == "Concat"
            if operator(node) not in _KEEPING_ORDER or not is_data or len(writes(node)) > 1:
                break
            if node.op_type == "Resize" and attributes(node).get("mode", b"nearest") != b"nearest":
                break
            name = node.output[0]
        quantisers = [node for node in readers if operator(node) == "QuantizeLinear"]
        others = {operator(node) for node in readers} - {"QuantizeLinear"}
        if name in self._graph.outputs or others - _POOLS_AND_RESIDUALS:
            return [], False
        return quantisers, not others

    def channel_axis(self, name: str, rank: int) -> int:
        """Where a tensor seems to have its channels: last, if a Transpose will move that to 1."""
        while readers := self._nodes(name):
            for node in readers:
                if operator(node) == "Transpose":
                    return rank - 1 if attributes(node).get("perm", [])[1:2] == [rank - 1] else 1
            if operator(readers[0]) not in _KEEPING_AXES:
                break
            name = readers[0].output[0]
        return 1

    def chain(self, first: Node, values: Values, constants: Collection[str]) -> list[Node]:
        """The most nodes, from this one on, that are together one function of one value.

        Only the last one's output is used elsewhere. It is empty if they need no table.
        """

        def variables(node: Node) -> list[str]:
            return [name for name in reads(node) if name not in constants]

        def is_one_valued(node: Node) -> bool:
            fixed = [values[name] if name in constants else None for name in reads(node)]
            if operator(node) not in ONE_VALUED or any(
                x is not None and x.size != 1 for x in fixed
            ):
                return False
            if node.op_type == "Pow":
                return fixed[1] is not None and fixed[1].item() in (2, 3)
            return node.op_type != "Div" or fixed[1] is not None

        def needs_table(node: Node) -> bool:
            two = len(variables(node)) > 1 and not node.op_type.endswith("Add")
            return two or operator(node) not in PLAIN

        if not is_one_valued(first) or len(roots := set(variables(first))) > 1:
            return []
        [root] = roots
        behind: dict[str, set[int]] = {root: set()}
        """For each tensor of the chain, the nodes that it takes."""
        nodes, found = self._graph.nodes, []
        start = next(place for place in self._readers[root] if nodes[place] is first)
        heapify(waiting := [place for place in self._readers[root] if place >= start])
        while waiting:
            node = nodes[place := heappop(waiting)]
            if node.output[0] in behind or not (
                is_one_valued(node) and {*variables(node)} <= {*behind}
            ):
                continue
            behind[node.output[0]] = places = {place}.union(*(behind[x] for x in variables(node)))
            for reader in self._readers[node.output[0]]:
                heappush(waiting, reader)
            chain = [nodes[each] for each in sorted(places)]
            inner = Counter(name for each in chain for name in reads(each))
            closed = all(inner[each.output[0]] == self.uses(each.output[0]) for each in chain[:-1])
            # A clip or a dequantising at the end is left to be fused in the usual way.
            if (
                closed
                and start in places
                and node.op_type not in ("Clip", "DequantizeLinear", "Relu")
            ):
                found = chain
        return found if any(map(needs_table, found)) else []

    def _nodes(self, name: str) -> list[Node]:
        return [self._graph.nodes[place] for place in self._readers[name]]
