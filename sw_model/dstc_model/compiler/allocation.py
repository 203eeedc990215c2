"""Places for slabs in the scratchpads, LOADs as early as is safe, and the WAITs that make it so."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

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
    SpConv,
    SpWMMA,
    Wait,
)
from dstc_model.isa.memory import Size, capacity

from .work import Fence, Slab, SlabProduct, Work

SLOTS = 1 << SLOT_BITS
SLACK = 2
"""Items of work issued after a slab's last use before waiting for it, to keep the core fed."""
FILTERED_SLACK = 1
"""Weights that are used once keep the bus busier than the core, so their loads come first."""


@dataclass(eq=False)
class _Residency:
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
        self._oldest_first: deque[_Residency] = deque()
        self.resident: dict[Slab, _Residency] = {}

    def admit(self, slab: Slab, now: int) -> _Residency:
        start = Size(*map(_unwrapped, self._end, slab.size, self.room))
        self._end = Size(start.rows + slab.size.rows, start.lines + slab.size.lines)
        free_after = -1
        while self._oldest_first and (
            len(self._oldest_first) == SLOTS or self._reaches(self._oldest_first[0])
        ):
            free_after = max(
                free_after, self.resident.pop(self._oldest_first.popleft().slab).last_use
            )
        residency = _Residency(slab, self._pad, self._count % SLOTS, start, now, now, free_after)
        self._count += 1
        self._oldest_first.append(residency)
        self.resident[slab] = residency
        return residency

    def _reaches(self, residency: _Residency) -> bool:
        spans = zip(residency.start, self._end, self.room, strict=True)
        return any(end - start > room for start, end, room in spans)


def _unwrapped(start: int, size: int, room: int) -> int:
    """`start`, or the start of the next lap if a slab there would run over the end."""
    return start if start % room + size <= room else start + -start % room


def allocate(config: Config, work: Sequence[Work]) -> Iterator[list[Instruction]]:
    """The instructions for each item of work: its own, after any LOADs and WAITs."""
    rings = [_Ring(pad, capacity(config, pad)) for pad in Pad]
    uses, early = _plan(rings, work)
    load_number: dict[_Residency, int] = {}
    products_until: list[int] = []  # for each item of work, those up to and including it
    loads = products = loads_done = products_done = 0
    for now, item in enumerate(work):
        code: list[Instruction] = []
        if isinstance(item, LoadC):  # ahead of the LOADs, which are needed later
            loads += 1
            code.append(item)
        for residency in early[now]:
            if residency.free_after >= 0 and products_until[residency.free_after] > products_done:
                allowed = min(products - products_until[residency.free_after], ANY)
                products_done = products - allowed
                code.append(Wait(products=allowed))
            loads = load_number[residency] = loads + 1
            room = rings[residency.pad].room
            row, line = residency.start.rows % room.rows, residency.start.lines % room.lines
            place = residency.slot, residency.slab.address, row, line
            code.append(LoadIf(*place) if residency.slab.filtered else Load(residency.pad, *place))
        if isinstance(item, SlabProduct):
            needed = max(load_number[residency] for residency in uses[now] if residency)
            if needed > loads_done:
                allowed = min(loads - needed, ANY)
                loads_done = loads - allowed
                code.append(Wait(loads=allowed))
            products += 1
            code.append(
                _multiply(item, *(residency.slot if residency else 0 for residency in uses[now]))
            )
        elif isinstance(item, Fence):
            code.append(Wait(stores=1))
        elif not isinstance(item, LoadC):
            code.append(item)
        products_until.append(products)
        yield code


def _plan(
    rings: list[_Ring], work: Sequence[Work]
) -> tuple[dict[int, list[_Residency | None]], dict[int, list[_Residency]]]:
    """For each place in the work, the slabs that it reads, and those that start loading there."""
    uses: dict[int, list[_Residency | None]] = defaultdict(list)
    early: dict[int, list[_Residency]] = defaultdict(list)
    queued: deque[_Residency] = deque(maxlen=LOAD_QUEUE - 1)  # one place is a LOADC's
    issue = 0
    for now, item in enumerate(work):
        if isinstance(item, Fence):
            issue = now + 1
        if not isinstance(item, SlabProduct):
            continue
        for ring, slab in zip(rings, item.slabs, strict=True):
            if slab and slab not in ring.resident:
                residency = ring.admit(slab, now)
                if residency.free_after >= 0:
                    slack = FILTERED_SLACK if slab.filtered else SLACK
                    issue = max(issue, residency.free_after + 1 + slack)
                if len(queued) == queued.maxlen:
                    issue = max(issue, queued[0].first_use + 1)
                issue = min(issue, now)
                queued.append(residency)
                early[issue].append(residency)
            if slab:
                ring.resident[slab].last_use = now
            uses[now].append(ring.resident[slab] if slab else None)
    return uses, early


def _multiply(product: SlabProduct, a0: int, a1: int, b: int) -> SpWMMA | SpConv:
    if product.window:
        return SpConv(a0, a1, b, product.skip, product.transpose, *product.window)
    pad, a = (Pad.A0, a0) if product.slabs[Pad.A0] else (Pad.A1, a1)
    return SpWMMA(pad, a, b, product.skip, product.transpose)
