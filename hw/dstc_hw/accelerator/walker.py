"""From a product of slabs to the core's steps: the walk over the bitmaps, and im2col."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import for_either_side
from dstc_hw.core.streams import step_layout
from dstc_hw.logic import below, encode, named, select
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import SLAB_BLOCKS, block_steps

from .scratchpad import look_signature
from .streams import product_layout
from .words import packed, packing_moves, popcount, spread, total

A0, A1, B = Pad


class Walker(wiring.Component):
    """Gives a step a cycle. An absent block costs no cycle, and a block of empty steps one.

    Lists in the pipeline have an entry for each scratchpad. `finished` pulses when a product has
    read its last values.
    """

    product: stream.Interface
    pads: Any
    step: stream.Interface
    finished: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "product": In(stream.Signature(product_layout(config))),
                "pads": Out(look_signature(config)).array(len(Pad)),
                "step": Out(stream.Signature(step_layout(config.inner))),
                "finished": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        p = Pipeline(m, self.product)
        self._find_blocks(m, p)
        self._find_steps(m, p)
        self._fetch_values(m, p)
        return m

    def _read(self, m: Module, p: Pipeline, ram: str, addresses: Any, **fields: Any) -> list[Any]:
        """Add a stage that reads the same RAM of each scratchpad."""
        enable, ports = p.register(**fields), [getattr(pad, ram) for pad in self.pads]
        for port, address in zip(ports, addresses, strict=True):
            m.d.comb += [port.en.eq(enable), port.addr.eq(address)]
        return [port.data for port in ports]

    def _find_blocks(self, m: Module, p: Pipeline) -> None:
        """The upper level: go through the blocks that both sides have, and read their bitmaps."""
        tile = self._config.tile
        # The mask, moved to where its pixels are in A0 and A1.
        wanted = named(m, Cat(p.mask, Const(0, tile), p.mask) << p.shift, "wanted")[2 * tile :]
        slots = self._read(m, p, "slot", p.slots, wanted=[wanted[:tile], wanted[tile : 2 * tile]])
        blocks = [Mux(p.wanted[pad].any(), slots[pad].blocks, 0) for pad in (A0, A1)]
        common = (blocks[A0] | blocks[A1]) & (slots[B].blocks >> p.skip)
        block, last = p.for_each(
            common, blocks=[*blocks, slots[B].blocks], rows=[slot.row for slot in slots]
        )
        p.register(block=encode(block), found=block.any(), final=last)

        numbers = [p.block, p.block, named(m, p.block + p.skip, "b_block")[: len(p.block)]]
        pairs = list(zip(p.blocks, numbers, strict=True))
        p.forget("blocks", "slots")
        p.register(
            earlier=[popcount(m, own & below(number, SLAB_BLOCKS)) for own, number in pairs],
            stored=[p.found & own.bit_select(number, 1) for own, number in pairs],
        )
        rows = self._read(m, p, "row", [p.rows[pad] + p.earlier[pad] for pad in Pad])
        p.register(
            bitmaps=[Mux(p.stored[pad], rows[pad].bitmaps, 0) for pad in Pad],
            value=[row.value for row in rows],
        )

    def _find_steps(self, m: Module, p: Pipeline) -> None:
        """The lower level: go through a block's steps that have a non-zero on both sides."""
        tile, steps = self._config.tile, range(block_steps(self._config))
        pieces = [[bitmaps.word_select(step, tile) for step in steps] for bitmaps in p.bitmaps]
        seen = (a0 & p.wanted[A0] | a1 & p.wanted[A1] for a0, a1 in zip(*pieces[:B], strict=True))
        live = named(
            m, Cat(a.any() & b.any() for a, b in zip(seen, pieces[B], strict=True)), "live"
        )
        p.only_if(live.any() | p.final)
        p.forget("bitmaps")
        counts = [[popcount(m, piece) for piece in own[:-1]] for own in pieces]
        step, last = p.for_each(live, pieces=pieces, counts=counts)

        number = named(m, encode(step), "step_number")
        chosen = [select(own, number) for own in p.pieces]
        passed = [total(Mux(number > n, c, 0) for n, c in enumerate(own)) for own in p.counts]
        p.forget("pieces", "counts")
        p.register(piece=chosen, passed=passed, found=step.any(), final=p.final & last)

    def _fetch_values(self, m: Module, p: Pipeline) -> None:
        """A's window begins in the `first` of A0 and A1, and ends in the other.

        Its values are two runs. The second is read from so far before its start that it lands
        just behind the first. Then the masked values are taken out.
        """
        tile, bits = self._config.tile, self._config.dtype.bits
        first, start = p.shift[-1], p.shift[:-1]
        head = named(m, Mux(first, p.piece[A1], p.piece[A0]), "head")
        tail = Mux(first, p.piece[A0], p.piece[A1])
        p.register(
            first=first,
            window=(Cat(head, tail) >> start)[:tile],
            before=popcount(m, head & below(start, tile)),
            taken=popcount(m, head >> start),
            value=[p.value[pad] + p.passed[pad] for pad in Pad],
        )
        places = [p.value[pad] + Mux(p.first == pad, p.before, -p.taken) for pad in (A0, A1)]
        values = self._read(m, p, "value", [*places, p.value[B]], moves=packing_moves(m, p.window))
        p.let(a_bitmap=p.window & p.mask, b_bitmap=p.piece[B])
        ends = p.final & ~p.last
        leaves = p.register(
            values=values,
            from_a1=below(p.taken, tile) ^ (~p.first).replicate(tile),
            keep=packed(m, p.mask, p.window, p.moves),
        )
        m.d.comb += self.finished.eq(leaves & ends)
        p.only_if(p.found | p.last)

        from_a1 = named(m, spread(p.from_a1, bits), "from_a1")
        a, b = p.values[A0] & ~from_a1 | p.values[A1] & from_a1, p.values[B]
        p.forget("values")
        p.register(a=a, b=b, moves=packing_moves(m, p.keep))
        self._offer(m, p, packed(m, p.a, p.keep, p.moves), p.b)

    def _offer(self, m: Module, p: Pipeline, a: Value, b: Value) -> None:
        """The last stage: these values with their bitmaps, each on its side of the core."""
        a, b = for_either_side(m, self._config.dtype, a, b)
        sides: list[Value] = [named(m, Cat(p.a_bitmap, a), "a_piece"), Cat(p.b_bitmap, b)]
        p.register(a=Mux(p.transpose, *sides[::-1]), b=Mux(p.transpose, *sides))
        out = self.step.p
        m.d.comb += [out.a.eq(p.a), out.b.eq(p.b), out.with_c.eq(p.with_c), out.last.eq(p.last)]
        m.d.comb += self.step.valid.eq(p.end(self.step.ready))
