"""The order of a convolution's tiles that loads the least, for one with no schedule."""

from collections.abc import Callable, Iterable
from functools import cache
from itertools import chain

from dstc_model.compiler.residency import loaded
from dstc_model.compiler.work import Slab, SlabProduct
from dstc_model.config import Config

WORDS_TRIED = 64
"""Enough to show what stays in the scratchpads."""
SCALE_LINES = 3
"""Of instructions, each time that the strip changes."""


def tile_order(
    config: Config, strips: int, words: int, products: Callable[[int, int], Iterable[SlabProduct]]
) -> list[tuple[int, int]]:
    """The strips go in groups of 1, 2, 4 or more, and each group passes over all the words."""

    def order(group: int, count: int) -> list[tuple[int, int]]:
        groups = (range(strips)[first : first + group] for first in range(0, strips, group))
        return [(strip, word) for own in groups for word in range(count) for strip in own]

    @cache
    def uses(tile: tuple[int, int]) -> list[tuple[int, Slab]]:
        each = (use for product in products(*tile) for use in enumerate(product.slabs))
        return [(pad, slab) for pad, slab in dict.fromkeys(each) if slab]

    def lines(group: int) -> int:
        tiles = order(group, min(words, WORDS_TRIED))
        slabs = loaded(config, chain.from_iterable(map(uses, tiles)))
        return sum(slab.lines for slab in slabs) + SCALE_LINES * len(tiles) * (group > 1)

    groups = [1 << n for n in range((strips - 1).bit_length() + 1)]
    return order(min(groups, key=lines) if min(strips, words) > 1 else 1, words)
