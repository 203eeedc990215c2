"""When each load is issued: in time for its first use, and once its room and its data are there.

Loads run in order, so one that came much too early would hold up those that are needed sooner.
Times here are rough counts of the core's cycles, at one for each step.
"""

from bisect import bisect_left, bisect_right
from collections import deque
from collections.abc import Sequence
from itertools import accumulate

from dstc_model.config import Config
from dstc_model.config.queues import LOAD_QUEUE, PRODUCT_QUEUE
from dstc_model.isa.instructions import AnyStore, Bias, Load, LoadBias, LoadIf, Pad
from dstc_model.isa.memory import LINE_BITS, block_steps

from .residency import Residency
from .work import SHORT_SLAB, SlabProduct, Work

LEAD = 768
"""By which a load should end before its first use. It covers a slow memory's latency."""
ROUND_TRIP = 128
"""Within which hardly any load ends."""
SLACK = 48
"""Of work issued after a slab's last use before waiting for it, to keep the core fed."""
STORE_SLACK = 256
"""Of work issued after a store before waiting for memory to have it."""


def clock(config: Config, work: Sequence[Work]) -> list[int]:
    """The time at which each item of work starts, and then that at which the last one ends."""

    def duration(item: Work) -> int:
        if isinstance(item, SlabProduct):
            return max(item.blocks.bit_count() * block_steps(config), 1)
        return config.beats * isinstance(item, AnyStore)

    return list(accumulate(map(duration, work), initial=0))


def probable_end(load: Residency, issued: int, used: int) -> int:
    """From when on waiting for it is probably free. Slow loads may be what holds the job up."""
    if load.slab.size.within(SHORT_SLAB) and not isinstance(load.slab.load, Load | LoadIf):
        return issued + max((used - issued) // 2, ROUND_TRIP)
    return used + 1


def issue_places(
    config: Config, work: Sequence[Work], times: list[int], loads: Sequence[Residency]
) -> list[int]:
    """For each load, the item of work before which it is issued. Each pad's stay in order."""
    stores = [now for now, item in enumerate(work) if isinstance(item, AnyStore)]
    sums = [now for now, item in enumerate(work) if _loads_a_whole_tile(config, item)]

    def after(item: int, slack: int) -> int:
        return min(bisect_left(times, times[item + 1] + slack, item + 1), len(work))

    def shared(item: int, load: Residency) -> int:
        """Put off a short load with time to spare to a round time, so that loads share a wait."""
        short = load.slab.size.within(SHORT_SLAB)
        spare = max(times[load.first_use] - times[item], 0) if short else 0
        step = 1 << (spare // 4).bit_length()
        return bisect_left(times, times[item] + -times[item] % step, item)

    def behind_sums(item: int) -> int:
        """A tile's own sums can be asked for only at its start, so no slab goes just before."""
        following = bisect_left(sums, item)
        is_near = following < len(sums) and sums[following] - item <= PRODUCT_QUEUE
        return sums[following] if is_near else item

    places, earliest = list[int](), [0 for _ in Pad]
    queued: deque[Residency] = deque(maxlen=LOAD_QUEUE - 1)  # one place is a LOADBIAS's
    for load, due in zip(loads, _due_times(config, times, loads), strict=True):
        limits = [earliest[load.pad], bisect_right(times, due) - 1]
        if load.free_after >= 0:
            slack = 0 if isinstance(load.slab.load, LoadIf) else SLACK  # it is bound by memory
            limits.append(shared(after(load.free_after, slack), load))
        if load.slab.stores:
            limits.append(after(stores[load.slab.stores - 1], STORE_SLACK))
        if len(queued) == queued.maxlen:
            limits.append(queued[0].first_use + 1)
        queued.append(load)
        earliest[load.pad] = min(behind_sums(max(limits)), load.first_use)
        if isinstance(load.slab.load, LoadIf):  # it follows its slab of A, with no other between
            places[-1:] = [max(earliest)]
            earliest = [max(earliest)] * len(Pad)
        places.append(earliest[load.pad])
    return places


def _loads_a_whole_tile(config: Config, item: Work) -> bool:
    return isinstance(item, LoadBias) and (item.rows, item.form) == (config.tile, Bias.WHOLE_ROWS)


def _due_times(config: Config, times: list[int], loads: Sequence[Residency]) -> list[int]:
    """When each must start, for it and all later ones to cross the bus in time."""
    due, starts = times[-1], []
    for load in reversed(loads):
        transfer = load.slab.lines * LINE_BITS // config.bus
        due = min(due, times[load.first_use] - LEAD) - transfer
        starts.append(due)
    return starts[::-1]
