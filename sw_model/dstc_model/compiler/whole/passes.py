"""The passes over memory that a network takes, and a place for what each of them writes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dstc_model.config import Config
from dstc_model.network import Geometry, Network, Operation, Pooling, Term

from .layouts import PIXELS, PLANES, Buffer, Form


class Pass(NamedTuple):
    """One of the network's operations, or one that only copies a map into another form."""

    operation: Operation
    sources: list[Buffer]
    """One for each of the operation's. An input has its sums instead."""
    target: Buffer
    zeros: list[int]
    """What to take from each source's values."""


class Passes(NamedTuple):
    passes: list[Pass]
    inputs: dict[int, Buffer]
    outputs: dict[int, Buffer]


def plan_passes(network: Network, config: Config) -> Passes:
    """A convolution reads planes, in as many phases as its stride. A pooling reads pixels."""
    wanted: defaultdict[int, set[Form]] = defaultdict(set)
    for operation in network:
        for source, form in _reads(operation):
            wanted[source].add(form)
    plan = Passes([], {}, {})
    made: dict[tuple[int, Form], Buffer] = {}
    for number, operation in enumerate(network):
        forms, shape = wanted[number], operation.shape
        target = Buffer(config, shape, _first_form(operation, forms), encoded=bool(forms))
        sources = [made[each] for each in _reads(operation)]
        if not sources:
            sources = [plan.inputs.setdefault(number, Buffer(config, shape, target.form, False))]
            target.layout = sources[0].layout
        if not forms:
            plan.outputs[number] = target
        zeros = [network[source].zero for source in operation.sources]
        plan.passes.append(Pass(operation, sources, target, zeros))
        copies = list(_copies(config, operation, target, forms))
        plan.passes.extend(copies)
        made |= {(number, each.form): each for each in (target, *(c.target for c in copies))}
    return plan


def place_buffers(plan: Passes) -> tuple[int, int]:
    """Inputs come first. Return where the region of all the others starts, and where it ends.

    Each takes the first gap that holds it, and leaves it after its last reader.
    """
    start = 0
    for buffer in plan.inputs.values():
        buffer.address, start = start, start + buffer.size
    last_reader = {source: n for n, each in enumerate(plan.passes) for source in each.sources}
    live: list[Buffer] = []
    end = start
    for now, (_, _, target, _) in enumerate(plan.passes):
        live = [each for each in live if last_reader.get(each, now) >= now]
        target.address = start
        for other in sorted(live, key=lambda each: each.address):
            if other.address < target.address + target.size:
                target.address = other.address + other.size
        live.append(target)
        end = max(end, target.address + target.size)
    return start, end


def _reads(operation: Operation) -> list[tuple[int, Form]]:
    if operation.pooling:
        return [(operation.pooling.source, PIXELS)]
    return [(term.source, Form(False, term.geometry.stride)) for term in operation.terms]


def _first_form(operation: Operation, forms: set[Form]) -> Form:
    """The form that an operation writes itself."""
    if not operation.sources:
        return next(iter(forms)) if len(forms) == 1 and PIXELS not in forms else PLANES
    scaled_by_channel = operation.scaling and any(np.ptp(each) for each in operation.scaling)
    return PLANES if PLANES in forms or not forms or scaled_by_channel else PIXELS


def _copies(config: Config, of: Operation, first: Buffer, forms: set[Form]) -> Iterator[Pass]:
    """A product with an identity turns planes into pixels, and a pooling gathers any planes."""
    shape, dtype, missing = of.shape, config.dtype, forms - {first.form}
    bounds, pixels = np.array(dtype.extremes, dtype.sum), first
    if missing and first.form != PIXELS:
        pixels = Buffer(config, shape, PIXELS)
        same = Term(0, np.ones((shape[1], 1, 1, 1), dtype.weight), Geometry(), shape[1], False)
        yield Pass(Operation(shape, bounds, terms=(same,)), [first], pixels, [0])
    for form in sorted(missing - {PIXELS}):
        gathering = Operation(shape, bounds, pooling=Pooling(0, Geometry(), None))
        yield Pass(gathering, [pixels], Buffer(config, shape, form), [0])
