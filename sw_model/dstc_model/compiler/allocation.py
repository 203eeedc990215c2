"""Places for slabs in the scratchpads, LOADs as early as is safe, and the WAITs that make it so."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dstc_model.config import Config
from dstc_model.config.queues import LOAD_QUEUE
from dstc_model.isa.instructions import (
    ANY,
    SLOT_BITS,
    Instruction,
    Load,
    LoadC,
    LoadIf,
    Pad,
    Pool,
    Row,
    SpConv,
    SpWMMA,
    Store,
    StoreClip,
    Wait,
)
from dstc_model.isa.memory import Size, capacity

from .work import Fence, Product, Slab, Work

SLOTS = 1 << SLOT_BITS
SLACK = 2
"""Items of work issued after a slab's last use before waiting for it, to keep the core fed."""
SIEVED_SLACK = 1
"""Weights that are used once keep the bus busier than the core, so their loads come first."""


@dataclass(eq=False)
class _Stay:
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


class _Ring:
    """A scratchpad that is filled in a circle, so that the oldest slab is the first to go."""

    def __init__(self, pad: Pad, room: Size) -> None:
        self._pad, self.room = pad, room
        self._end, self._count = Size(0, 0), 0
        self._stays: deque[_Stay] = deque()
        self.resident: dict[Slab, _Stay] = {}

    def admit(self, slab: Slab, now: int) -> _Stay:
        start = Size(*map(_unwrapped, self._end, slab.size, self.room))
        self._end = Size(start.rows + slab.size.rows, start.lines + slab.size.lines)
        free_after = -1
        while self._stays and (len(self._stays) == SLOTS or self._reaches(self._stays[0])):
            free_after = max(free_after, self.resident.pop(self._stays.popleft().slab).last_use)
        stay = _Stay(slab, self._pad, self._count % SLOTS, start, now, now, free_after)
        self._count += 1
        self._stays.append(stay)
        self.resident[slab] = stay
        return stay

    def _reaches(self, stay: _Stay) -> bool:
        spans = zip(stay.start, self._end, self.room, strict=True)
        return any(end - start > room for start, end, room in spans)


def _unwrapped(start: int, size: int, room: int) -> int:
    """`start`, or the start of the next lap if a slab there would run over the end."""
    return start if start % room + size <= room else start + -start % room


def allocate(config: Config, work: Sequence[Work], output_start: int) -> Iterator[Instruction]:
    rings = [_Ring(pad, capacity(config, pad)) for pad in Pad]
    uses, early = _plan(rings, work)
    load_number: dict[_Stay, int] = {}
    products_until: list[int] = []  # for each item of work, those up to and including it
    loads = products = loads_done = products_done = 0
    for now, item in enumerate(work):
        if isinstance(item, LoadC):  # ahead of the LOADs, which are needed later
            loads += 1
            yield item
        for stay in early[now]:
            if stay.free_after >= 0 and products_until[stay.free_after] > products_done:
                allowed = min(products - products_until[stay.free_after], ANY)
                products_done = products - allowed
                yield Wait(products=allowed)
            loads = load_number[stay] = loads + 1
            address = stay.slab.address + output_start * stay.slab.stored
            room = rings[stay.pad].room
            row, line = stay.start.rows % room.rows, stay.start.lines % room.lines
            place = stay.slot, address, row, line
            yield LoadIf(*place) if stay.slab.sieved else Load(stay.pad, *place)
        if isinstance(item, Product):
            needed = max(load_number[stay] for stay in uses[now] if stay)
            if needed > loads_done:
                allowed = min(loads - needed, ANY)
                loads_done = loads - allowed
                yield Wait(loads=allowed)
            products += 1
            yield _multiply(item, *(stay.slot if stay else 0 for stay in uses[now]))
        elif isinstance(item, Store | StoreClip):
            yield replace(item, address=output_start + item.address)
        elif isinstance(item, Row | Pool):
            yield item
        elif isinstance(item, Fence):
            yield Wait(stores=1)
        products_until.append(products)


def _plan(
    rings: list[_Ring], work: Sequence[Work]
) -> tuple[dict[int, list[_Stay | None]], dict[int, list[_Stay]]]:
    """For each place in the work, the slabs that it reads, and those that start loading there."""
    uses: dict[int, list[_Stay | None]] = defaultdict(list)
    early: dict[int, list[_Stay]] = defaultdict(list)
    queued: deque[_Stay] = deque(maxlen=LOAD_QUEUE - 1)  # one place is a LOADC's
    issue = 0
    for now, item in enumerate(work):
        if isinstance(item, Fence):
            issue = now + 1
        if not isinstance(item, Product):
            continue
        for ring, slab in zip(rings, item.slabs, strict=True):
            if slab and slab not in ring.resident:
                stay = ring.admit(slab, now)
                if stay.free_after >= 0:
                    slack = SIEVED_SLACK if slab.sieved else SLACK
                    issue = max(issue, stay.free_after + 1 + slack)
                if len(queued) == queued.maxlen:
                    issue = max(issue, queued[0].first_use + 1)
                issue = min(issue, now)
                queued.append(stay)
                early[issue].append(stay)
            if slab:
                ring.resident[slab].last_use = now
            uses[now].append(ring.resident[slab] if slab else None)
    return uses, early


def _multiply(product: Product, a0: int, a1: int, b: int) -> SpWMMA | SpConv:
    if product.window:
        return SpConv(a0, a1, b, product.skip, product.transpose, *product.window)
    pad, a = (Pad.A0, a0) if product.slabs[Pad.A0] else (Pad.A1, a1)
    return SpWMMA(pad, a, b, product.skip, product.transpose)
