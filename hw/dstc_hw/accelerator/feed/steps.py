"""For a core that takes single steps: choosing them from a block, and reading their pieces."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import data
from amaranth.lib.wiring import Out

from dstc_hw.accelerator.scratchpad import look_port
from dstc_hw.accelerator.words import packed, packed_bits, packing_moves, popcount, total
from dstc_hw.core.streams import step_layout
from dstc_hw.logic import below, encode, named, select
from dstc_hw.pipeline import Pipeline, StreamBlock
from dstc_model.config import Config
from dstc_model.config.queues import walker_stages
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import block_bits, block_steps

from .shared import (
    A0,
    A1,
    B,
    block_layout,
    each_pad,
    gathered,
    gathering_moves,
    hold_values,
    offer,
    payload,
)


def _chosen_layout(config: Config) -> data.StructLayout:
    """One step, if `found`: each `piece`'s bitmap, and the block's values `passed` before it."""
    piece, passed = each_pad(config.tile), each_pad(range(block_bits(config) + 1))
    return payload(config, shift=range(2 * config.tile), found=1, piece=piece, passed=passed)


class StepChooser(StreamBlock):
    """Gives each of a block's live steps, those with a non-zero on both sides, a step a cycle.

    A block with none is dropped, unless it is its product's last.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(block_layout(config), _chosen_layout(config))

    def elaborate(self, platform: object) -> Module:
        m, stages = Module(), walker_stages(self._config.pack)
        p = Pipeline(m, self.i)
        tile, steps = self._config.tile, range(block_steps(self._config))
        pieces = [[bitmaps.word_select(step, tile) for step in steps] for bitmaps in p.bitmaps]
        seen = (a0 & p.wanted[A0] | a1 & p.wanted[A1] for a0, a1 in zip(*pieces[:B], strict=True))
        live = named(
            m, Cat(a.any() & b.any() for a, b in zip(seen, pieces[B], strict=True)), "live"
        )
        p.check_stages(stages.locate)
        p.only_if(live.any() | p.final)
        p.forget("bitmaps")
        counts = [[popcount(m, piece) for piece in own[:-1]] for own in pieces]
        step, last = p.for_each(live, pieces=pieces, counts=counts)
        p.check_stages(stages.choose)

        number = named(m, encode(step), "step_number")
        chosen = [Mux(p.stored[pad], select(p.pieces[pad], number), 0) for pad in Pad]
        passed = [total(Mux(number > n, c, 0) for n, c in enumerate(own)) for own in p.counts]
        p.forget("pieces", "counts")
        p.skid_into(self.o, piece=chosen, passed=passed, found=step.any(), final=p.final & last)
        p.check_stages(stages.select)
        return m


class StepReader(StreamBlock):
    """A's window begins in the `first` of A0 and A1, and ends in the other.

    Its values are two runs. The second is read from so far before its start that it lands just
    behind the first. Then the masked values are taken out.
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
        first, start = p.shift[-1], p.shift[:-1]
        head = named(m, Mux(first, p.piece[A1], p.piece[A0]), "head")
        tail, early = Mux(first, p.piece[A0], p.piece[A1]), named(m, below(start, tile), "early")
        p.register(
            first=first,
            window=(Cat(head, tail) >> start)[:tile],
            before=popcount(m, head & early),
            taken=popcount(m, head & ~early),
            value=[p.value[pad] + p.passed[pad] for pad in Pad],
        )
        places = [p.value[pad] + Mux(p.first == pad, p.before, -p.taken) for pad in (A0, A1)]
        p.register(places=[each[: len(p.value[B])] for each in (*places, p.value[B])])
        p.read(self.values, p.places, moves=packing_moves(m, p.window), **gathering_moves(m, p))
        p.check_stages(stages.read_values)

        p.let(a_bitmap=gathered(m, p, p.window), b_bitmap=p.piece[B])
        keep = packed_bits(m, p.mask, p.window, p.moves)
        a, b = hold_values(m, config, p, self.values, p.taken, self.finished, keep=keep)
        p.forget("values")
        p.register(a=a, b=b, moves=packing_moves(m, p.keep))
        offer(m, config, p, self.o, packed(m, p.a, p.keep, p.moves), p.b)
        p.check_stages(stages.align)
        return m
