"""The decoder of a core that packs: it deals the non-zeros of several steps to the groups."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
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
    """Makes a slot of a pack. Latency 1, a pack every cycle. Unused entries hold anything."""

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(step_layout(config), slot_layout(config))

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        sources = {}
        for side, groups in ("a", config.rows), ("b", config.cols):
            m.submodules[f"{side}_finder"] = finder = Finder(config, groups)
            m.d.comb += finder.bitmap.eq(self.i.p[side].bitmap)
            sources[f"{side}_sources"] = finder.sources
        p = Pipeline(m, self.i)
        p.register(**sources)
        m.d.comb += self.o.valid.eq(p.end(self.o.ready))
        m.d.comb += [self.o.p.with_c.eq(p.with_c), self.o.p.last.eq(p.last)]

        for side, piece, held in ("a", p.a, p.a_sources), ("b", p.b, p.b_sources):
            for n, source in enumerate(held):
                m.submodules[f"{side}_entry_{n}"] = selector = Selector(config)
                entry = self.o.p[side].entries[n]
                m.d.comb += [
                    selector.values.eq(piece["values"]),
                    selector.place.eq(source.run + source.within),
                    entry.value.eq(selector.value),
                    entry.member.eq(source.member),
                    self.o.p[side].tags[n].eq(source.tag),
                ]
        return m


class Finder(wiring.Component):
    """Finds the non-zero that each entry of one side takes, and the place of its value.

    The bitmaps are cut into runs with one bit for each group, so a run stands for a step and a
    member. A place is given in two parts, where its `run` starts and how far `within` it lies,
    because the cycle has no time left to add them.
    """

    bitmap: Signal
    sources: Any

    def __init__(self, config: Config, groups: int) -> None:
        self._config, self._groups = config, groups
        source = data.StructLayout(
            {
                "tag": tag_layout(config),
                "member": range(config.tile // groups),
                "run": range(config.tile),
                "within": range(groups),
            }
        )
        sources = data.ArrayLayout(source, config.tile)
        super().__init__({"bitmap": In(config.pack * config.tile), "sources": Out(sources)})

    def elaborate(self, platform: object) -> Module:
        m, config, groups = Module(), self._config, self._groups
        runs = [list(self.bitmap[n : n + groups]) for n in range(0, len(self.bitmap), groups)]
        withins = [sums_before(m, run, exact_log2(groups) + 1) for run in runs]
        starts = sums_before(m, [within[-1] for within in withins[:-1]], exact_log2(config.tile))

        for group in range(groups):
            own = positions(config, group, groups)
            offsets = [position % groups for position in own] * config.pack
            bits = [run[offset] for run, offset in zip(runs, offsets, strict=True)]
            places = [within[offset] for within, offset in zip(withins, offsets, strict=True)]
            ranks = sums_before(m, bits[:-1], exact_log2(len(own)))
            for entry, position in enumerate(own):
                takes = (
                    bit & (rank == entry) if n >= entry else Const(0, 1)
                    for n, (bit, rank) in enumerate(zip(bits, ranks, strict=True))
                )
                taken, source = named(m, Cat(takes), "taken"), self.sources[position]
                m.d.comb += [
                    source.tag.used.eq(taken.any()),
                    Cat(source.member, source.tag.step).eq(encode(taken)),
                    source.run.eq(union(Mux(taken[n], at, 0) for n, at in enumerate(starts))),
                    source.within.eq(union(Mux(taken[n], at, 0) for n, at in enumerate(places))),
                ]
        return m
