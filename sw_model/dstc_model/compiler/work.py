"""A program before its slabs have places in the scratchpads."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from dstc_model.config import Config
from dstc_model.isa import instructions as isa
from dstc_model.isa.memory import SLAB_BLOCKS, Size, block_steps, capacity, dense_size

SHORT_SLAB = Size(32, 48)

SlabLoad: TypeAlias = isa.Load | isa.LoadIf | isa.LoadAll | isa.LoadPlain | isa.LoadVector


@dataclass(frozen=True, eq=False)
class Slab:
    """A slab in memory. One that the compiler does not know is taken to be dense."""

    load: SlabLoad
    """Without its place in a scratchpad. A LOADIF serves only the slab of A just before it."""
    blocks: int
    size: Size
    stores: int = 0
    """How many of the program's first stores must have reached memory before it is loaded."""

    @classmethod
    def dense(cls, load: SlabLoad, size: Size, stores: int = 0) -> "Slab":
        return cls(load, (1 << size.rows) - 1, size, stores)

    @property
    def lines(self) -> int:
        """About as many as its load reads."""
        return self.load.lines if isinstance(self.load, isa.LoadAll) else sum(self.size)

    def in_three_trips(self) -> "Slab":
        """The same by a LOAD. A LOADIF can start beside that, but only after a LOADALL."""
        return Slab(isa.Load(address=self.load.address), self.blocks, self.size)

    def filtered(self) -> "Slab":
        """The same by a LOADIF, unless it is diagonal, which that cannot load."""
        if isinstance(self.load, isa.LoadAll) and self.load.diagonal:
            return self
        return Slab(isa.LoadIf(address=self.load.address), self.blocks, self.size)


class PixelWindow(NamedTuple):
    """The n-th position under `mask`, counted from `origin`, goes to the n-th row under `rows`."""

    origin: int
    mask: int
    rows: int


class SlabProduct(NamedTuple):
    """An SPCONV or an SPGATHER; without a window, an SPWMMA. A slab that it skips is `None`."""

    slabs: tuple[Slab | None, Slab | None, Slab]
    """In the order of `Pad`."""
    skip: int
    transpose: bool
    window: PixelWindow | None = None
    """Its origin counts from the first position in A0."""

    @property
    def blocks(self) -> int:
        """Those that both sides have."""
        a0, a1, b = (slab.blocks if slab else 0 for slab in self.slabs)
        return (a0 | a1) & b >> self.skip


class Weights(NamedTuple):
    """Some blocks within a slab of B: what one slab of A is multiplied by."""

    slab: Slab
    skip: int

    def times(self, a: Slab, pad: int, transpose: bool) -> SlabProduct:
        slabs = (None, a, self.slab) if pad % 2 else (a, None, self.slab)
        return SlabProduct(slabs, self.skip, transpose)


Work: TypeAlias = SlabProduct | isa.Instruction
"""The allocator adds the slabs' loads, and the waits for them."""


def slab_room(config: Config, pad: isa.Pad) -> Size:
    """An eighth of a scratchpad, so that most of it can load ahead of its use.

    A small scratchpad gives up to half, since each slab also costs a header and a load.
    """
    room = zip(capacity(config, pad), SHORT_SLAB, strict=True)
    return Size(*(min(max(whole // 8, short), whole // 2) for whole, short in room))


def slab_steps(config: Config, pad: isa.Pad, width: int = 0, density: float = 1) -> int:
    """The depth at which a slab of this density has its room, up to `longest_steps`."""
    steps = longest_steps(config, pad, width)
    while steps > config.tile:
        rows, lines = dense_size(config, steps, width)
        if Size(rows, int(lines * density)).within(slab_room(config, pad)):
            break
        steps //= 2
    return steps


def longest_steps(config: Config, pad: isa.Pad, width: int = 0) -> int:
    """The depth at which a slab takes half of a scratchpad, if each piece is full.

    That is `width` values, or a tile's worth. A LOADIF needs such slabs, to hide its round trips.
    """
    half, steps = Size(*(n // 2 for n in capacity(config, pad))), SLAB_BLOCKS * block_steps(config)
    while steps > config.tile and not dense_size(config, steps, width).within(half):
        steps //= 2
    return steps
