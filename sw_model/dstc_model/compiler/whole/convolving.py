"""A sum of convolutions: an SPCONV for each tile, term, tap, window and strip of the source."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from dstc_model.config import Config
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import capacity
from dstc_model.network import Term
from dstc_model.tuning.placement import Aim, place
from dstc_model.workloads import Array, Indices

from ..work import Product
from .layouts import OUTSIDE, Buffer
from .passes import Pass
from .tiles import Square, Tiles


class _Tap(NamedTuple):
    term: Term
    number: int
    source: Buffer
    zero: int
    first_row: int
    positions: Indices
    """For each word of the output, those that it reads."""


class _Window(NamedTuple):
    words: tuple[int | None, int | None]
    """Of the source: the even one, for A0, and the odd one."""
    shift: int
    mask: int


class _Strip(NamedTuple):
    """A tile's worth of filters."""

    squares: list[tuple[tuple[int, int], Square]]
    """By their tap, and the strip of the source that they meet."""
    slots: Indices | None
    bias: Array
    excess: Indices
    """What the source's zero adds at each tap that is not in the padding."""


def convolve(tiles: Tiles, own: Pass, tuned: bool) -> None:
    layout, by_pixel = own.target.layout, own.target.form.by_pixel
    taps, words = list(_taps(own)), range(layout.words)
    windows = [_windows(tap.positions) for tap in taps]
    strips = [_strip(tiles, own, taps, n, tuned and not by_pixel) for n in range(layout.strips)]
    order = [(n, word) for n, word in product(range(len(strips)), words)]
    if not all(_stays(tiles.config, strip) for strip in strips):
        order.sort(key=lambda tile: tile[1])  # then it is the source that may stay
    for number, word in order:
        strip = strips[number]
        start = strip.bias[:, None]
        if any(own.zeros):
            start = start - strip.excess @ [tap.positions[word] != OUTSIDE for tap in taps]
        tiles.start(own, start)
        for (tap, run), (b, skip) in strip.squares:
            for pair, shift, mask in windows[tap][word]:
                a0, a1 = (None if w is None else taps[tap].source.slab(run, w) for w in pair)
                tiles.image.add(Product((a0, a1, b), skip, not by_pixel, (shift, mask)))
        tiles.end(own, number, word, strip.slots)


def _taps(own: Pass) -> Iterator[_Tap]:
    """In the order of k, without those that see only padding."""
    outputs = own.target.layout.pixels()
    for term, source, zero in zip(own.operation.terms, own.sources, own.zeros, strict=True):
        for number, (row, positions) in enumerate(source.layout.taps(term.geometry, outputs)):
            if (positions != OUTSIDE).any():
                yield _Tap(term, number, source, zero, row, positions)


def _windows(positions: Indices) -> list[list[_Window]]:
    """For each word, a window for each distance between its outputs and what they read.

    There is only one where the source's phases are as wide as the output.
    """
    tile = positions.shape[1]
    word, column = np.nonzero(positions != OUTSIDE)
    origins = positions[word, column] - column
    starts = np.flatnonzero(np.diff(word, prepend=-1) | np.diff(origins, prepend=origins[0]))
    masks = np.add.reduceat(1 << column, starts)
    windows: list[list[_Window]] = [[] for _ in positions]
    for own, origin, mask in np.transpose([word[starts], origins[starts], masks]).tolist():
        first, shift = divmod(origin, tile)
        head = first if mask & (1 << tile - shift) - 1 else None
        tail = first + 1 if mask >> tile - shift else None
        pair = (tail, head) if first % 2 else (head, tail)
        windows[own].append(_Window(pair, first % 2 * tile + shift, mask))
    return windows


def _strip(tiles: Tiles, own: Pass, taps: list[_Tap], number: int, tuned: bool) -> _Strip:
    config, bias = tiles.config, own.operation.bias
    filters = np.arange(own.operation.shape[1])[number * config.tile :][: config.tile]
    squares = {
        (index, run): square
        for index, tap in enumerate(taps)
        for run, square in _squares(config, tap, filters)
    }
    starts = np.zeros(config.tile, config.dtype.sum)
    starts[: len(filters)] = 0 if bias is None else bias[filters]
    excess = np.zeros((config.tile, len(taps)), np.int64)
    for (index, _), square in squares.items() if any(own.zeros) else ():
        excess[:, index] += taps[index].zero * square.sum(axis=0, dtype=np.int64)
    order, slots = np.arange(config.tile), None
    if tuned and squares and not (weights := np.concatenate([*squares.values()]) != 0).all():
        order = _balanced(config, weights)
        slots = np.argsort(order)
    placed = tiles.place((key, square[:, order]) for key, square in squares.items())
    return _Strip(placed, slots, starts[order], excess[order])


def _squares(config: Config, tap: _Tap, filters: Indices) -> Iterator[tuple[int, Array]]:
    """One tap's weights against each strip of the source. Other groups' channels meet zeros."""
    w, tile = tap.term.w, config.tile
    group = filters // (len(w) // tap.term.groups)
    rows = tap.first_row + group[:, None] * w.shape[1] + np.arange(w.shape[1])
    runs = range(rows[0, 0] // tile, rows[-1, -1] // tile + 1)
    weights = np.zeros((len(runs) * tile, tile), w.dtype)
    own = w[filters, :, tap.number // w.shape[3], tap.number % w.shape[3]]
    weights[rows - runs[0] * tile, filters[:, None] % tile] = own
    return zip(runs, weights.reshape(-1, tile, tile), strict=True)


def _balanced(config: Config, present: Array) -> Indices:
    """The filter for each slot, so that the lanes' loads are even."""
    tile, aim = config.tile, Aim(4 * config.slots, 0)
    bitmaps = present[present.any(axis=1)] @ (1 << np.arange(tile, dtype=np.uint64))
    pattern, costs = sparse.csr_array(bitmaps[None]), np.ones(len(bitmaps), np.int64)
    return place(pattern, tile, costs, tile, config.rows, aim)


def _stays(config: Config, strip: _Strip) -> bool:
    """Whether all its weights fit in their scratchpad at once."""
    sizes = [slab.size for slab in {square.slab for _, square in strip.squares}]
    return bool((np.sum(sizes, axis=0) <= np.array(capacity(config, Pad.B))).all())
