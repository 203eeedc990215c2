"""The passes over memory that a graph takes, and a place for what each of them writes."""

from bisect import insort
from collections import defaultdict
from typing import Any, NamedTuple, cast

import numpy as np

from dstc_model.graph.operations import Constant, Convolution, Graph, Input, Operation, Term

from .buffers import Form, OperandBuffer, Region
from .lowering import LOWERINGS
from .lowering.base import Lowering, Settings


class Pass(NamedTuple):
    """An operation of the graph, or a copy of its result into another form."""

    number: int
    lowering: Lowering[Any]
    sources: dict[int, OperandBuffer]
    target: Region


def plan_passes(graph: Graph, settings: Settings) -> list[Pass]:
    lowerings = {
        number: _lowering(operation, [graph[source] for source in operation.sources], settings)
        for number, operation in enumerate(graph)
        if not isinstance(operation, Constant)
    }
    wanted: defaultdict[int, set[Form]] = defaultdict(set)
    for lowering in lowerings.values():
        for place, form in lowering.reads().items():
            wanted[lowering.operation.sources[place]].add(form)
    passes: list[Pass] = []
    made: dict[tuple[int, Form], OperandBuffer] = {}
    for number, lowering in lowerings.items():
        sources = lowering.operation.sources
        buffers = {place: made[sources[place], form] for place, form in lowering.reads().items()}
        passes.append(Pass(number, lowering, buffers, target := lowering.writes(wanted[number])))
        if isinstance(target, OperandBuffer):
            made |= {(number, form): target for form in wanted[number] if target.serves(form)}
            if missing := {form for form in wanted[number] if not target.serves(form)}:
                passes.append(copy := _transposed(number, target, missing, settings))
                made |= {(number, form): cast(OperandBuffer, copy.target) for form in missing}
    return passes


def place_buffers(passes: list[Pass], start: int) -> int:
    """Largest first, each takes the first gap that is free for its lifetime. Return their end.

    Inputs lie before `start`, and stay. An output lives to the end.
    """
    last_reader: dict[Region, int] = {
        source: now for now, each in enumerate(passes) for source in each.sources.values()
    }
    lifetimes = {
        target: (now, last_reader.get(target, len(passes)))
        for now, (_, lowering, _, target) in enumerate(passes)
        if not isinstance(lowering.operation, Input)
    }
    placed: list[Region] = []
    for region in sorted(lifetimes, key=lambda each: -each.size):
        region.address, (first, last) = start, lifetimes[region]
        for other in placed:
            meets = lifetimes[other][0] <= last and first <= lifetimes[other][1]
            if meets and other.address < region.address + region.size:
                region.address = max(region.address, other.address + other.size)
        insort(placed, region, key=lambda each: each.address)
    return max((each.address + each.size for each in placed), default=start)


def _lowering(operation: Operation, sources: list[Operation], settings: Settings) -> Lowering[Any]:
    return LOWERINGS[type(operation)](operation, sources, settings)


def _transposed(number: int, planes: OperandBuffer, wanted: set[Form], settings: Settings) -> Pass:
    """A product with an identity turns planes into pixels, for a map that is read in both forms."""
    shape = planes.layout.shape
    identity = Term(np.ones((shape[1], 1, 1, 1), settings.config.dtype.weight), groups=shape[1])
    copy = _lowering(Convolution(shape=shape, terms=(identity,)), [Input(shape=shape)], settings)
    return Pass(number, copy, {0: planes}, copy.writes(wanted))
