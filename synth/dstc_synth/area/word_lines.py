"""Rewriting trees of multiplexers as a register file reads: decoded word lines, AND, then OR.

Every bit of a word shares the decoding, and and-or-invert cells take about two thirds of the area
of multiplexers. ABC does not find this structure by itself.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

MUX = "1-0 1\n-11 1"
MIN_LEAVES = 4
OR_WIDTH = 3  # three ANDs and their OR are one cell in most libraries


class Gate(NamedTuple):
    inputs: list[int]
    output: int
    cover: str
    """As in BLIF: the rows of inputs for which the output has the value at the row's end."""


_Path = tuple[tuple[int, int], ...]
"""The select nets on the way to a leaf, and the value of each."""


def with_word_lines(gates: list[Gate], outputs: list[int]) -> list[Gate] | None:
    """The same function, or None if there is no tree to rewrite."""
    readers = Counter([*outputs, *(net for gate in gates for net in gate.inputs)])
    muxes = {gate.output: gate.inputs for gate in gates if gate.cover == MUX}
    branches = {net for pins in muxes.values() for net in pins[:2]}
    inner = {net for net in branches if net in muxes and readers[net] == 1}
    fresh = count(max([1, *readers, *(gate.output for gate in gates)]) + 1)
    rewritten: list[Gate] = []
    replaced: set[int] = set()
    lines: dict[_Path, int] = {}

    def add(inputs: list[int], cover: str) -> int:
        rewritten.append(Gate(inputs, next(fresh), cover))
        return rewritten[-1].output

    def nodes(root: int) -> Iterator[tuple[int, _Path]]:
        todo: list[tuple[int, _Path]] = [(root, ())]
        while todo:
            net, path = todo.pop()
            yield net, path
            if net == root or net in inner:
                *choices, select = muxes[net]
                todo += [(each, (*path, (select, value))) for value, each in enumerate(choices)]

    for root in sorted(muxes.keys() - inner):
        tree = list(nodes(root))
        leaves = [(net, path) for net, path in tree if path and net not in inner]
        if len(leaves) < MIN_LEAVES:
            continue
        replaced |= {root, *(net for net, _ in tree if net in inner)}
        terms = []
        for leaf, path in leaves:
            if path not in lines:
                selects, values = zip(*path, strict=True)
                lines[path] = add(list(selects), "".join(map(str, values)) + " 1")
            terms.append(add([leaf, lines[path]], "11 1"))
        while len(terms) > 1:
            groups = [terms[n : n + OR_WIDTH] for n in range(0, len(terms), OR_WIDTH)]
            terms = [add(group, "0" * len(group) + " 0") for group in groups]
        rewritten.append(Gate(terms, root, "1 1"))
    return [gate for gate in gates if gate.output not in replaced] + rewritten if replaced else None
