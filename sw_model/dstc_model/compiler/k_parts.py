"""Splitting k, for weights that do not fit their scratchpad.

Several tiles then go through one part of k while its weights stay, and their sums wait in memory
for the next part. Each sum keeps its order of k, and so its bits.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

from dstc_model.config import Config
from dstc_model.isa.instructions import Bias, LoadBias, Pad, Store, WaitStores
from dstc_model.isa.memory import Size, capacity, lines_for, store_lines
from dstc_model.workloads import Array

from .emitter import Emitter
from .work import Slab, SlabProduct

TILES_AT_ONCE = 16
"""Whose sums may wait for the next part of k."""
BUSY_LANES = 0.5
"""About the share of the multipliers that work on very sparse operands."""

_Item = TypeVar("_Item")


class TileWork(NamedTuple):
    start: Array
    """The sums from which it starts."""
    parts: Sequence[Iterable[SlabProduct]]
    waiting: int
    """The address of its sums between the parts."""
    end: Callable[[], object]
    """Adds its store."""


def splitting_pays(config: Config, weights: float, steps: int, density: float = 1) -> bool:
    """For strips of so many non-zero weights and steps, against activations of this density.

    It does if a tile's sums are very small beside a part's weights, or if they are small and
    loading the weights for each tile would take longer than multiplying by them.
    """
    room, sums = capacity(config, Pad.B).lines, store_lines(config, encode=False)
    bits = weights * config.dtype.bits
    loading = (bits + steps * config.tile) / config.bus
    multiplying = weights * density * config.tile / (BUSY_LANES * config.multipliers)
    return lines_for(int(bits)) > room >= (4 if loading > multiplying else 8) * sums


def fit_together(config: Config, slabs: Iterable[Slab], spare: Slab | None = None) -> bool:
    """Whether these, and one more like `spare`, fit in the scratchpad of weights at once."""
    sizes = [slab.size for slab in (*set(slabs), spare) if slab]
    rows, lines = (sum(size[axis] for size in sizes) for axis in (0, 1))
    return Size(rows, lines).within(capacity(config, Pad.B))


def k_parts(
    config: Config, items: Iterable[_Item], slab_of: Callable[[_Item], Slab]
) -> list[list[_Item]]:
    """Runs of items whose slabs stay in the scratchpad while the next one loads."""
    parts: list[list[_Item]] = [[]]
    for slab, group in groupby(items, slab_of):
        if parts[-1] and not fit_together(config, [*map(slab_of, parts[-1]), slab], spare=slab):
            parts.append([])
        parts[-1] += group
    return parts


def emit_tiles(emitter: Emitter, tiles: Sequence[TileWork]) -> None:
    """Part by part. All must have equally many."""
    stored: dict[int, int] = {}
    for part in range(len(tiles[0].parts)):
        for tile in tiles:
            if part:
                emitter.add(WaitStores(emitter.stores - stored[tile.waiting]))
                emitter.add(LoadBias(emitter.config.tile, Bias.WHOLE_ROWS, tile.waiting))
            else:
                emitter.start_tile(tile.start)
            emitter.add(*tile.parts[part])
            if part + 1 < len(tile.parts):
                stored[tile.waiting] = emitter.store(Store(address=tile.waiting))
            else:
                tile.end()


def batches(items: Iterable[_Item], strip_of: Callable[[_Item], int]) -> Iterable[list[_Item]]:
    """Runs of tiles that share a strip of weights, as many as may wait at once."""
    for _, group in groupby(items, strip_of):
        run = list(group)
        yield from (run[n : n + TILES_AT_ONCE] for n in range(0, len(run), TILES_AT_ONCE))
