"""From a list of work to instructions: the slabs' loads, and the waits that make them safe."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from dstc_model.config import Config
from dstc_model.isa import instructions as isa

from .prefetching import LEAD, clock, issue_places, probable_end
from .residency import Residency, Ring
from .work import SlabProduct, Work


@dataclass
class _Progress:
    """How many instructions of one kind have been issued, and are known to have finished."""

    issued: int = 0
    finished: int = 0
    ends: deque[int] = field(default_factory=deque)
    """For each unfinished one, the time by which waiting for it has probably become free."""

    def issue(self, end: int) -> int:
        """Return its number, counted from 1."""
        self.issued += 1
        self.ends.append(end)
        return self.issued

    def allowed(self, time: int, needed: int = 0) -> int:
        """How many a wait may leave unfinished, if the first `needed` must have finished."""
        ends = self.ends
        while ends and (self.finished < needed or ends[0] <= time or len(ends) >= isa.ANY):
            ends.popleft()
            self.finished += 1
        return len(ends)


def allocate(config: Config, work: Sequence[Work]) -> Iterator[list[isa.Instruction]]:
    """The instructions for each item of work: its own, after any loads and waits.

    Each wait also covers what has probably finished, which saves most of the later ones.
    """
    uses, times = _uses(config, work), clock(config, work)
    residencies = [
        each for now, own in uses.items() for each in own if each and each.first_use == now
    ]
    early: dict[int, list[Residency]] = defaultdict(list)
    for each, place in zip(
        residencies, issue_places(config, work, times, residencies), strict=True
    ):
        early[place].append(each)

    loads, products, stores = _Progress(), _Progress(), _Progress()
    load_number: dict[Residency, int] = {}
    products_until: list[int] = []  # for each item of work, those up to and including it

    def wait(time: int, for_loads: int = 0, for_products: int = 0) -> isa.Wait:
        return isa.Wait(loads.allowed(time, for_loads), products.allowed(time, for_products))

    for now, (item, time) in enumerate(zip(work, times, strict=False)):
        code: list[isa.Instruction] = []
        if isinstance(item, isa.LoadBias):  # ahead of the slabs, which are needed later
            loads.issue(time)
            code.append(item)
        due = early.pop(now, [])
        overwritten = max((each.free_after for each in due), default=-1)
        for each in due:
            if each.free_after >= 0 and products_until[each.free_after] > products.finished:
                code.append(wait(time, for_products=products_until[overwritten]))
            if each.slab.stores > stores.finished:
                code.append(isa.WaitStores(stores.allowed(time, each.slab.stores)))
            load_number[each] = loads.issue(probable_end(each, time, times[each.first_use]))
            code.append(each.load(config))
        if isinstance(item, SlabProduct):
            if (needed := max(load_number[each] for each in uses[now] if each)) > loads.finished:
                code.append(wait(time, for_loads=needed))
            products.issue(times[now + 1] + LEAD)
            code.append(_multiply(item, *(each.slot if each else 0 for each in uses[now])))
        elif not isinstance(item, isa.LoadBias):
            if isinstance(item, isa.AnyStore):
                stores.issue(times[now + 1] + LEAD // 2)
            code.append(item)
        products_until.append(products.issued)
        yield code


def _uses(config: Config, work: Sequence[Work]) -> dict[int, list[Residency | None]]:
    """For each product, by its place in the work, what it reads in each scratchpad."""
    rings = [Ring(config, pad) for pad in isa.Pad]
    return {
        now: [rings[pad].use(slab, now) if slab else None for pad, slab in enumerate(item.slabs)]
        for now, item in enumerate(work)
        if isinstance(item, SlabProduct)
    }


def _multiply(product: SlabProduct, a0: int, a1: int, b: int) -> isa.Instruction:
    shared = b, product.skip, product.transpose
    if product.window is None:
        pad, a = (isa.Pad.A0, a0) if product.slabs[isa.Pad.A0] else (isa.Pad.A1, a1)
        return isa.SpWMMA(pad, a, *shared)
    shift, mask, rows = product.window
    if mask == rows:
        return isa.SpConv(a0, a1, *shared, shift, mask)
    return isa.SpGather(a0, a1, *shared, shift, mask, rows)
