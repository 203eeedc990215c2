"""Dependences: pairs of instances that touch one cell, at least one of them to write it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import islpy as isl

from .limits import budget
from .nest import Access, Nest, Statement
from .schedule import parse_schedule


@dataclass(frozen=True, eq=False)
class Dependence:
    kind: str
    source: Statement
    sink: Statement
    source_access: Access
    sink_access: Access
    pairs: isl.Map  # from each instance of the source to every later one of the sink on its cell
    is_reduction: bool  # whether both ends are updates that commute


@lru_cache(maxsize=16)
def dependences(nest: Nest) -> tuple[Dependence, ...]:
    """One for each two accesses that can meet: flow first, then anti, then output."""
    writes = [(s, access) for s in nest.statements for access in s.accesses if access.writes]
    reads = [(s, access) for s in nest.statements for access in s.accesses if not access.writes]
    kinds = {"flow": (writes, reads), "anti": (reads, writes), "output": (writes, writes)}
    found = []
    with budget(nest.name):
        original = parse_schedule(nest, nest.order)
        for kind, (sources, sinks) in kinds.items():
            for (source, first), (sink, second) in product(sources, sinks):
                if first.array != second.array:
                    continue
                left = source.scope.map(first.subscripts).intersect_domain(source.domain)
                right = sink.scope.map(second.subscripts).intersect_domain(sink.domain)
                pairs, _, _ = original.compare(source, sink, left.apply_range(right.reverse()))
                if not pairs.is_empty():
                    commute = first.reduction is not None and first.reduction == second.reduction
                    found.append(Dependence(kind, source, sink, first, second, pairs, commute))
    return tuple(found)
