"""What happens to sums on their way out of the D buffer: scaling, clipping, rounding, look-up."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.scratchpad import ram
from dstc_hw.accelerator.streams import SETTING, WRITE
from dstc_hw.accelerator.tile_buffers import group_port, groups
from dstc_hw.accelerator.words import popcount, rank, split
from dstc_hw.arithmetic import circuits_of
from dstc_hw.arithmetic.fp32 import FP32, INFINITY
from dstc_hw.arithmetic.words import shift_to_nearest_even
from dstc_hw.logic import named, select, select_block
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.design import MULTIPLIER_BITS, SUM_BITS
from dstc_model.config.queues import finish_stages
from dstc_model.isa.instructions import EXPONENT_BITS, WORD_BITS, Row, ScaleBy, field_width
from dstc_model.isa.widths import store_lanes

UPDATE = data.StructLayout(
    {
        **dict.fromkeys(("sets_source", "sets_scale", "sets_table"), 1),
        "entry": SETTING["first"].shape,
        "word": WORD_BITS,
        **{name: SETTING[name].shape for name in ("source", "zero")},
    }
)
"""A write to one entry of the finisher's tables."""


def visit_layout(config: Config) -> data.StructLayout:
    """A group of what is written, of which some columns are `used`. A `survey` writes nothing."""
    flags = dict.fromkeys(("ends_row", "last_row", "survey"), 1)
    return data.StructLayout({"group": range(groups(config)), "used": store_lanes(config), **flags})


def finished_layout(config: Config) -> data.StructLayout:
    """Each element is a sum, or has an operand in its low bits."""
    elements = data.ArrayLayout(SUM_BITS, store_lanes(config))
    return data.StructLayout({**visit_layout(config).members, "elements": elements})


def is_final(visit: Any) -> Value:
    return Value.cast(visit.ends_row & visit.last_row & ~visit.survey)


class SumFinisher(StreamBlock):
    """Finishes a group a cycle. `store` must stay, and no `update` come, until its last has left.

    `release` pulses when that has been read from the `tile`. `clipped` counts each cycle's values.
    """

    store: Any
    update: Any
    tile: Any
    release: Signal
    clipped: Signal

    def __init__(self, config: Config) -> None:
        self._config, self._lanes = config, store_lanes(config)
        self._across = exact_log2(config.tile // self._lanes)
        super().__init__(
            visit_layout(config),
            finished_layout(config),
            store=In(WRITE),
            update=In(UPDATE),
            tile=Out(group_port(config)),
            release=Out(1),
            clipped=Out(range(self._lanes + 1)),
        )

    def elaborate(self, platform: object) -> Module:
        m, dtype = Module(), self._config.dtype
        p = Pipeline(m, self.i)
        column, row = p.group[: self._across], p.group[self._across :]
        (sums,) = p.read([self.tile], [Cat(column, self._source(m, row))])
        final = is_final(p)
        leaves = p.register(sums=split(sums, SUM_BITS), scales=self._scales(m, p.group))
        m.d.comb += self.release.eq(leaves & final)
        self._clip(m, p, _scaled_floats(m, p) if dtype.floating else _scaled_integers(m, p))
        self._round(m, p)
        if dtype.bits == 8:
            self._look_up(m, p)
        p.skid_into(self.o)
        p.check_stages(finish_stages(dtype))
        return m

    def _source(self, m: Module, row: Value) -> Value:
        """The row of the tile that this one is made from."""
        update, (write, read) = self.update, _small_ram(m, "sources", len(row), self._config.tile)
        m.d.comb += [write.en.eq(update.sets_source), write.addr.eq(update.entry)]
        m.d.comb += [write.data.eq(update.source), read.addr.eq(row)]
        return Mux(self.store.finish.moved, read.data, row)

    def _scales(self, m: Module, group: Value) -> list[Any]:
        """Each lane's. The entries are dealt over a RAM for each, so that a group reads all."""
        config, update, by = self._config, self.update, self.store.finish.scale_by
        layout, lane_bits = _scale_layout(config), exact_log2(self._lanes)
        new, unscaled = update.word, Const(0)
        if not config.dtype.floating:
            new = Cat(update.word[: layout["zero"].offset], update.zero)
            unscaled = Cat(Const(1, MULTIPLIER_BITS), self.store.shift)
        entry = named(m, Mux(by == ScaleBy.ROW, group[self._across :], 0), "entry")
        address = Mux(by == ScaleBy.COLUMN, group[: self._across], entry[lane_bits:])
        banks = []
        for n in range(self._lanes):
            write, read = _small_ram(m, f"scales_{n}", layout.size, 1 << self._across)
            writes = update.sets_scale & (update.entry[:lane_bits] == n)
            m.d.comb += [write.en.eq(writes), write.addr.eq(update.entry[lane_bits:])]
            m.d.comb += [write.data.eq(new), read.addr.eq(address)]
            banks.append(read.data)
        shared = named(m, Mux(by == ScaleBy.NONE, unscaled, select(banks, entry)), "shared")
        return [data.View(layout, Mux(by == ScaleBy.COLUMN, bank, shared)) for bank in banks]

    def _clip(self, m: Module, p: Pipeline, sums: list[Any]) -> None:
        """A NaN stays as it is."""
        finish, floating, clipped, counted = self.store.finish, self._config.dtype.floating, [], []
        low, high = (named(m, rank(each, floating), "bound") for each in (finish.low, finish.high))
        for sum_ in sums:
            is_number = sum_[:-1] <= INFINITY if floating else 1
            below = named(m, is_number & (rank(sum_, floating) < low), "below")
            above = named(m, is_number & (rank(sum_, floating) > high), "above")
            clipped.append(Mux(below, finish.low, Mux(above, finish.high, sum_[:SUM_BITS])))
            counted.append(Mux(below, finish.counts_low, above & finish.counts_high))
        p.register(sums=clipped, counted=Cat(counted))

    def _round(self, m: Module, p: Pipeline) -> None:
        dtype, rounded = self._config.dtype, self.store.rounded
        operands, overflows = zip(
            *(circuits_of(dtype).narrow(m, each) for each in p.sums), strict=True
        )
        elements = [
            Cat(Mux(rounded, operand, sum_[: dtype.bits]), sum_[dtype.bits :])
            for operand, sum_ in zip(operands, p.sums, strict=True)
        ]
        counted = (p.counted | Mux(rounded, Cat(overflows), 0)) & Mux(p.survey, 0, p.used)
        clipped = Signal(self._lanes)
        m.d.sync += clipped.eq(Mux(p.moves_on, counted, 0))
        m.d.comb += self.clipped.eq(popcount(m, clipped))
        p.let(elements=[named(m, each, "element") for each in elements])
        if dtype.floating:  # integers only saturate, which leaves time to address the table
            p.register()

    def _look_up(self, m: Module, p: Pipeline) -> None:
        """Each lane has a copy of the table."""
        update, in_word, reads = self.update, exact_log2(WORD_BITS // 8), []
        for n in range(self._lanes):
            write, read = ram(m, f"table_{n}", WORD_BITS, 1 << len(update.entry))
            m.d.comb += [write.en.eq(update.sets_table), write.addr.eq(update.entry)]
            m.d.comb += write.data.eq(update.word)
            reads.append(read)
        looks = named(m, self.store.finish.table & self.store.rounded, "looks")
        words = p.read(reads, [each[in_word:8] for each in p.elements], when=looks)
        found = (select_block(word, 8, each) for word, each in zip(words, p.elements, strict=True))
        pairs = zip(found, p.elements, strict=True)
        p.let(elements=[Cat(Mux(looks, new, old[:8]), old[8:]) for new, old in pairs])


def _small_ram(m: Module, name: str, width: int, depth: int) -> tuple[Any, Any]:
    """Too small for a macro, it is read within the cycle."""
    cells: memory.Memory = memory.Memory(shape=width, depth=depth, init=[])
    m.submodules[name] = cells
    return cells.write_port(), cells.read_port(domain="comb")


def _scale_layout(config: Config) -> data.StructLayout:
    if config.dtype.floating:
        return data.StructLayout({"exponent": EXPONENT_BITS})
    return data.StructLayout({n: field_width(Row, n) for n in ("multiplier", "shift", "zero")})


def _scaled_floats(m: Module, p: Pipeline) -> list[Any]:
    """Unless the exponent is 0, subnormals in or out become zeros."""
    scaled = []
    for sum_, scale in zip(p.sums, p.scales, strict=True):
        number = data.View(FP32, sum_)
        moved = named(m, number.exponent + scale.exponent.as_signed(), "moved")
        vanishes, overflows = (number.exponent == 0) | (moved <= 0), moved >= 0xFF
        size = Mux(vanishes, 0, Mux(overflows, INFINITY, Cat(number.fraction, moved[:8])))
        stays = number.exponent.all() | (scale.exponent == 0)
        scaled.append(Mux(stays, sum_, Cat(size, number.sign)))
    p.register(sums=scaled)
    return list(p.sums)


def _scaled_integers(m: Module, p: Pipeline) -> list[Any]:
    """A result far outside a sum's range is cut short to one that is still outside."""
    pairs, half = zip(p.sums, p.scales, strict=True), MULTIPLIER_BITS // 2
    p.register(  # in halves, as a whole multiplier would set the clock
        terms=[[x.as_signed() * y for y in split(scale.multiplier, half)] for x, scale in pairs]
    )
    whole_bits = SUM_BITS + MULTIPLIER_BITS
    p.register(
        products=[(low + high.shift_left(half))[:whole_bits].as_signed() for low, high in p.terms]
    )
    floors, offsets = [], []
    for product, scale in zip(p.products, p.scales, strict=True):
        floor, up = shift_to_nearest_even(m, product, scale.shift)
        top = Mux(floor[-1], floor[SUM_BITS:].all(), floor[SUM_BITS:].any())
        floors.append(Cat(floor[:SUM_BITS], top, floor[-1]).as_signed())
        zero = scale.zero.as_signed()
        offsets.append(Mux(up, zero + 1, zero))
    p.register(sums=floors, offsets=offsets)
    return [named(m, x + offset, "scaled") for x, offset in zip(p.sums, p.offsets, strict=True)]
