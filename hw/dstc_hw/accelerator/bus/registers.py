"""The AXI4-Lite slave, and the registers behind it."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.accelerator.streams import LAUNCH, LINE_SHIFT, word_layout
from dstc_hw.accelerator.words import spread
from dstc_model.config import Config
from dstc_model.isa.instructions import WORD_BITS
from dstc_model.isa.registers import (
    ADDRESS_BITS,
    COUNTER_OFFSETS,
    COUNTERS,
    REGISTERS,
    Launch,
    identity,
)

from .axi import bus_signature

LITE = bus_signature(
    aw={"addr": ADDRESS_BITS, "prot": 3},
    w={"data": WORD_BITS, "strb": WORD_BITS // 8},
    b={"resp": 2},
    ar={"addr": ADDRESS_BITS, "prot": 3},
    r={"data": WORD_BITS, "resp": 2},
)
EVENT_BITS = 11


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
                "events": In(data.StructLayout(dict.fromkeys(COUNTERS, EVENT_BITS))),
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

        named = {"status": self.status, "position": self.position, "interrupt": interrupt}
        words: dict[int, Any] = {
            REGISTERS[name].offset: value
            for name, value in (identity(self._config) | named | job).items()
        }
        for name, offset in COUNTER_OFFSETS.items():
            counter, event = (
                Signal(2 * WORD_BITS, name=name),
                Signal(EVENT_BITS, name=f"new_{name}"),
            )
            m.d.sync += [event.eq(self.events[name]), counter.eq(counter + event)]
            with m.If(self.command.start & ~self.status.busy):
                m.d.sync += counter.eq(0)
            words |= {offset: counter[:WORD_BITS], offset + 4: counter[WORD_BITS:]}
        self._read(m, words)
        return m

    def _write(self, m: Module, job: dict[str, Any], interrupt: Any) -> None:
        """Address and data are taken together, a cycle after both are offered."""
        axi = self.axi
        writes = Signal()
        m.d.sync += writes.eq(axi.awvalid & axi.wvalid & ~writes & ~axi.bvalid)
        m.d.sync += axi.bvalid.eq(writes | axi.bvalid & ~axi.bready)
        m.d.comb += [axi.awready.eq(writes), axi.wready.eq(writes)]

        def merged(old: Any) -> Value:
            strobes = spread(axi.wstrb, 8)
            return Value.cast(old) & ~strobes | Value.cast(axi.wdata) & strobes

        m.d.sync += self.command.eq(0)
        with m.If(writes), m.Switch(axi.awaddr[2:]):
            with m.Case(REGISTERS["control"].offset // 4):
                m.d.sync += self.command.eq(merged(0))
            with m.Case(REGISTERS["interrupt"].offset // 4):
                m.d.sync += interrupt.enable.eq(merged(interrupt))
            for name, register in job.items():
                low = 0 if name == "length" else LINE_SHIFT
                with m.Case(REGISTERS[name].offset // 4), m.If(~self.status.busy):
                    m.d.sync += register[low:].eq(merged(register)[low:])

    def _read(self, m: Module, words: dict[int, Any]) -> None:
        axi = self.axi
        m.d.comb += axi.arready.eq(~axi.rvalid)
        m.d.sync += axi.rvalid.eq(Mux(axi.rvalid, ~axi.rready, axi.arvalid))
        with m.If(axi.arvalid & axi.arready), m.Switch(axi.araddr[2:]):
            for offset, value in words.items():
                with m.Case(offset // 4):
                    m.d.sync += axi.rdata.eq(value)
            with m.Default():
                m.d.sync += axi.rdata.eq(0)
