"""The passes over memory that a graph takes, and a place for what each of them writes."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np

from dstc_model.graph.operations import (
    Constant,
    Convolution,
    Geometry,
    Graph,
    Input,
    Term,
)

from .buffers import Form, OperandBuffer, Region, SlabBuffer
from .layout import Layout
from .lowering import LOWERINGS
from .lowering.base import Lowering, Settings
from .lowering.convolution import ConvolutionLowering


class Pass(NamedTuple):
    """An operation of the graph, or a copy of its result into another form."""

    number: int
    lowering: Lowering[Any]
    sources: dict[int, OperandBuffer]
    target: Region


def plan_passes(graph: Graph, settings: Settings) -> list[Pass]:
    lowerings = {
        number: LOWERINGS[type(operation)](
            operation, [graph[n] for n in operation.sources], settings
        )
        for number, operation in enumerate(graph)
        if not isinstance(operation, Constant)
    }
    wanted: defaultdict[int, set[Form]] = defaultdict(set)
    reads = {number: lowering.reads() for number, lowering in lowerings.items()}
    for number, forms in reads.items():
        for place, form in forms.items():
            wanted[graph[number].sources[place]].add(form)
    passes: list[Pass] = []
    made: dict[tuple[int, Form], OperandBuffer] = {}
    for number, lowering in lowerings.items():
        sources = lowering.operation.sources
        buffers = {place: made[sources[place], form] for place, form in reads[number].items()}
        passes.append(Pass(number, lowering, buffers, target := lowering.writes(wanted[number])))
        if isinstance(target, OperandBuffer):
            copies = list(_copies(number, target, wanted[number], settings))
            passes += copies
            for buffer in [*(cast(OperandBuffer, each.target) for each in copies), target]:
                made |= {(number, form): buffer for form in wanted[number] if buffer.serves(form)}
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


def _copies(
    number: int, planes: OperandBuffer, wanted: set[Form], settings: Settings
) -> Iterator[Pass]:
    """Products with an identity turn planes into pixels, or sort them into phases."""
    config, (images, channels, height, width) = settings.config, planes.layout.shape
    missing = {form for form in wanted if not planes.serves(form)}
    identity = Term(np.ones((channels, 1, 1, 1), config.dtype.weight), groups=channels)
    for period in sorted({form.period for form in missing}):
        terms = tuple(
            identity._replace(geometry=Geometry(padding=(-y, -x, 0, 0)), first_filter=n * channels)
            for n, (y, x) in enumerate(np.ndindex(period))
        )
        operation = Convolution(shape=(images, len(terms) * channels, height, width), terms=terms)
        sources = [Input(shape=planes.layout.shape)] * len(terms)
        copy = ConvolutionLowering(operation, sources, settings._replace(tuned=False))
        phases = SlabBuffer(config, Layout.of(planes.layout.shape, config.tile, period))
        target = phases if len(terms) > 1 else copy.writes({f for f in missing if f.by_pixel})
        yield Pass(number, copy, dict.fromkeys(range(len(terms)), planes), target)
