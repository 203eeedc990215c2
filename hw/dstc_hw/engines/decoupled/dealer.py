"""The decoder of a core that packs: it deals the non-zeros of several steps to the groups."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.core.decoder import Selector, sums_before
from dstc_hw.core.streams import step_layout
from dstc_hw.logic import encode, named, union
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config

from .slots import positions, slot_layout, tag_layout


class Dealer(StreamBlock):
    """Makes a slot of a pack. Latency 2, a pack every cycle. Unused entries hold anything.

    The first stage counts the non-zeros, the second finds each entry's, and a crossbar after that
    brings their values. It is `busy` while either stage holds a pack.
    """

    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(step_layout(config), slot_layout(config), busy=Out(1))

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        p, sides = Pipeline(m, self.i), {"a": config.rows, "b": config.cols}
        counts, sources = {}, {}
        for side, groups in sides.items():
            m.submodules[f"{side}_counter"] = counter = BitCounter(config, groups)
            m.d.comb += counter.bitmap.eq(getattr(p, side).bitmap)
            counts[f"{side}_counts"] = counter.counts
        p.register(**counts)
        counting = p.valid

        for side, groups in sides.items():
            m.submodules[f"{side}_finder"] = finder = Finder(config, groups)
            m.d.comb += finder.bitmap.eq(getattr(p, side).bitmap)
            m.d.comb += finder.counts.eq(getattr(p, f"{side}_counts"))
            sources[f"{side}_sources"] = finder.sources
        p.register(**sources)
        m.d.comb += [self.o.valid.eq(p.end(self.o.ready)), self.busy.eq(counting | p.valid)]
        m.d.comb += [self.o.p.with_c.eq(p.with_c), self.o.p.last.eq(p.last)]

        for side, piece, held in ("a", p.a, p.a_sources), ("b", p.b, p.b_sources):
            for n, source in enumerate(held):
                m.submodules[f"{side}_entry_{n}"] = selector = Selector(config)
                entry = self.o.p[side].entries[n]
                m.d.comb += [
                    selector.values.eq(piece["values"]),
                    selector.place.eq(source.place),
                    entry.value.eq(selector.value),
                    entry.member.eq(source.member),
                    self.o.p[side].tags[n].eq(source.tag),
                ]
        return m


def _counts_layout(config: Config, groups: int) -> data.StructLayout:
    """A side's bitmaps are cut into *runs* with a bit for each group, so a run is a step's member.

    For each run: where it `ends` among its step's non-zeros, and each group's non-zeros before it.
    """
    runs = config.pack * config.tile // groups
    ranks = data.ArrayLayout(data.ArrayLayout(range(config.tile // groups), runs), groups)
    return data.StructLayout({"ends": data.ArrayLayout(range(config.tile), runs), "ranks": ranks})


def _runs(bitmap: Value, groups: int) -> list[list[Value]]:
    return [list(iter(bitmap[n : n + groups])) for n in range(0, len(bitmap), groups)]


def _offsets(config: Config, group: int, groups: int) -> list[int]:
    """Of a group's bit in each run."""
    return [position % groups for position in positions(config, group, groups)] * config.pack


class BitCounter(wiring.Component):
    """Gives the running counts of one side's non-zeros."""

    bitmap: Signal
    counts: Any

    def __init__(self, config: Config, groups: int) -> None:
        self._config, self._groups = config, groups
        counts = _counts_layout(config, groups)
        super().__init__({"bitmap": In(config.pack * config.tile), "counts": Out(counts)})

    def elaborate(self, platform: object) -> Module:
        m, config, groups = Module(), self._config, self._groups
        runs = _runs(self.bitmap, groups)
        ends: list[Value] = []
        for step in _runs(self.bitmap, config.tile):
            ends += sums_before(m, step, exact_log2(config.tile))[groups::groups]
        lists = [(self.counts.ends, ends)]
        for group, ranks in enumerate(self.counts.ranks):
            bits = [run[n] for run, n in zip(runs, _offsets(config, group, groups), strict=True)]
            lists.append((ranks, sums_before(m, bits[:-1], len(ranks[0]))))
        for ports, values in lists:
            m.d.comb += [port.eq(value) for port, value in zip(ports, values, strict=True)]
        return m


class Finder(wiring.Component):
    """Finds the non-zero that each entry of one side takes, and the `place` of its value."""

    bitmap: Signal
    counts: Any
    sources: Any

    def __init__(self, config: Config, groups: int) -> None:
        self._config, self._groups = config, groups
        member, place = range(config.tile // groups), range(config.tile)
        source = data.StructLayout({"tag": tag_layout(config), "member": member, "place": place})
        super().__init__(
            {
                "bitmap": In(config.pack * config.tile),
                "counts": In(_counts_layout(config, groups)),
                "sources": Out(data.ArrayLayout(source, config.tile)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config, groups = Module(), self._config, self._groups
        runs = _runs(self.bitmap, groups)
        withins = [sums_before(m, run[:-1], exact_log2(groups)) for run in runs]
        ends, members = list(self.counts.ends), config.tile // groups
        steps = sums_before(m, ends[members - 1 : -1 : members], exact_log2(config.tile))
        step_starts = [steps[n // members] for n in range(len(runs))]
        run_starts = [ends[n - 1] if n % members else Const(0) for n in range(len(runs))]
        for group, ranks in enumerate(self.counts.ranks):
            offsets = _offsets(config, group, groups)
            bits = [run[offset] for run, offset in zip(runs, offsets, strict=True)]
            places = [within[offset] for within, offset in zip(withins, offsets, strict=True)]
            for entry, position in enumerate(positions(config, group, groups)):
                takes = (
                    bit & (rank == entry) if n >= entry else Const(0, 1)
                    for n, (bit, rank) in enumerate(zip(bits, ranks, strict=True))
                )
                taken, source = named(m, Cat(takes), "taken"), self.sources[position]
                step, run, within = (
                    union(Mux(taken[n], each, 0) for n, each in enumerate(options))
                    for options in (step_starts, run_starts, places)
                )
                m.d.comb += [
                    source.tag.used.eq(taken.any()),
                    Cat(source.member, source.tag.step).eq(encode(taken)),
                    source.place.eq(step + run + within),
                ]
        return m
