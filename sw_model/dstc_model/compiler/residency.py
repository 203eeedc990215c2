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
    """A scratchpad that is filled in a circle, so that the oldest slab is the first to go.

    But a load passes over the slab that was used last, which it would have to wait for.
    """

    def __init__(self, config: Config, pad: Pad) -> None:
        self._pad, self._room = pad, capacity(config, pad)
        self._end, self._free_slots = Size(0, 0), deque(range(SLOTS))
        self._oldest_first: deque[Residency] = deque()
        self._resident: dict[Slab, Residency] = {}
        self._latest: Residency | None = None

    def use(self, slab: Slab, now: int) -> Residency:
        """Its `first_use` is now if the slab has to be loaded."""
        self._latest = self._resident.get(slab) or self._admit(slab, now)
        self._latest.last_use = now
        return self._latest

    def _admit(self, slab: Slab, now: int) -> Residency:
        latest, queue = self._latest, self._oldest_first
        if latest and latest is not queue[-1] and self._reaches(self._place(slab)[1], latest):
            while queue[-1] is not latest:  # they stay where they are, a lap further on
                queue[0].start = _moved(queue[0].start, self._room)
                queue.rotate(-1)
            self._end = _moved(latest.start, latest.slab.size)
        start, self._end = self._place(slab)
        free_after = -1
        while queue and (not self._free_slots or self._reaches(self._end, queue[0])):
            oldest = self._resident.pop(queue.popleft().slab)
            self._free_slots.append(oldest.slot)
            free_after = max(free_after, oldest.last_use)
        slot = self._free_slots.popleft()
        queue.append(Residency(slab, self._pad, slot, start, now, now, free_after))
        self._resident[slab] = queue[-1]
        return queue[-1]

    def _place(self, slab: Slab) -> tuple[Size, Size]:
        """Where it would start and end."""
        start = Size(*map(_unwrapped, self._end, slab.size, self._room))
        return start, _moved(start, slab.size)

    def _reaches(self, end: Size, residency: Residency) -> bool:
        start = residency.start
        return end.rows - start.rows > self._room.rows or end.lines - start.lines > self._room.lines


def loaded(config: Config, uses: Iterable[tuple[int, Slab]]) -> Iterator[Slab]:
    """The slabs that are loaded for these uses, each of a slab in a scratchpad."""
    rings = [Ring(config, pad) for pad in Pad]
    return (slab for n, (pad, slab) in enumerate(uses) if rings[pad].use(slab, n).first_use == n)


def _moved(place: Size, distance: Size) -> Size:
    return Size(place.rows + distance.rows, place.lines + distance.lines)


def _unwrapped(start: int, size: int, room: int) -> int:
    """`start`, or the start of the next lap if a slab there would run over the end."""
    return start if start % room + size <= room else start + -start % room
