"""The performance counters."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import delayed, named, select
from dstc_model.isa.instructions import WORD_BITS
from dstc_model.isa.registers import COUNTERS

COUNTER_BITS = 2 * WORD_BITS


class Counters(wiring.Component):
    """Each counter gathers its `events` in a few bits, and adds those to its total in its turn.

    So all share one wide adder and one small RAM. While counter `number` is `asked` for, it is
    `answered` after each of its turns, with a `total` of all the events before that turn.
    """

    events: Any
    clear: Signal
    number: Signal
    asked: Signal
    answered: Signal
    total: Signal

    def __init__(self, events: data.StructLayout) -> None:
        request = {"number": In(range(len(COUNTERS))), "asked": In(1)}
        answer = {"answered": Out(1), "total": Out(COUNTER_BITS)}
        super().__init__({"events": In(events), "clear": In(1), **request, **answer})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        turn = Signal(range(len(COUNTERS)))
        first_round = Signal(init=1)  # the totals in the RAM are still those of the last job
        m.d.sync += turn.eq(turn + 1)
        with m.If(self.clear | (turn == len(COUNTERS) - 1)):
            m.d.sync += [turn.eq(0), first_round.eq(self.clear)]
        gathered = [self._gather(m, name, turn == n) for n, name in enumerate(COUNTERS)]

        totals: memory.Memory = memory.Memory(shape=COUNTER_BITS, depth=len(COUNTERS), init=[])
        m.submodules.totals = totals
        read, write = totals.read_port(domain="comb"), totals.write_port()
        earlier = Signal(COUNTER_BITS, reset_less=True)
        recent = delayed(m, named(m, select(gathered, turn), "recent"), 1, name="recent")[-1]
        m.d.sync += earlier.eq(Mux(first_round, 0, read.data))
        m.d.comb += [
            read.addr.eq(turn),
            write.en.eq(1),
            write.addr.eq(delayed(m, turn, 2, reset=True, name="turn")[-1]),
            write.data.eq(delayed(m, (earlier + recent)[:COUNTER_BITS], 1, name="total")[-1]),
            self.total.eq(write.data),
            self.answered.eq(delayed(m, self.asked & (turn == self.number), 2, reset=True)[-1]),
        ]
        return m

    def _gather(self, m: Module, name: str, has_turn: Value) -> Value:
        """The events of one counter since its last turn."""
        new = Signal.like(self.events[name], name=f"new_{name}")
        gathered = Signal(len(new) + len(COUNTERS).bit_length(), name=f"gathered_{name}")
        so_far = named(m, (gathered + new)[: len(gathered)], f"{name}_so_far")
        m.d.sync += [new.eq(self.events[name]), gathered.eq(Mux(has_turn | self.clear, 0, so_far))]
        return so_far
