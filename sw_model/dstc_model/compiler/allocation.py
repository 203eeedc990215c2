"""From a list of work to instructions: the slabs' loads, and the waits that make them safe."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dstc_model.config import Config
from dstc_model.config.queues import PRODUCT_QUEUE, STORE_QUEUE
from dstc_model.isa import instructions as isa

from .prefetching import LEAD, clock, issue_places
from .residency import Residency, Ring
from .work import SlabProduct, Work


@dataclass
class _Progress:
    """How many instructions of one kind have been issued, and are known to have finished."""

    in_flight: int
    """More than this many are hardly ever unfinished, so a wait for the others is free."""
    issued: int = 0
    finished: int = 0

    def allowed(self, needed: int = 0) -> int:
        """How many a wait may leave unfinished, if the first `needed` must have finished."""
        self.finished = max(self.finished, needed, self.issued - self.in_flight)
        return self.issued - self.finished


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

    loads, products = _Progress(isa.ANY), _Progress(3 * PRODUCT_QUEUE)
    stores = _Progress(2 * STORE_QUEUE)
    load_number: dict[Residency, int] = {}
    arrivals: deque[tuple[int, int]] = deque()  # a load's number, and when it has probably ended
    products_until: list[int] = []  # for each item of work, those up to and including it

    def wait(now: int, for_loads: int = 0, for_products: int = 0) -> isa.Wait:
        while arrivals and (arrivals[0][0] <= for_loads or arrivals[0][1] <= times[now]):
            for_loads = max(for_loads, arrivals.popleft()[0])
        return isa.Wait(loads.allowed(for_loads), products.allowed(for_products))

    for now, item in enumerate(work):
        code: list[isa.Instruction] = []
        if isinstance(item, isa.LoadBias):  # ahead of the slabs, which are needed later
            loads.issued += 1
            code.append(item)
        for each in early.pop(now, ()):
            if each.free_after >= 0 and products_until[each.free_after] > products.finished:
                code.append(wait(now, for_products=products_until[each.free_after]))
            if each.slab.stores > stores.finished:
                code.append(isa.WaitStores(stores.allowed(each.slab.stores)))
            loads.issued = load_number[each] = loads.issued + 1
            lead = times[each.first_use] - times[now]
            arrivals.append((loads.issued, times[now] + max(lead, LEAD) // 2))
            code.append(each.load(config))
        if isinstance(item, SlabProduct):
            if (needed := max(load_number[each] for each in uses[now] if each)) > loads.finished:
                code.append(wait(now, for_loads=needed))
            products.issued += 1
            code.append(_multiply(item, *(each.slot if each else 0 for each in uses[now])))
        elif not isinstance(item, isa.LoadBias):
            stores.issued += isinstance(item, isa.AnyStore)
            code.append(item)
        products_until.append(products.issued)
        yield code


def _uses(config: Config, work: Sequence[Work]) -> dict[int, list[Residency | None]]:
    """For each product, by its place in the work, what it reads in each scratchpad."""
    rings = [Ring(config, pad) for pad in isa.Pad]
    return {
        now: [slab and ring.use(slab, now) for ring, slab in zip(rings, item.slabs, strict=True)]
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
