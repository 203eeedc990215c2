"""Splitting k, for weights that do not fit their scratchpad.

Several tiles then go through one part of k while its weights stay, and their sums wait in memory
for the next part. Each sum keeps its order of k, and so its bits.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from operator import itemgetter
from typing import NamedTuple, TypeVar

from dstc_model.config import Config
from dstc_model.isa.instructions import Bias, LoadBias, Pad, Store, WaitStores
from dstc_model.isa.memory import capacity, lines_for, store_lines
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


def fit_together(config: Config, slabs: Iterable[Slab], share: float = 1) -> bool:
    """Whether these fit in such a share of the scratchpad of weights."""
    sizes, room = [slab.size for slab in set(slabs)], capacity(config, Pad.B)
    return all(sum(size[axis] for size in sizes) <= share * room[axis] for axis in (0, 1))


def k_parts(
    config: Config, items: Iterable[_Item], slab_of: Callable[[_Item], Slab], tiles: int
) -> list[list[_Item]]:
    """Runs of items whose slabs stay in the scratchpad while so many tiles go through them.

    Each part costs every tile a trip to memory. So the more tiles there are, the less of the
    scratchpad is left free for the next part to start loading.
    """
    parts: list[list[_Item]] = [[]]
    for slab, group in groupby(items, slab_of):
        slabs = chain(map(slab_of, parts[-1]), [slab])
        if tiles > 1 and parts[-1] and not fit_together(config, slabs, tiles / (tiles + 1)):
            parts.append([])
        parts[-1] += group
    return parts


def emit_tiles(emitter: Emitter, tiles: Sequence[TileWork]) -> None:
    """Part by part, and to and fro, so that the tile at each turn stays in the core.

    All must have equally many parts. They end in their own order.
    """
    count, numbers = len(tiles[0].parts), range(len(tiles))
    visits = ((n, part) for part in range(count) for n in numbers[:: (count - part) % 2 or -1])
    stored: dict[int, int] = {}
    for number, own in groupby(visits, itemgetter(0)):
        tile, parts = tiles[number], [part for _, part in own]
        if parts[0]:
            emitter.add(WaitStores(emitter.stores - stored[number]))
            emitter.add(LoadBias(emitter.config.tile, Bias.WHOLE_ROWS, tile.waiting))
        else:
            emitter.start_tile(tile.start)
        for part in parts:
            emitter.add(*tile.parts[part])
        if parts[-1] + 1 < count:
            stored[number] = emitter.store(Store(address=tile.waiting))
        else:
            tile.end()


def batches(items: Iterable[_Item], strip_of: Callable[[_Item], int]) -> Iterable[list[_Item]]:
    """Runs of tiles that share a strip of weights, as many as may wait at once."""
    for _, group in groupby(items, strip_of):
        run = list(group)
        yield from (run[n : n + TILES_AT_ONCE] for n in range(0, len(run), TILES_AT_ONCE))
