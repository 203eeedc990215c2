"""`inner` and `inner24`: the inner-product core, without and with the 2:4 multiplexers."""

from itertools import product
from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import added, multiplied
from dstc_hw.core.decoder import Decoder
from dstc_hw.core.engine import EngineBase
from dstc_hw.core.merger import Bank
from dstc_hw.logic import delayed, named, select, transfer, union
from dstc_model.config.design import ADD_LATENCY, DOT_LENGTH, SUM_BITS
from dstc_model.config.operand_types import DType

from .rounds import Packer, TermFeeder, blocks_per_round, packing, unit_shape

CHAIN_LATENCY = DOT_LENGTH * ADD_LATENCY


class DotProduct(wiring.Component):
    """Adds four products to a sum in turn: a tree would round differently from the other engines.

    Term n's operands come n * ADD_LATENCY cycles after term 0's, `old` 1 cycle after, and `new`
    is ready CHAIN_LATENCY cycles after.
    """

    a: Any
    b: Any
    present: Any
    old: Signal
    new: Signal

    def __init__(self, dtype: DType) -> None:
        self._dtype = dtype
        super().__init__(
            {
                "a": In(dtype.bits).array(DOT_LENGTH),
                "b": In(dtype.bits).array(DOT_LENGTH),
                "present": In(1).array(DOT_LENGTH),
                "old": In(SUM_BITS),
                "new": Out(SUM_BITS),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        total = self.old
        for n in range(DOT_LENGTH):
            term = multiplied(m, self._dtype, self.a[n], self.b[n], f"multiplier_{n}")
            term, skip = (delayed(m, each, 1)[1] for each in (term, ~self.present[n]))
            old = delayed(m, total, 1)[1] if n else total
            total = added(m, self._dtype, old, term, skip, f"adder_{n}")
        m.d.comb += self.new.eq(total)
        return m


class Inner(EngineBase):
    """A round takes one cycle for each block of the tile, which is enough to hide the chain."""

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, blocks = self.config, blocks_per_round(self.config)
        assert blocks >= CHAIN_LATENCY
        m.submodules.decoder = decoder = Decoder(config)
        wiring.connect(m, wiring.flipped(self.step), decoder.i)
        packers = self._deal(m, decoder.o)

        running = Signal()
        block = Signal(range(blocks))
        gathered = Cat(each.full for each in packers).all() | union(each.last for each in packers)
        free = ~running | (block == blocks - 1)
        start = named(m, gathered & free, "start")
        m.d.sync += block.eq(block + running)
        with m.If(free):
            m.d.sync += running.eq(gathered)

        starts = delayed(m, start, CHAIN_LATENCY - ADD_LATENCY, reset=True)[::ADD_LATENCY]
        feeders = [TermFeeder(config) for _ in range(DOT_LENGTH)]
        terms = [(packer, term) for packer in packers for term in packer.terms]
        for n, (feeder, (packer, term)) in enumerate(zip(feeders, terms, strict=True)):
            m.submodules[f"feeder_{n}"] = feeder
            m.d.comb += [feeder.start.eq(starts[n]), feeder.term.eq(term)]
            if term is packer.terms[-1]:
                m.d.comb += packer.release.eq(starts[n])

        valid = delayed(m, running, CHAIN_LATENCY + 1, reset=True)
        self._add_units(m, feeders, valid, delayed(m, block, CHAIN_LATENCY + 1))
        waiting = decoder.o.valid | union(each.full for each in packers)
        m.d.comb += [self.busy.eq(waiting | union(valid[:-1])), self.active.eq(valid[1])]
        return m

    def _deal(self, m: Module, step: Any) -> list[Packer]:
        """Fill the packers in turn. Those left empty at the tile's end give absent terms."""
        packers = [Packer(self.config) for _ in range(DOT_LENGTH // packing(self.config)[0])]
        turn = Signal(range(len(packers)))
        for n, packer in enumerate(packers):
            m.submodules[f"packer_{n}"] = packer
            m.d.comb += [packer.step.p.eq(step.p), packer.step.valid.eq(step.valid & (turn == n))]
        m.d.comb += step.ready.eq(select((each.step.ready for each in packers), turn))
        with m.If(transfer(step) & select((each.closing for each in packers), turn)):
            m.d.sync += turn.eq(Mux(step.p.last, 0, turn + 1))
        return packers

    def _add_units(
        self, m: Module, feeders: list[TermFeeder], valid: list[Any], block: list[Any]
    ) -> None:
        """A beat is two blocks side by side, so each unit has a bank for even and odd blocks."""
        config, sums = self.config, self.sums
        rows, cols = unit_shape(config)
        for i, j in product(range(rows), range(cols)):
            m.submodules[f"unit_{i}_{j}"] = unit = DotProduct(config.dtype)
            for n, feeder in enumerate(feeders):
                m.d.comb += [
                    unit.a[n].eq(feeder.a[i][j]),
                    unit.b[n].eq(feeder.b[j]),
                    unit.present[n].eq(feeder.present[i][j]),
                ]
            banks = [Bank(config.beats) for _ in range(2)]
            m.d.comb += unit.old.eq(select((bank.old for bank in banks), block[2]))
            for odd, bank in enumerate(banks):
                m.submodules[f"bank_{i}_{j}_{odd}"] = bank
                in_beat = (2 * i + odd) * cols + j
                m.d.comb += [
                    bank.gather.eq(valid[1]),
                    bank.gather_index.eq(block[1][1:]),
                    bank.scatter.eq(valid[-1] & (block[-1][0] == odd)),
                    bank.scatter_index.eq(block[-1][1:]),
                    bank.new.eq(unit.new),
                    bank.sums.read_index.eq(sums.read_index),
                    sums.read_sums[in_beat].eq(bank.sums.read_sums),
                    bank.sums.write.eq(sums.write),
                    bank.sums.write_index.eq(sums.write_index),
                    bank.sums.write_sums.eq(sums.write_sums[in_beat]),
                ]
