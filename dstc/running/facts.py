"""What a run says about its operands. None of it depends on the hardware's timing."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple, Self

import numpy as np

from dstc_model.config import Config
from dstc_model.golden.graph import Evaluated
from dstc_model.graph.operations import Operation
from dstc_model.workloads import Array, Workload, density
from dstc_synth.energy.events import Variety
from dstc_synth.energy.variety import variety

from .patterns import Pattern, patterns, plane_pattern


class OperandFacts(NamedTuple):
    """The fields of a `Run` with these names."""

    mnk: tuple[int, int, int] | None
    groups: int
    dense_macs: int
    densities: tuple[float, float | None]
    patterns: tuple[Pattern, ...]

    @classmethod
    def of(cls, workloads: Sequence[Workload]) -> Self:
        """A sum of several products, as where two branches join, is described by its first."""
        first, macs = workloads[0], sum(each.groups * prod(each.mnk) for each in workloads)
        a, b = map(density, first.operands)
        return cls(first.mnk, first.groups, macs, (a, b), patterns(first))

    @classmethod
    def of_map(cls, x: Array) -> Self:
        """For an operation with no weights, such as a pooling, that reads `x`."""
        return cls(None, 1, 0, (density(x), None), (plane_pattern(x),))


class Expectation(NamedTuple):
    """What the reference tells of a layer, or of an operation in a compiled program."""

    name: str
    facts: OperandFacts
    products: int
    variety: Variety
    compiled: bool = False
    steps: int = 0
    """Of an operation's own products, with none dropped."""

    @classmethod
    def of(cls, operation: Operation, evaluated: Evaluated, config: Config) -> Self:
        if workloads := operation.workloads(evaluated.operands):
            facts, operands = OperandFacts.of(workloads), workloads[0].operands
        else:
            x = next(iter(evaluated.operands), evaluated.result - operation.zero)
            facts, operands = OperandFacts.of_map(x), (x, np.ones(1))
        steps = sum(
            conv.groups * conv.mnk[2] * prod(-(-side // config.tile) for side in conv.mnk[:2])
            for conv in workloads
        )
        mixed = variety(operands, config.dtype, swapped=True)  # a tile's rows are its filters
        return cls(operation.name, facts, evaluated.products, mixed, True, steps)
