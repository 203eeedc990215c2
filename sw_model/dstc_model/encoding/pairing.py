"""Pairing the pieces of A and B into steps, in the order of a plan."""

import numpy as np

from dstc_model.jit import jit
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Indices

from .batch import Side
from .pieces import Operand, Pieces
from .sums import Tiles

_EMPTY = -1


def pair_steps(
    a: Operand, b: Operand, tiles: Tiles, room: int, plan: Plan, drop_empty: bool
) -> tuple[Indices, list[Side]]:
    """How many steps each tile has, `room` at most in all, and both sides' pieces for them."""
    (a_strips, a_of), (b_strips, b_of) = (np.unique(each, return_inverse=True) for each in tiles)
    pieces, depth = (a.pieces(a_strips), b.pieces(b_strips)), plan.mnk[2]
    if drop_empty:
        counts, chosen = _common(*pieces, a_of, b_of, room)
    else:
        counts = np.full(len(a_of), depth)
        chosen = np.array([_every(pieces[0], a_of, depth), _every(pieces[1], b_of, depth)])
    if plan.turns is not None:
        k = pieces[0].k[chosen[0]] if drop_empty else np.arange(room) % depth
        chosen = chosen[:, np.lexsort((plan.turns(k), np.repeat(np.arange(len(counts)), counts)))]
    return counts, [_side(*each) for each in zip(pieces, chosen, strict=True)]


def obeys_two_four(strip: Pieces, plan: Plan) -> bool:
    """Whether no fibre of one strip has three non-zeros in any four steps."""
    own = slice(strip.first[0], strip.end[0])
    quad, within = np.divmod(strip.k[own] if plan.turns is None else plan.turns(strip.k[own]), 4)
    quads, column = np.unique(quad, return_inverse=True)
    bitmaps = np.zeros((4, len(quads)), np.uint64)
    bitmaps[within, column] = strip.bitmap[own]
    p, q, r, s = bitmaps
    return not (p & q & (r | s) | r & s & (p | q)).any()


def _side(pieces: Pieces, index: Indices) -> Side:
    side = Side(np.zeros(len(index), np.uint64), np.zeros(len(index), np.int64), pieces.values)
    there = index != _EMPTY
    side.bitmap[there] = pieces.bitmap[index[there]]
    side.offset[there] = pieces.offset[index[there]]
    return side


@jit
def _common(
    a: Pieces, b: Pieces, a_of: Indices, b_of: Indices, room: int
) -> tuple[Indices, Indices]:
    """The pieces of both sides at each k where a tile has both."""
    counts = np.zeros(len(a_of), np.int64)
    chosen = np.empty((2, room), np.int64)
    steps = 0
    for tile in range(len(a_of)):
        i, j = a.first[a_of[tile]], b.first[b_of[tile]]
        while i < a.end[a_of[tile]] and j < b.end[b_of[tile]]:
            if a.k[i] == b.k[j]:
                chosen[0, steps], chosen[1, steps] = i, j
                steps += 1
                counts[tile] += 1
            i, j = i + (a.k[i] <= b.k[j]), j + (b.k[j] <= a.k[i])
    return counts, chosen[:, :steps]


@jit
def _every(pieces: Pieces, strip_of: Indices, depth: int) -> Indices:
    """One side's piece at every k of each tile."""
    chosen = np.full(len(strip_of) * depth, _EMPTY)
    for tile, strip in enumerate(strip_of):
        for piece in range(pieces.first[strip], pieces.end[strip]):
            chosen[tile * depth + pieces.k[piece]] = piece
    return chosen
