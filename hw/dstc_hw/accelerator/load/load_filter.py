"""From a slab's bitmaps to its scratchpad's rows, and to the runs of values that are needed."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature
from dstc_hw.accelerator.streams import HEADER, LINE_BITS, READ_LINE
from dstc_hw.accelerator.words import divided_up, popcount, total
from dstc_hw.logic import encode, named, select_block
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.queues import FILTER_BLOCK_STAGES, FILTER_RUN_STAGES, LONG_RUN
from dstc_model.isa.memory import SLAB_BLOCKS, block_bits, block_steps, dense_size
from dstc_model.isa.registers import Fault

FAULT = range(len(Fault))
_OF_A_LOAD = {
    "count": HEADER["count"].shape,
    "pad": 2,
    "row": 16,
    "line": 16,
    "sets_filter": 1,  # a slab of A, whose steps decide for the LOADIFs that follow
    "filtered": 1,  # a LOADIF
    "fault": FAULT,
}
SLAB = data.StructLayout({"blocks": SLAB_BLOCKS, **_OF_A_LOAD})
BLOCK = data.StructLayout({"block": range(SLAB_BLOCKS), "last": 1, **_OF_A_LOAD})


class LoadFilter(wiring.Component):
    """Takes a block a cycle, and then one more cycle for the slab's end.

    Each of those gives a `run`, or is `spared` it, a few cycles later. Runs cannot be held up. They
    count lines from the slab's first value, and only the `last` of a slab may be empty.
    """

    slab: stream.Interface
    bitmaps: stream.Interface
    row: Any
    run: stream.Interface
    spared: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        most = dense_size(config, SLAB_BLOCKS * block_steps(config)).lines
        run = {"first": range(most + 1), "lines": range(2 * LONG_RUN), "last": 1, "fault": FAULT}
        super().__init__(
            {
                "slab": In(stream.Signature(SLAB)),
                "bitmaps": In(stream.Signature(READ_LINE)),
                "row": fill_signature(config).members["row"],
                "run": Out(stream.Signature(data.StructLayout(run))),
                "spared": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        p = self._take_bitmaps(m, self._find_blocks(m))
        self._find_values(m, p)
        p.check_stages(FILTER_RUN_STAGES)
        self._join_runs(m, p)
        return m

    def _find_blocks(self, m: Module) -> stream.Interface:
        """Each stored block, once its bitmaps have come, and then the slab's end."""
        p, blocks = Pipeline(m, self.slab), stream.Signature(BLOCK).create()
        p.forget("blocks")
        block, _ = p.for_each(Cat(self.slab.p.blocks, 1))
        p.register(block=encode(block[:-1]), last=block[-1])
        p.check_stages(FILTER_BLOCK_STAGES)
        there = p.last | self.bitmaps.valid
        m.d.comb += blocks.valid.eq(p.end(there & blocks.ready) & there)
        m.d.comb += [blocks.p[name].eq(getattr(p, name)) for name, _ in BLOCK]
        return blocks

    def _take_bitmaps(self, m: Module, blocks: stream.Interface) -> Pipeline:
        config, line, p = self._config, self.bitmaps, Pipeline(m, blocks)
        rank = Signal(range(SLAB_BLOCKS + 1))
        part = rank[: exact_log2(LINE_BITS // block_bits(config))]
        bitmaps = named(m, select_block(line.p.data, block_bits(config), part), "bitmaps")
        pieces = [bitmaps.word_select(step, config.tile) for step in range(block_steps(config))]
        with m.If(p.valid):
            m.d.sync += rank.eq(Mux(p.last, 0, rank + 1))
            m.d.comb += line.ready.eq(Mux(p.last, part.any(), part.all()))
        p.register(
            bitmaps=bitmaps,
            counts=[Mux(p.last, 0, popcount(m, piece)) for piece in pieces],
            error=~p.last & line.p.error,
            row=p.row + rank,
            needed=self._needed_steps(m, p, pieces, first=rank == 0),
        )
        return p

    def _needed_steps(self, m: Module, p: Pipeline, pieces: list[Any], first: Any) -> Any:
        """Remember which steps the latest slab of A has, and return those that this block needs."""
        steps: memory.Memory = memory.Memory(shape=len(pieces), depth=SLAB_BLOCKS, init=[])
        m.submodules.steps = steps
        write, read = steps.write_port(), steps.read_port(domain="comb")
        blocks = Signal(SLAB_BLOCKS)  # those whose word of `steps` is this slab's
        m.d.comb += [write.addr.eq(p.block), read.addr.eq(p.block)]
        m.d.comb += write.data.eq(Cat(piece.any() for piece in pieces))
        with m.If(p.valid & p.sets_filter):
            m.d.comb += write.en.eq(~p.last)
            m.d.sync += blocks.eq(Mux(first, 0, blocks) | ~p.last << p.block)
        of_a = Mux(blocks.bit_select(p.block, 1), read.data, 0)
        return Mux(p.filtered, of_a, Const(-1, len(pieces)).as_unsigned())

    def _find_values(self, m: Module, p: Pipeline) -> None:
        """Write the row. Of its values, those from the first needed step to the last are read."""
        per_line = LINE_BITS // self._config.dtype.bits
        counted = Signal(range(SLAB_BLOCKS * block_bits(self._config) + 1))
        unread = Signal()
        m.d.comb += [
            self.row.addr.eq(p.row),
            self.row.data.bitmaps.eq(p.bitmaps),
            self.row.data.value.eq(p.line * per_line + counted),
        ]
        with m.If(p.valid & p.last):
            m.d.sync += [counted.eq(0), unread.eq(0)]
        with m.Elif(p.valid):
            m.d.comb += self.row.en.eq(1 << p.pad)
            m.d.sync += [counted.eq(counted + total(p.counts)), unread.eq(unread | p.error)]

        before = total(Mux(p.needed[: n + 1].any(), 0, each) for n, each in enumerate(p.counts))
        through = total(Mux(p.needed[n:].any(), each, 0) for n, each in enumerate(p.counts))
        found = Mux(unread, Fault.READ, Mux(counted != p.count, Fault.BITMAP, Fault.NONE))
        p.forget("bitmaps", "counts")
        p.register(
            base=counted, before=before, through=through, fault=Mux(p.fault.any(), p.fault, found)
        )
        p.register(
            wanted=p.before < p.through,
            start=(p.base + p.before) >> exact_log2(per_line),
            stop=divided_up(p.base + p.through, per_line),
        )

    def _join_runs(self, m: Module, p: Pipeline) -> None:
        """Blocks whose lines touch are read together, and no line is read twice."""
        run = self.run
        first = Signal.like(run.p.first)
        end = Signal.like(run.p.first)
        gap = p.wanted & (p.start > end)
        m.d.comb += [
            run.p.first.eq(first),
            run.p.lines.eq(end - first),
            run.p.last.eq(p.last),
            run.p.fault.eq(p.fault),
        ]
        with m.If(p.end(1)):
            m.d.comb += run.valid.eq(p.last | (run.p.lines >= LONG_RUN) | gap & (first != end))
            m.d.comb += self.spared.eq(~run.valid)
            m.d.sync += first.eq(Mux(gap, p.start, Mux(run.valid, end, first)))
            m.d.sync += end.eq(Mux(p.wanted, p.stop, end))
            with m.If(p.last):
                m.d.sync += [first.eq(0), end.eq(0)]
