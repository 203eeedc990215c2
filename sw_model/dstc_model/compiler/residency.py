"""Which slabs are in the scratchpads, and where, as a list of work runs."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from dstc_model.config import Config
from dstc_model.isa.instructions import SLOT_BITS, LoadIf, Pad
from dstc_model.isa.memory import Size, capacity

from .work import Slab, SlabLoad

SLOTS = 1 << SLOT_BITS


@dataclass(eq=False)
class Residency:
    """A slab's time in a scratchpad. Times are places in the list of work."""

    slab: Slab
    pad: Pad
    slot: int
    start: Size
    """As if the scratchpad had no end."""
    first_use: int
    last_use: int
    free_after: int
    """The last use of anything that it overwrites, or -1."""

    def load(self, config: Config) -> SlabLoad:
        row, line = map(int.__mod__, self.start, capacity(config, self.pad))
        load = replace(self.slab.load, slot=self.slot, row=row, line=line)
        return load if isinstance(load, LoadIf) else replace(load, pad=self.pad)


class Ring:
    """A scratchpad that is filled in a circle, so that the oldest slab is the first to go."""

    def __init__(self, config: Config, pad: Pad) -> None:
        self._pad, self._room = pad, capacity(config, pad)
        self._end, self._count = Size(0, 0), 0
        self._oldest_first: deque[Residency] = deque()
        self._resident: dict[Slab, Residency] = {}

    def use(self, slab: Slab, now: int) -> Residency:
        """Its `first_use` is now if the slab has to be loaded."""
        residency = self._resident.get(slab) or self._admit(slab, now)
        residency.last_use = now
        return residency

    def _admit(self, slab: Slab, now: int) -> Residency:
        start = Size(*map(_unwrapped, self._end, slab.size, self._room))
        self._end = Size(start.rows + slab.size.rows, start.lines + slab.size.lines)
        free_after = -1
        while self._oldest_first and (
            len(self._oldest_first) == SLOTS or self._reaches(self._oldest_first[0])
        ):
            oldest = self._resident.pop(self._oldest_first.popleft().slab)
            free_after = max(free_after, oldest.last_use)
        residency = Residency(slab, self._pad, self._count % SLOTS, start, now, now, free_after)
        self._count += 1
        self._oldest_first.append(residency)
        self._resident[slab] = residency
        return residency

    def _reaches(self, residency: Residency) -> bool:
        spans = zip(residency.start, self._end, self._room, strict=True)
        return any(end - start > room for start, end, room in spans)


def loaded(config: Config, uses: Iterable[tuple[int, Slab]]) -> Iterator[Slab]:
    """The slabs that are loaded for these uses, each of a slab in a scratchpad."""
    rings = [Ring(config, pad) for pad in Pad]
    return (slab for n, (pad, slab) in enumerate(uses) if rings[pad].use(slab, n).first_use == n)


def _unwrapped(start: int, size: int, room: int) -> int:
    """`start`, or the start of the next lap if a slab there would run over the end."""
    return start if start % room + size <= room else start + -start % room
