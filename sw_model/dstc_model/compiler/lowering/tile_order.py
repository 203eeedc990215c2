"""The order of a convolution's tiles."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import chain

import numpy as np

from dstc_model.compiler.layout import OUTSIDE, Layout
from dstc_model.compiler.residency import loaded
from dstc_model.compiler.work import Slab, SlabProduct
from dstc_model.config import Config
from dstc_model.schedule.plan import Plan

from .taps import TapWeights

WORDS_TRIED = 64
"""Enough to show what stays in the scratchpads."""
SCALE_LINES = 12
"""What a change of strip counts as: three lines of instructions, which also take room in memory."""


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
