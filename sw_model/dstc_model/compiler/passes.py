"""The passes over memory that a graph takes, and a place for what each of them writes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dstc_model.graph.operations import (
    Constant,
    Convolution,
    Geometry,
    Graph,
    Input,
    MaxPool,
    Operation,
    Term,
)

from .layout import PIXELS, Buffer, Form, Region
from .lowering import LOWERINGS
from .lowering.base import Lowering, Settings


class Pass(NamedTuple):
    """An operation of the graph, or a copy of its result into another form."""

    number: int
    lowering: Lowering[Any]
    sources: dict[int, Buffer]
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
    made: dict[tuple[int, Form], Buffer] = {}
    for number, lowering in lowerings.items():
        sources = lowering.operation.sources
        buffers = {place: made[sources[place], form] for place, form in lowering.reads().items()}
        first = Pass(number, lowering, buffers, lowering.writes(wanted[number]))
        for each in first, *_copies(first, wanted[number], settings):
            passes.append(each)
            if isinstance(each.target, Buffer):
                made[number, each.target.form] = each.target
    return passes


def place_buffers(passes: list[Pass], start: int) -> int:
    """Each takes the first gap that holds it, until its last reader. Return where they end."""
    last_reader: dict[Region, int] = {
        source: now for now, each in enumerate(passes) for source in each.sources.values()
    }
    live: list[Region] = []
    end = start
    for now, (*_, target) in enumerate(passes):
        live = [each for each in live if last_reader.get(each, now) >= now]
        target.address = start
        for other in sorted(live, key=lambda each: each.address):
            if other.address < target.address + target.size:
                target.address = other.address + other.size
        live.append(target)
        end = max(end, target.address + target.size)
    return end


def _lowering(operation: Operation, sources: list[Operation], settings: Settings) -> Lowering[Any]:
    return LOWERINGS[type(operation)](operation, sources, settings)


def _copies(first: Pass, wanted: set[Form], settings: Settings) -> Iterator[Pass]:
    """A product with an identity turns planes into pixels, and a pooling gathers any planes."""
    if not (isinstance(pixels := first.target, Buffer) and (missing := wanted - {pixels.form})):
        return
    config, shape = settings.config, pixels.layout.shape

    def copy(operation: Operation, source: Buffer, target: Buffer) -> Pass:
        lowering = _lowering(operation, [Input(shape=shape)], settings)
        return Pass(first.number, lowering, {0: source}, target)

    if pixels.form != PIXELS:
        identity = Term(np.ones((shape[1], 1, 1, 1), config.dtype.weight), groups=shape[1])
        planes, pixels = pixels, Buffer.of(config, shape, PIXELS)
        yield copy(Convolution(shape=shape, terms=(identity,)), planes, pixels)
    for form in sorted(missing - {PIXELS}):
        yield copy(
            MaxPool(shape=shape, geometry=Geometry()), pixels, Buffer.of(config, shape, form)
        )
