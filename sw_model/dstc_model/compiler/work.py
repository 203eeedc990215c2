"""A program before its slabs have places in the scratchpads."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from dstc_model.config import Config
from dstc_model.isa.instructions import LoadC, Pad, Pool, Row, Store, StoreClip
from dstc_model.isa.memory import SLAB_BLOCKS, Size, block_steps, capacity, dense_size


@dataclass(frozen=True, eq=False)
class Slab:
    """A slab in memory. One that the job itself stores is taken to be dense."""

    address: int
    blocks: int
    size: Size
    filtered: bool = False
    """Whether it comes by a LOADIF, and so serves only the slab of A that comes just before."""


class SlabProduct(NamedTuple):
    """An SPCONV, or without a window an SPWMMA. A slab that it does not read is `None`."""

    slabs: tuple[Slab | None, Slab | None, Slab]
    """In the order of `Pad`."""
    skip: int
    transpose: bool
    window: tuple[int, int] | None = None
    """Shift and mask."""


class Fence:
    """What follows may load what has been stored."""


Work: TypeAlias = SlabProduct | LoadC | Store | StoreClip | Row | Pool | Fence


def slab_steps(config: Config, pad: Pad, width: int | None = None) -> int:
    """The depth at which two slabs fit, so that one can load while the other is in use.

    They are dense, or have `width` values in each piece.
    """
    room, steps = capacity(config, pad), SLAB_BLOCKS * block_steps(config)
    while steps > config.tile and any(
        2 * need > have for need, have in zip(dense_size(config, steps, width), room, strict=True)
    ):
        steps //= 2
    return steps
