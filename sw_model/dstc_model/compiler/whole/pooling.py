"""Pooling as products in which k is a pixel: B picks, and weighs, the pixels of each output."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from dstc_model.isa.instructions import Pool
from dstc_model.network import Pooling
from dstc_model.workloads import Array, Indices

from ..work import Product
from .layouts import OUTSIDE, Pixels
from .passes import Pass
from .tiles import Tiles


def pool(tiles: Tiles, own: Pass, pooling: Pooling) -> None:
    """An average is one tile. A maximum is a tile for each tap, and all but the last are POOLs."""
    (source,), (zero,), layout = own.sources, own.zeros, own.target.layout
    for phase in np.ndindex(layout.period):
        first_strip = int(layout.first_row(*phase)) // layout.tile
        rounds, weights = _rounds(tiles, own, pooling, layout.pixels((phase[0], phase[1])))
        for word in range(layout.words):
            squares = tiles.place(_selections(rounds[:, :, word], weights[word]))
            turns = [list(each) for _, each in groupby(squares, lambda each: each[0][0])] or [[]]
            seen = (rounds[0, :, word] != OUTSIDE).sum(axis=0)
            for strip in range(source.layout.strips):
                for number, turn in enumerate(turns):
                    tiles.image.add(*[Pool()] * (number > 0))
                    if zero:
                        tiles.start(own, -zero * seen * weights[word])
                    for (_, source_word), (b, skip) in turn:
                        a = source.slab(strip, source_word)
                        slabs = (None, a, b) if source_word % 2 else (a, None, b)
                        tiles.image.add(Product(slabs, skip, own.target.form.by_pixel))
                tiles.end(own, first_strip + strip, word)


def _rounds(tiles: Tiles, own: Pass, pooling: Pooling, outputs: Pixels) -> tuple[Indices, Array]:
    """The positions that are added up, by round, tap, word and output; and each output's weight."""
    taps = np.array([each for _, each in own.sources[0].layout.taps(pooling.geometry, outputs)])
    if pooling.weights is not None:
        return taps[None], pooling.weights[outputs.y, outputs.x]
    # Padding would count as zero, so a tap that is in it sees another tap's pixel again.
    rounds = np.where(taps == OUTSIDE, taps.max(axis=0), taps)[:, None]
    return rounds, np.ones(outputs.y.shape, tiles.config.dtype.weight)


def _selections(rounds: Indices, weights: Array) -> Iterator[tuple[tuple[int, int], Array]]:
    """A square for each round, and each word of the source that it reads."""
    tile = len(weights)
    for number, positions in enumerate(rounds):
        tap, output = np.nonzero(positions != OUTSIDE)
        word, step = np.divmod(positions[tap, output], tile)
        words, rank = np.unique(word, return_inverse=True)
        squares = np.zeros((len(words), tile, tile), weights.dtype)
        squares[rank, step, output] = weights[output]
        yield from zip(((number, each) for each in words.tolist()), squares, strict=True)
