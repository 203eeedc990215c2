"""For a core that takes packs: choosing their steps, and fetching each pack in one read."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import and_
from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.lib.wiring import Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import look_port
from dstc_hw.accelerator.words import packed, packed_bits, packing_moves, popcount, split, total
from dstc_hw.core.decoder import Selector, sums_before
from dstc_hw.core.streams import step_layout
from dstc_hw.engines.decoupled.slots import positions
from dstc_hw.logic import after_lowest, below, named, split_lowest, union
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.queues import walker_stages
from dstc_model.isa.memory import block_bits

from .shared import A0, A1, B, block_layout, gathered, gathering_moves, hold_values, offer, payload

_RUN_BOUNDS = "head_begins", "head_ends", "tail_begins", "tail_ends", "b_begins", "b_ends"
"""A step's values are three runs. A's window has its head in the `first` of A0 and A1, and its
tail in the other. B's piece is the third."""


def _chosen_layout(config: Config) -> data.StructLayout:
    """One pack, if `found`, with an entry in each array for each of its steps.

    `starts` are the places of its first head, tail and piece of B among the block's values. The
    other places, with `head_end` for its last head, count modulo twice the tile.
    """
    place, bitmaps = range(2 * config.tile), data.ArrayLayout(config.tile, config.pack)
    return payload(
        config,
        found=1,
        first=1,
        windows=bitmaps,
        b_bitmaps=bitmaps,
        starts=data.ArrayLayout(range(block_bits(config) + 1), 3),
        head_end=place,
        **dict.fromkeys(_RUN_BOUNDS, data.ArrayLayout(place, config.pack)),
    )


class PackChooser(StreamBlock):
    """Gives a pack a cycle: as many of a block's steps as the core can take, and one read can hold.

    Lists in the pipeline have an entry for each step, first of the block and then of the pack.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(block_layout(config), _chosen_layout(config))

    def elaborate(self, platform: object) -> Module:
        m, stages = Module(), walker_stages(self._config.pack)
        p = Pipeline(m, self.i)
        self._locate_runs(m, p)
        p.check_stages(stages.locate)
        self._choose_packs(m, p)
        p.check_stages(stages.choose)
        self._take_pack(m, p)
        p.check_stages(stages.select)
        return m

    def _locate_runs(self, m: Module, p: Pipeline) -> None:
        """Each step's bitmaps, and how many of the block's values its runs hold."""
        tile = self._config.tile
        a0, a1, b = (
            split(named(m, Mux(stored, bitmaps, 0), "bitmaps"), tile)
            for stored, bitmaps in zip(p.stored, p.bitmaps, strict=True)
        )
        first, start = p.shift[-1], p.shift[:-1]
        early = named(m, below(start, tile), "early")
        heads = [named(m, Mux(first, *both), "head") for both in zip(a1, a0, strict=True)]
        tails = [named(m, Mux(first, *both), "tail") for both in zip(a0, a1, strict=True)]
        p.forget("bitmaps")
        p.register(
            first=first,
            windows=[(Cat(both) >> start)[:tile] for both in zip(heads, tails, strict=True)],
            b_bitmaps=b,
            counts=[[popcount(m, piece) for piece in own] for own in (heads, tails, b)],
            head_counts=[popcount(m, head & ~early) for head in heads],
            tail_counts=[popcount(m, tail & early) for tail in tails],
            **gathering_moves(m, p),
        )

    def _choose_packs(self, m: Module, p: Pipeline) -> None:
        """A pack starts at the first live step that the previous pack did not take."""
        steps = zip(p.windows, p.b_bitmaps, strict=True)
        live = named(m, Cat((a & p.mask).any() & b.any() for a, b in steps), "live")
        p.only_if(live.any() | p.final)
        self._find_limits(m, p, live)
        limits = list(zip(p.begins, p.ends, self._most, strict=True))
        p.forget("begins", "ends")
        p.register(reaches=[_reach(m, first, limits) for first in range(len(live))])

        firsts: list[Value] = []
        taken: Value = Const(0, len(live))
        for step, reach in enumerate(p.reaches):
            firsts.append(named(m, p.live[step] & ~taken[step], "begins_pack"))
            taken = named(m, taken | Mux(firsts[-1], reach, 0), "taken")
        first, last = p.for_each(Cat(firsts))
        p.let(members=named(m, p.live & _chosen(first, p.reaches), "members"), final=p.final & last)
        p.forget("reaches", "live")

    @property
    def _most(self) -> list[int]:
        """That a pack may have: of A's values and B's, of steps, and of each group's non-zeros."""
        config = self._config
        members = [config.tile // n for n in (config.rows, config.cols) for _ in range(n)]
        return [config.tile, config.tile, config.pack, *members]

    def _find_limits(self, m: Module, p: Pipeline, live: Value) -> None:
        """Add two stages. Then each step `begins` and `ends` at a running total for each limit."""
        pairs = [(gathered(m, p, a), b) for a, b in zip(p.windows, p.b_bitmaps, strict=True)]
        by_step = [list(self._loads(m, p, live[n], *pair)) for n, pair in enumerate(pairs)]
        width = block_bits(self._config).bit_length()
        p.register(
            live=live,
            loads=[list(own) for own in zip(*by_step, strict=True)],
            counts=[sums_before(m, own, width) for own in p.counts],
        )

        head, tail, b = p.counts
        head_begins = [(e - n)[: len(e)] for e, n in zip(head[1:], p.head_counts, strict=True)]
        tail_ends = [begin + n for begin, n in zip(tail[:-1], p.tail_counts, strict=True)]
        amounts = zip([list(p.live), *p.loads], self._most[2:], strict=True)
        totals = [sums_before(m, own, (2 * most).bit_length()) for own, most in amounts]
        p.forget("counts", "head_counts", "tail_counts", "loads")
        p.register(
            head_begins=head_begins,
            head_ends=head[1:],
            tail_begins=tail[:-1],
            tail_ends=tail_ends,
            b_begins=b[:-1],
            b_ends=b[1:],
            totals=totals,
            a_begins=[x + y for x, y in zip(head_begins, tail[:-1], strict=True)],
            a_ends=[x + y for x, y in zip(head[1:], tail_ends, strict=True)],
        )
        p.let(
            begins=[p.a_begins, p.b_begins, *(each[:-1] for each in p.totals)],
            ends=[p.a_ends, p.b_ends, *(each[1:] for each in p.totals)],
        )
        p.forget("totals", "a_begins", "a_ends")

    def _loads(self, m: Module, p: Pipeline, live: Value, a: Value, b: Value) -> Iterator[Value]:
        """The non-zeros that a step brings to each group of rows, then of columns."""
        config = self._config
        for groups, own, other in (config.rows, a, b), (config.cols, b, a):
            # On a square array, both sides have the same groups.
            bitmap = own if config.rows == config.cols else Mux(p.transpose, other, own)
            bitmap = named(m, bitmap, "side")
            for group in range(groups):
                yield Mux(live, total(bitmap[n] for n in positions(config, group, groups)), 0)

    def _take_pack(self, m: Module, p: Pipeline) -> None:
        """Keep only the pack's own steps."""
        rest, steps = p.members, []
        for _ in range(self._config.pack):
            step, rest = split_lowest(m, rest)
            steps.append(step)
        latest = (p.members[::-1] & ~after_lowest(m, p.members[::-1]))[::-1]
        p.register(steps=steps, latest=latest, found=p.members.any())

        p.let(
            head_end=_chosen(p.latest, p.head_ends),
            **{
                name: [_chosen(step, getattr(p, name)) for step in p.steps]
                for name in ("windows", "b_bitmaps", *_RUN_BOUNDS)
            },
        )
        p.skid_into(self.o, starts=[p.head_begins[0], p.tail_begins[0], p.b_begins[0]])


def _chosen(one_hot: Value, options: Sequence[Any]) -> Value:
    """The option of the set bit, or 0 if there is none."""
    return union(Mux(one_hot[n], option, 0) for n, option in enumerate(options))


def _reach(m: Module, first: int, limits: list[tuple[Any, Any, int]]) -> Value:
    """A mask of the steps that a pack from `first` on can take.

    A limit is the most that may lie between one step's beginning and a later one's end. Totals may
    wrap, but only after a step that no longer fits.
    """
    fits: list[Value] = [Const(1)]
    for last in range(first + 1, len(limits[0][0])):
        within = (
            (ends[last] - begins[first])[: len(ends[last])] <= most for begins, ends, most in limits
        )
        fits.append(named(m, Cat(within).all(), "fits"))
    return Value.cast(Cat(Const(0, first), *accumulate(fits, and_)))


class PackReader(StreamBlock):
    """One read of A has all the heads and then all the tails, with other values between them.

    A crossbar puts the wanted ones in order. Those of B are in order, and only close up.
    """

    values: Any
    finished: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        ports = {"values": look_port(config, "value"), "finished": Out(1)}
        super().__init__(_chosen_layout(config), step_layout(config.inner), **ports)

    def elaborate(self, platform: object) -> Module:
        m, config, stages = Module(), self._config, walker_stages(self._config.pack)
        p, tile = Pipeline(m, self.i), config.tile
        self._find_places(m, p)
        moves = {"moves": packing_moves(m, p.keep), "b_moves": packing_moves(m, p.b_keep)}
        p.read(self.values, p.addresses, **moves, **gathering_moves(m, p))
        p.check_stages(stages.read_values)

        p.let(a_bitmap=Cat(gathered(m, p, each) for each in p.windows), b_bitmap=Cat(p.b_bitmaps))
        kept = packed(m, Cat(p.places), p.keep, p.moves)
        both, b = hold_values(m, config, p, self.values, p.heads, self.finished, places=kept)
        both, a = named(m, both, "both"), []
        for n in range(tile):
            m.submodules[f"selector_{n}"] = selector = Selector(config)
            place = p.places.word_select(n, exact_log2(tile))
            m.d.comb += [selector.values.eq(both), selector.place.eq(place)]
            a.append(selector.value)
        p.forget("values")
        offer(m, config, p, self.o, Cat(a), packed(m, b, p.b_keep, p.b_moves))
        p.check_stages(stages.align)
        return m

    def _find_places(self, m: Module, p: Pipeline) -> None:
        """Where the reads have the values of the pack's windows, and which of them to `keep`."""
        tile = self._config.tile
        width = exact_log2(tile)
        heads = named(m, (p.head_end - p.head_begins[0])[: width + 1], "heads")
        head_from, tail_from = p.starts[0], named(m, p.starts[1] - heads, "tail_from")
        begins, lengths = [], []
        for step in range(self._config.pack):
            begins += [p.head_begins[step] - head_from, p.tail_begins[step] - tail_from]
            lengths += [
                (p.head_ends[step] - p.head_begins[step])[: width + 1],
                (p.tail_ends[step] - p.tail_begins[step])[: width + 1],
            ]
        b_runs = [
            [below((bound - p.b_begins[0])[: width + 1], tile) for bound in run]
            for run in zip(p.b_begins, p.b_ends, strict=True)
        ]
        p.register(
            heads=heads,
            head_from=head_from,
            tail_from=tail_from,
            begins=[begin[:width] for begin in begins],
            targets=sums_before(m, lengths[:-1], width + 1),
            moves=[packing_moves(m, window) for window in p.windows],
            b_keep=union(to_end & ~to_begin for to_begin, to_end in b_runs),
        )

        moved = [
            named(m, (b - t)[:width], "moved") for b, t in zip(p.begins, p.targets, strict=True)
        ]
        places = []
        for n in range(tile):
            distance: Value = moved[0]
            for target, own in zip(p.targets[1:], moved[1:], strict=True):
                distance = Mux(target <= n, own, distance)
            places.append((distance + n)[:width])
        kept = zip(p.windows, p.moves, p.targets[::2], strict=True)
        keep = union((packed_bits(m, p.mask, own, moves) << at)[:tile] for own, moves, at in kept)
        of_a = (p.value[pad] + Mux(p.first == pad, p.head_from, p.tail_from) for pad in (A0, A1))
        addresses = [each[: len(p.value[B])] for each in (*of_a, p.value[B] + p.starts[2])]
        p.register(places=places, keep=keep, addresses=addresses)
