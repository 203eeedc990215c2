"""The AXI4-Lite slave, and the registers behind it."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.accelerator.events import counted_layout
from dstc_hw.accelerator.streams import LAUNCH, LINE_SHIFT, word_layout
from dstc_hw.logic import named
from dstc_model.config import Config
from dstc_model.isa.instructions import WORD_BITS
from dstc_model.isa.registers import (
    ADDRESS_BITS,
    COUNTER_OFFSETS,
    REGISTERS,
    Launch,
    identity,
)

from .axi import bus_signature
from .counters import Counters

LITE = bus_signature(
    aw={"addr": ADDRESS_BITS, "prot": 3},
    w={"data": WORD_BITS, "strb": WORD_BITS // 8},
    b={"resp": 2},
    ar={"addr": ADDRESS_BITS, "prot": 3},
    r={"data": WORD_BITS, "resp": 2},
)


def register_layout(name: str) -> data.FlexibleLayout:
    return word_layout(WORD_BITS, REGISTERS[name].fields.values())


class Registers(wiring.Component):
    """`command` pulses with each write to CONTROL. The counters add `events` in every cycle."""

    axi: Any
    command: Any
    status: Any
    position: Signal
    events: Any
    base: Signal
    launch: Any
    irq: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "axi": In(LITE),
                "command": Out(register_layout("control")),
                "status": In(register_layout("status")),
                "position": In(WORD_BITS),
                "events": In(counted_layout(config)),
                "base": Out(WORD_BITS),
                "launch": Out(LAUNCH),
                "irq": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        interrupt: Any = Signal(register_layout("interrupt"))
        m.d.sync += self.irq.eq(interrupt.enable & self.status.done)
        job = {"base": self.base} | {name: self.launch[name] for name in Launch._fields}
        self._write(m, job, interrupt)

        m.submodules.counters = counters = Counters(self.events.shape())
        m.d.comb += counters.events.eq(self.events)
        m.d.comb += counters.clear.eq(self.command.start & ~self.status.busy)
        live = {"status": self.status, "position": self.position, "interrupt": interrupt}
        self._read(m, identity(self._config) | live | job, counters)
        return m

    def _write(self, m: Module, job: dict[str, Any], interrupt: Any) -> None:
        """Address and data are taken together, a cycle after both are offered."""
        axi = self.axi
        writes = Signal()
        m.d.sync += writes.eq(axi.awvalid & axi.wvalid & ~writes & ~axi.bvalid)
        m.d.sync += axi.bvalid.eq(writes | axi.bvalid & ~axi.bready)
        m.d.comb += [axi.awready.eq(writes), axi.wready.eq(writes)]

        def take_bytes(register: Any, lowest: int = 0) -> None:
            for byte, strobe in enumerate(axi.wstrb):
                bits = slice(max(8 * byte, lowest), 8 * byte + 8)
                with m.If(strobe):
                    m.d.sync += Value.cast(register)[bits].eq(axi.wdata[bits])

        m.d.sync += self.command.eq(0)
        with m.If(writes), m.Switch(axi.awaddr[2:]):
            with m.Case(REGISTERS["control"].offset // 4):
                take_bytes(self.command)
            with m.Case(REGISTERS["interrupt"].offset // 4):
                take_bytes(interrupt.enable)
            for name, register in job.items():
                with m.Case(REGISTERS[name].offset // 4), m.If(~self.status.busy):
                    take_bytes(register, lowest=0 if name == "length" else LINE_SHIFT)

    def _read(self, m: Module, values: dict[str, Any], counters: Counters) -> None:
        """An address is taken a cycle after it is offered, or a counter's after its next turn."""
        axi, word = self.axi, self.axi.araddr[2:]
        first, end = min(COUNTER_OFFSETS.values()) // 4, max(COUNTER_OFFSETS.values()) // 4 + 2
        is_counter = named(m, (word >= first) & (word < end), "is_counter")
        waiting = named(m, axi.arvalid & ~axi.arready & ~axi.rvalid, "waiting")
        answers = named(m, waiting & (~is_counter | counters.answered), "answers")
        m.d.comb += [counters.number.eq((word - first)[1:]), counters.asked.eq(waiting)]
        m.d.sync += axi.arready.eq(answers)
        m.d.sync += axi.rvalid.eq(Mux(axi.rvalid, ~axi.rready, axi.arready))
        with m.If(answers & is_counter):
            m.d.sync += axi.rdata.eq(counters.total.word_select(word[0], WORD_BITS))
        with m.Elif(answers), m.Switch(word):
            for name, value in values.items():
                with m.Case(REGISTERS[name].offset // 4):
                    m.d.sync += axi.rdata.eq(value)
            with m.Default():
                m.d.sync += axi.rdata.eq(0)
