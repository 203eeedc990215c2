"""The order of a convolution's tiles, and of the parts of k for weights that do not fit."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain, groupby

import numpy as np

from dstc_model.compiler.layout import OUTSIDE, Layout
from dstc_model.compiler.residency import loaded
from dstc_model.compiler.work import Slab, SlabProduct
from dstc_model.config import Config
from dstc_model.graph.operations import Convolution
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import Size, capacity, lines_for, store_lines
from dstc_model.schedule.plan import Plan

from .taps import TapWeights

WORDS_TRIED = 64
"""Enough to show what stays in the scratchpads."""
WORDS_AT_ONCE = 16
"""Whose sums may wait in memory for the next part of k."""
SCALE_LINES = 3
"""Of instructions, each time that the strip changes."""


def planned_order(plan: Plan, layout: Layout) -> list[tuple[int, int]]:
    """The tiles' strips and words."""
    used = np.flatnonzero((layout.pixels().image != OUTSIDE).any(axis=1))
    words, columns = (each.ravel() for each in np.meshgrid(used, np.arange(plan.columns.count)))
    order = plan.tile_order(words, columns)
    tiles = np.transpose([columns[order], words[order]]).tolist()
    firsts = (plan.group_order() * plan.columns.count).tolist()
    return [(first + column, word) for first in firsts for column, word in tiles]


def tile_order(
    config: Config,
    strips: Sequence[Sequence[TapWeights]],
    words: int,
    products: Callable[[Sequence[TapWeights], int], Iterable[SlabProduct]],
) -> list[tuple[int, int]]:
    """Strips pass over all the words in groups of 1, 2, 4 or more: whichever loads the least."""
    numbers = range(len(strips))

    def order(group: int, count: int) -> list[tuple[int, int]]:
        groups = (numbers[first : first + group] for first in numbers[::group])
        return [(strip, word) for own in groups for word in range(count) for strip in own]

    @cache
    def uses(strip: int, word: int) -> list[tuple[int, Slab]]:
        each = (
            use for product in products(strips[strip], word) for use in enumerate(product.slabs)
        )
        return [(pad, slab) for pad, slab in dict.fromkeys(each) if slab]

    def lines(group: int) -> int:
        tiles = order(group, min(words, WORDS_TRIED))
        slabs = loaded(config, chain.from_iterable(uses(*tile) for tile in tiles))
        return sum(slab.lines for slab in slabs) + SCALE_LINES * len(tiles) * (group > 1)

    groups = [1 << n for n in range(numbers[-1].bit_length() + 1)]
    return order(min(groups, key=lines) if min(len(strips), words) > 1 else 1, words)


def fit_together(config: Config, weights: Iterable[TapWeights], spare: Slab | None = None) -> bool:
    """Whether their slabs, and room for one more like `spare`, fit in the scratchpad at once."""
    slabs = [*{each.b.slab for each in weights}, *[spare] * bool(spare)]
    rows, lines = (sum(slab.size[axis] for slab in slabs if slab) for axis in (0, 1))
    return Size(rows, lines).within(capacity(config, Pad.B))


def may_split(config: Config, operation: Convolution, words: int) -> bool:
    """Whether a strip's weights would be loaded for each word, and moving the sums costs less."""
    room, strips = capacity(config, Pad.B).lines, -(-operation.shape[1] // config.tile)
    values = sum(np.count_nonzero(term.w) for term in operation.terms)
    too_many = lines_for(values * config.dtype.bits) > strips * room
    return words > 1 and too_many and room >= 8 * store_lines(config, encode=False)


def k_parts(config: Config, weights: Sequence[TapWeights]) -> list[list[TapWeights]]:
    """Runs of slabs that stay in the scratchpad while the next one loads."""
    parts: list[list[TapWeights]] = [[]]
    for slab, group in groupby(weights, lambda each: each.b.slab):
        own = list(group)
        if parts[-1] and not fit_together(config, parts[-1] + own, spare=slab):
            parts.append([])
        parts[-1] += own
    return parts
