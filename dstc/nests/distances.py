"""What describes a dependence beyond the verdict: its distance, and its pairs as text."""

import islpy as isl

from dstc_model.polyhedral import Nest, parse_schedule
from dstc_model.polyhedral.affine import coordinates
from dstc_model.polyhedral.dependence import Dependence
from dstc_model.polyhedral.limits import budget

from .reader import ParsedNest
from .tree import loops_in


def nearest(nest: Nest, dependence: Dependence) -> isl.Map:
    """The pairs that imply the rest: each read with the last write, or else the next write."""
    # Not `lexmin`, which loses pairs of some strided loops.
    pairs, flows = dependence.pairs.coalesce(), dependence.kind == "flow"
    end = dependence.source if flows else dependence.sink
    time = end.scope.map(e.expression for e in parse_schedule(nest, nest.order).levels[end.name])
    later = time.lex_lt_map(time)
    return pairs.subtract(later.apply_range(pairs) if flows else pairs.apply_range(later))


def distance(nest: ParsedNest, dependence: Dependence) -> list[int | None]:
    """Sink minus source of the nearest pairs, in each loop around both; None if it varies."""
    ends = {dependence.source.name, dependence.sink.name}
    shared = sum(ends <= set(loop.times) for loop in loops_in(nest.body))
    with budget(nest.name):
        pairs = nearest(nest, dependence)
        for side in isl.dim_type.in_, isl.dim_type.out:
            pairs = pairs.project_out(side, shared, pairs.dim(side) - shared)
        deltas = pairs.deltas().project_out_all_params()
        # Not `dim_min_val`: on a union it can return a value that no point has.
        return [
            step if deltas.is_subset(deltas.fix_val(isl.dim_type.set, level, step)) else None
            for level, step in enumerate(coordinates(deltas.sample_point()))
        ]


def describe(dependence: Dependence, pairs: isl.Map) -> str:
    """Some of a dependence's pairs, in isl's notation with the user's names."""
    for side, end in (isl.dim_type.in_, dependence.source), (isl.dim_type.out, dependence.sink):
        pairs = pairs.set_tuple_name(side, end.name)
        for position, index in enumerate(end.scope.indices):
            pairs = pairs.set_dim_name(side, position, index)
    return str(pairs)


def describe_briefly(dependence: Dependence, pairs: isl.Map) -> str:
    """The same set in fewer words, which can take long to find."""
    return describe(dependence, pairs.detect_equalities().coalesce().remove_redundancies())
