"""From a slab's bitmaps to its scratchpad's slot and rows, and to the runs of values it needs."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import fill_signature, value_places
from dstc_hw.accelerator.streams import FAULT, SLAB_FIELDS, Section
from dstc_hw.accelerator.words import divided_up, popcount, split, total
from dstc_hw.logic import below, named, select
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.queues import LONG_RUN, RUN_STAGES, VERDICT_STAGES
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import (
    LINE_BITS,
    SLAB_BLOCKS,
    block_bits,
    block_steps,
    capacity,
    dense_size,
)
from dstc_model.isa.registers import Fault


def count_shape(config: Config) -> Shape:
    """Of a slab's values, with a bit more than a scratchpad or a plain matrix needs."""
    most = max(value_places(config, Pad.B), config.tile**2, SLAB_BLOCKS * block_steps(config))
    return Shape(most.bit_length() + 1)


def loaded_block_layout(config: Config) -> data.StructLayout:
    """A stored block of a slab, unless none is `found`. A diagonal one has `marks` for `bitmaps`.

    With the `last` come the slab's `count`, which for a plain one includes its zeros, and whether
    memory failed to give the header or the bitmaps.
    """
    block = {"block": range(SLAB_BLOCKS), "found": 1, "last": 1}
    contents = {"bitmaps": block_bits(config), "marks": block_steps(config)}
    slab = {"count": count_shape(config), "header_error": 1, "bitmap_error": 1}
    return data.StructLayout({**SLAB_FIELDS, **block, **contents, **slab})


def run_layout(config: Config) -> data.StructLayout:
    """It counts lines from the slab's first value. Only the `last` of a slab may be empty."""
    most = dense_size(config, SLAB_BLOCKS * block_steps(config)).lines
    return data.StructLayout({"first": range(most + 1), "lines": range(2 * LONG_RUN), "last": 1})


class LoadFilter(wiring.Component):
    """Takes a block a cycle, and then one more cycle for the slab's end, which gives a `verdict`.

    If the slab's values are yet to be read, each of those cycles gives a `run`, or is `spared` it.
    Neither verdicts nor runs can be held up.
    """

    block: stream.Interface
    slot: Any
    row: Any
    verdict: stream.Interface
    run: stream.Interface
    spared: Signal

    def __init__(self, config: Config) -> None:
        self._config, fill = config, fill_signature(config).members
        super().__init__(
            {
                "block": In(stream.Signature(loaded_block_layout(config))),
                "slot": fill["slot"],
                "row": fill["row"],
                "verdict": Out(stream.Signature(FAULT)),
                "run": Out(stream.Signature(run_layout(config))),
                "spared": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        p = Pipeline(m, self.block)
        p.register()
        self._take_bitmaps(m, p)
        self._judge(m, p, *self._write(m, p))
        p.check_stages(VERDICT_STAGES)
        p.only_if(p.section == Section.BITMAPS)
        self._find_values(p)
        p.check_stages(RUN_STAGES - 1)
        self._join_runs(m, p)
        return m

    def _take_bitmaps(self, m: Module, p: Pipeline) -> None:
        tile, diagonal = self._config.tile, named(m, p.diagonal.any(), "diagonal")
        in_period = named(m, below(p.diagonal, tile.bit_length())[1:], "in_period")
        pieces, counts = [], []
        for n, piece in enumerate(split(p.bitmaps, tile)):
            step = Cat(Const(n, exact_log2(len(p.marks))), p.block)[: len(in_period)]
            pieces.append(Mux(diagonal, (p.marks[n] << (step & in_period))[:tile], piece))
            counts.append(Mux(diagonal, p.marks[n], popcount(m, piece)))
        turn, _ = p.for_each(Cat(p.found, p.last), bitmaps=Cat(pieces), counts=counts)
        p.let(ends=turn[1])

    def _write(self, m: Module, p: Pipeline) -> tuple[Value, Value]:
        """A row for each block, and the slot at the end. Return the rows and the values so far."""
        rows = Signal(range(SLAB_BLOCKS + 1))
        counted = Signal(range(SLAB_BLOCKS * block_bits(self._config) + 1))
        stored = Signal(SLAB_BLOCKS)
        p.let(first_value=p.line * (LINE_BITS // self._config.dtype.bits))
        m.d.comb += [
            self.row.addr.eq(p.row + rows),
            self.row.data.bitmaps.eq(p.bitmaps),
            self.row.data.value.eq(p.first_value + counted),
            self.slot.addr.eq(p.slot),
            self.slot.data.eq(Cat(stored, p.row)),
        ]
        with m.If(p.valid & p.ends):
            m.d.comb += self.slot.en.eq(1 << p.pad)
            m.d.sync += [rows.eq(0), counted.eq(0), stored.eq(0)]
        with m.Elif(p.valid):
            m.d.comb += self.row.en.eq(1 << p.pad)
            m.d.sync += [rows.eq(rows + 1), counted.eq(counted + total(p.counts))]
            m.d.sync += stored.eq(stored | 1 << p.block)
        p.let(needed=self._needed_steps(m, p, stored))
        return rows, counted

    def _needed_steps(self, m: Module, p: Pipeline, stored: Value) -> Value:
        """Remember which steps the latest slab of A has, and return those that this block needs."""
        steps: memory.Memory = memory.Memory(shape=len(p.counts), depth=SLAB_BLOCKS, init=[])
        m.submodules.steps = steps
        write, read = steps.write_port(), steps.read_port(domain="comb")
        blocks = Signal(SLAB_BLOCKS)  # those whose word of `steps` is that slab's
        m.d.comb += [write.addr.eq(p.block), read.addr.eq(p.block)]
        m.d.comb += write.data.eq(Cat(count.any() for count in p.counts))
        with m.If(p.valid & (p.pad != Pad.B)):
            m.d.comb += write.en.eq(~p.ends)
            with m.If(p.ends):
                m.d.sync += blocks.eq(stored)
        of_a = Mux(blocks.bit_select(p.block, 1), read.data, 0)
        return Mux(p.filtered, of_a, (1 << len(p.counts)) - 1)

    def _judge(self, m: Module, p: Pipeline, rows: Value, counted: Value) -> None:
        config = self._config
        all_rows = select((capacity(config, pad).rows for pad in Pad), p.pad)
        all_values = select((value_places(config, pad) for pad in Pad), p.pad)
        p.register(
            outside=(p.row + rows > all_rows) | (p.first_value + p.count > all_values),
            miscounted=(p.section != Section.PLAIN) & (counted != p.count),
            base=counted,
        )
        m.d.comb += self.verdict.valid.eq(p.valid & p.ends)
        for condition, fault in (  # the last one wins
            (p.miscounted, Fault.BITMAP),
            (p.bitmap_error, Fault.READ),
            (p.outside, Fault.SCRATCHPAD),
            (p.header_error, Fault.READ),
        ):
            with m.If(condition):
                m.d.comb += self.verdict.p.eq(fault)

    def _find_values(self, p: Pipeline) -> None:
        """Of a block's values, those from the first needed step to the last are read."""
        per_line = LINE_BITS // self._config.dtype.bits
        before = total(Mux(p.needed[: n + 1].any(), 0, each) for n, each in enumerate(p.counts))
        through = total(Mux(p.needed[n:].any(), each, 0) for n, each in enumerate(p.counts))
        p.register(before=before, through=through)
        p.register(
            wanted=~p.ends & (p.before < p.through),
            start=(p.base + p.before) >> exact_log2(per_line),
            stop=divided_up(p.base + p.through, per_line),
        )

    def _join_runs(self, m: Module, p: Pipeline) -> None:
        """Blocks whose lines touch are read together, and no line is read twice. It is a stage."""
        run, valid = self.run, p.end(1)
        first = Signal.like(run.p.first)
        end = Signal.like(run.p.first)
        lines, gap = (end - first)[: len(run.p.lines)], p.wanted & (p.start > end)
        gives = named(m, p.ends | (lines >= LONG_RUN) | gap & (first != end), "gives")
        m.d.sync += [run.valid.eq(valid & gives), self.spared.eq(valid & ~gives)]
        with m.If(valid):
            m.d.sync += [run.p.first.eq(first), run.p.lines.eq(lines), run.p.last.eq(p.ends)]
            m.d.sync += first.eq(Mux(gap, p.start, Mux(gives, end, first)))
            m.d.sync += end.eq(Mux(p.wanted, p.stop, end))
            with m.If(p.ends):
                m.d.sync += [first.eq(0), end.eq(0)]
