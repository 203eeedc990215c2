"""PicoRV32 beside the accelerator, with a RAM that they share, a UART and eight LEDs."""

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from ram import SharedRam

from dstc_synth.export.ports import ports_of

CLOCK_MHZ, BAUD = 40, 115_200
BIT_CYCLES = round(CLOCK_MHZ * 1e6 / BAUD)
CONSOLE, EXIT = 0x1000_0000, 0x1000_0004
IRQ = 3
"""The processor's lowest free one. It is taken as a level."""
CPU = {
    **dict.fromkeys(("ENABLE_FAST_MUL", "ENABLE_DIV", "ENABLE_IRQ", "BARREL_SHIFTER"), 1),
    "LATCHED_IRQ": Const(~(1 << IRQ), 32),
}


class Transmitter(wiring.Component):
    """A UART's sending half: 8 data bits, no parity, and one stop bit."""

    byte: In(stream.Signature(8))
    tx: Out(1, init=1)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bits = Signal(10)  # those still to be sent, from the lowest
        wait = Signal(range(BIT_CYCLES))
        m.d.comb += self.byte.ready.eq(bits == 0)
        m.d.sync += wait.eq(Mux(wait, wait - 1, BIT_CYCLES - 1))
        with m.If(self.byte.valid & self.byte.ready):
            m.d.sync += bits.eq(Cat(0, self.byte.p, 1))
        with m.Elif(bits.any() & (wait == 0)):
            m.d.sync += [self.tx.eq(bits[0]), bits.eq(bits >> 1)]
        return m


class SoC(wiring.Component):
    """The RAM is at 0, and the accelerator's registers are from 0x80000000 up.

    A byte written to CONSOLE goes out on `tx`. One written to EXIT shows as `status`, with `ended`.
    """

    tx: Out(1)
    ended: Out(1)
    status: Out(7)
    trap: Out(1)

    def __init__(self, accelerator_verilog: str, firmware: bytes) -> None:
        self._ports, self._firmware = ports_of(accelerator_verilog, "dstc_accelerator"), firmware
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bus = next(port.width for port in self._ports if port.name == "m_axi_rdata")
        m.submodules.ram = ram = SharedRam(bus, self._firmware)
        m.submodules.uart = uart = Transmitter()
        wires = {"clk": ClockSignal(), "rst": ResetSignal()}
        accelerator, adapter = {}, {}
        for name, direction, width in self._ports:
            of_ram = getattr(ram.axi, name.removeprefix("m_axi_"), Signal(width, name=name))
            accelerator[f"{direction[0]}_{name}"] = wire = wires.setdefault(name, of_ram)
            if name.startswith("s_axil_") and not name.endswith("resp"):
                flow = "o" if direction == "input" else "i"
                adapter[f"{flow}_mem_axi_{name.removeprefix('s_axil_')}"] = wire
        m.submodules.accelerator = Instance("dstc_accelerator", **accelerator)

        cpu = ram.cpu
        clock = {"i_clk": ClockSignal(), "i_resetn": ~ResetSignal()}
        request = {"mem_addr": cpu.addr, "mem_wdata": cpu.wdata, "mem_wstrb": cpu.wstrb}
        valid, answered, answer = Signal(), Signal(), Signal(32)
        to_registers, to_console, to_exit = cpu.addr[-1], cpu.addr == CONSOLE, cpu.addr == EXIT
        m.d.comb += [
            cpu.valid.eq(valid & (cpu.addr < CONSOLE)),
            uart.byte.valid.eq(valid & to_console),
            uart.byte.p.eq(cpu.wdata),
            self.tx.eq(uart.tx),
        ]
        with m.If(valid & to_exit & uart.byte.ready):  # the processor then waits for ever
            m.d.sync += [self.ended.eq(1), self.status.eq(cpu.wdata)]
        m.submodules.cpu = Instance(
            "picorv32",
            **{f"p_{name}": value for name, value in CPU.items()},
            **clock,
            **{f"o_{name}": wire for name, wire in request.items()},
            o_mem_valid=valid,
            i_mem_ready=answered | cpu.ready | uart.byte.valid & uart.byte.ready,
            i_mem_rdata=Mux(to_registers, answer, cpu.rdata),
            i_irq=Cat(Const(0, IRQ), wires["irq"], Const(0, 31 - IRQ)),
            o_trap=self.trap,
        )
        m.submodules.adapter = Instance(
            "picorv32_axi_adapter",
            **clock,
            **adapter,
            **{f"i_{name}": wire for name, wire in request.items()},
            i_mem_valid=valid & to_registers,
            o_mem_ready=answered,
            o_mem_rdata=answer,
        )
        return m
