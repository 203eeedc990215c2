"""Dependences: pairs of instances that touch one cell, at least one of them to write it."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import product, takewhile

import islpy as isl

from .accesses import Access
from .affine import coordinates
from .limits import budget
from .nest import Nest, Statement
from .schedule import Schedule, compare, schedule_of

_KINDS = {(True, False): "flow", (False, True): "anti", (True, True): "output"}


@dataclass(frozen=True, eq=False)
class Dependence:
    original: Schedule
    source: Statement
    sink: Statement
    source_access: Access
    sink_access: Access
    pairs: isl.Map  # from each instance of the source to every later one of the sink on its cell

    @property
    def kind(self) -> str:
        return _KINDS[self.source_access.writes, self.sink_access.writes]

    @property
    def is_reduction(self) -> bool:
        """Whether both ends are updates that commute."""
        family = self.source_access.reduction
        return family is not None and family == self.sink_access.reduction

    def nearest(self) -> isl.Map:
        """The pairs that imply the rest: each read with the last write, or else the next write."""
        # Not `lexmin`, which loses pairs of some strided loops.
        time = self.original.time_map(self.source if self.kind == "flow" else self.sink)
        later = time.lex_lt_map(time)
        if self.kind == "flow":
            return self.pairs.subtract(later.apply_range(self.pairs))
        return self.pairs.subtract(self.pairs.apply_range(later))

    def distance(self) -> tuple[int | None, ...]:
        """Sink minus source of the nearest pairs, in each loop around both; None if it varies."""
        loops = zip(self.source.loops, self.sink.loops, strict=False)
        shared = len(list(takewhile(lambda pair: pair[0] is pair[1], loops)))
        with budget(self.original.nest.name):
            pairs = self.nearest()
            for side in isl.dim_type.in_, isl.dim_type.out:
                pairs = pairs.project_out(side, shared, pairs.dim(side) - shared)
            deltas = pairs.deltas().project_out_all_params()
            # Not `dim_min_val`: on a union it can return a value that no point has.
            return tuple(
                step if deltas.is_subset(deltas.fix_val(isl.dim_type.set, level, step)) else None
                for level, step in enumerate(coordinates(deltas.sample_point()))
            )

    def describe(self, pairs: isl.Map) -> str:
        """Some of `self.pairs`, in isl's notation with the user's names."""
        with budget(self.original.nest.name):
            pairs = pairs.detect_equalities().coalesce().remove_redundancies()
            for side, end in (isl.dim_type.in_, self.source), (isl.dim_type.out, self.sink):
                pairs = pairs.set_tuple_name(side, end.name)
                for position, index in enumerate(end.scope.indices):
                    pairs = pairs.set_dim_name(side, position, index)
            return str(pairs)


@lru_cache(maxsize=16)
def dependences(nest: Nest) -> tuple[Dependence, ...]:
    """One for each two accesses that can meet: flow first, then anti, then output."""
    ends = [(statement, access) for statement in nest.statements for access in statement.accesses]
    writes = [end for end in ends if end[1].writes]
    reads = [end for end in ends if not end[1].writes]
    candidates = [*product(writes, reads), *product(reads, writes), *product(writes, writes)]
    found = []
    with budget(nest.name):
        original = schedule_of(nest, nest.body)
        for (source, first), (sink, second) in candidates:
            if first.array != second.array:
                continue
            same_cell = first.cells.apply_range(second.cells.reverse())
            same_cell = same_cell.intersect_domain(source.domain).intersect_range(sink.domain)
            pairs, _, _ = compare(
                same_cell, original.levels[source.name], original.levels[sink.name]
            )
            if not pairs.is_empty():
                found.append(Dependence(original, source, sink, first, second, pairs))
    return tuple(found)
