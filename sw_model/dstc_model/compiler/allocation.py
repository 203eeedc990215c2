"""Places for slabs in the scratchpads, LOADs as early as is safe, and the WAITs that make it so."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dstc_model.config import Config
from dstc_model.config.queues import LOAD_QUEUE
from dstc_model.isa import instructions as isa
from dstc_model.isa.instructions import ANY, Pad
from dstc_model.isa.memory import Size, capacity

from .work import Slab, SlabLoad, SlabProduct, Work

SLOTS = 1 << isa.SLOT_BITS
SLACK = 2
"""Items of work issued after a slab's last use before waiting for it, to keep the core fed."""
FILTERED_SLACK = 1
"""Weights that are used once keep the bus busier than the core, so their loads come first."""
STORE_SLACK = 2
"""Stores issued after a slab's own before waiting for memory to have it."""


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


def allocate(config: Config, work: Sequence[Work]) -> Iterator[list[isa.Instruction]]:
    """The instructions for each item of work: its own, after any loads and waits."""
    rings = [_Ring(pad, capacity(config, pad)) for pad in Pad]
    uses, early = _plan(rings, work)
    load_number: dict[_Residency, int] = {}
    products_until: list[int] = []  # for each item of work, those up to and including it
    loads, products, stores = _Progress(), _Progress(), _Progress()
    for now, item in enumerate(work):
        code: list[isa.Instruction] = []
        if isinstance(item, isa.LoadBias):  # ahead of the slabs, which are needed later
            loads.issued += 1
            code.append(item)
        for residency in early[now]:
            overwritten = products_until[residency.free_after] if residency.free_after >= 0 else 0
            code += [isa.Wait(products=n) for n in products.wait_for(overwritten)]
            code += map(isa.WaitStores, stores.wait_for(residency.slab.stores))
            loads.issued = load_number[residency] = loads.issued + 1
            code.append(_load(residency, rings[residency.pad].room))
        if isinstance(item, SlabProduct):
            needed = max(load_number[residency] for residency in uses[now] if residency)
            code += [isa.Wait(loads=n) for n in loads.wait_for(needed)]
            products.issued += 1
            code.append(_multiply(item, *(each.slot if each else 0 for each in uses[now])))
        elif not isinstance(item, isa.LoadBias):
            stores.issued += isinstance(item, isa.AnyStore)
            code.append(item)
        products_until.append(products.issued)
        yield code


@dataclass
class _Progress:
    """How many instructions of one kind have been issued, and are known to have finished."""

    issued: int = 0
    finished: int = 0

    def wait_for(self, count: int) -> Iterator[int]:
        """How many a wait may leave unfinished, if one is needed for the first `count`."""
        if count > self.finished:
            allowed = min(self.issued - count, ANY)
            self.finished = self.issued - allowed
            yield allowed


def _plan(
    rings: list[_Ring], work: Sequence[Work]
) -> tuple[dict[int, list[_Residency | None]], dict[int, list[_Residency]]]:
    """For each place in the work, the slabs that it reads, and those that start loading there."""
    uses: dict[int, list[_Residency | None]] = defaultdict(list)
    early: dict[int, list[_Residency]] = defaultdict(list)
    queued: deque[_Residency] = deque(maxlen=LOAD_QUEUE - 1)  # one place is a LOADBIAS's
    stores: list[int] = []
    issue, earliest = 0, [0 for _ in rings]
    for now, item in enumerate(work):
        if isinstance(item, isa.AnyStore):
            stores.append(now)
        if not isinstance(item, SlabProduct):
            continue
        filtered, admitted = isinstance(item.slabs[Pad.B].load, isa.LoadIf), []
        for pad, ring, slab in zip(Pad, rings, item.slabs, strict=True):
            if slab and slab not in ring.resident:
                admitted.append(residency := ring.admit(slab, now))
                if residency.free_after >= 0:
                    slack = FILTERED_SLACK if filtered else SLACK
                    issue = max(issue, residency.free_after + 1 + slack)
                if len(queued) == queued.maxlen:
                    issue = max(issue, queued[0].first_use + 1)
                issue = min(issue, now)
                queued.append(residency)
                later = slab.stores - 1 + STORE_SLACK
                stored = 0 if not slab.stores else stores[later] + 1 if later < len(stores) else now
                earliest[pad] = max(earliest[pad], issue, stored)
            if slab:
                ring.resident[slab].last_use = now
            uses[now].append(ring.resident[slab] if slab else None)
        if filtered:  # no other slab of A may come between the two
            earliest = [max(earliest)] * len(rings)
        for residency in admitted:
            early[earliest[residency.pad]].append(residency)
    return uses, early


def _load(residency: _Residency, room: Size) -> SlabLoad:
    load, (rows, lines) = residency.slab.load, residency.start
    place = {"slot": residency.slot, "row": rows % room.rows, "line": lines % room.lines}
    return replace(
        load, **place if isinstance(load, isa.LoadIf) else place | {"pad": residency.pad}
    )


def _multiply(product: SlabProduct, a0: int, a1: int, b: int) -> isa.Instruction:
    shared = b, product.skip, product.transpose
    if product.window is None:
        return isa.SpWMMA(*((Pad.A0, a0) if product.slabs[Pad.A0] else (Pad.A1, a1)), *shared)
    shift, mask, rows = product.window
    if mask == rows:
        return isa.SpConv(a0, a1, *shared, shift, mask)
    return isa.SpGather(a0, a1, *shared, shift, mask, rows)
