"""PicoRV32 beside the accelerator. The memory is off this chip, and has a port for each."""

from amaranth import Cat, ClockSignal, Const, Instance, Module, Mux, ResetSignal, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_synth.export.ports import ports_of

IRQ = 3
"""The processor's lowest free one. It is taken as a level."""
CPU = {
    **dict.fromkeys(("ENABLE_FAST_MUL", "ENABLE_DIV", "ENABLE_IRQ", "BARREL_SHIFTER"), 1),
    "LATCHED_IRQ": Const(~(1 << IRQ), 32),
}


class SoC(wiring.Component):
    """The accelerator's registers are from 0x80000000 up. All else goes to the port `mem`."""

    def __init__(self, accelerator_verilog: str) -> None:
        self._ports = ports_of(accelerator_verilog, "dstc_accelerator")
        members = {"mem_valid": Out(1), "mem_ready": In(1), "mem_addr": Out(32), "trap": Out(1)}
        members |= {"mem_wdata": Out(32), "mem_wstrb": Out(4), "mem_rdata": In(32)}
        for name, direction, width in self._ports:
            if name.startswith("m_axi_"):
                members[name] = (In if direction == "input" else Out)(width)
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wires = {"clk": ClockSignal(), "rst": ResetSignal()}
        accelerator, adapter = {}, {}
        for name, direction, width in self._ports:
            wire = wires.setdefault(name, getattr(self, name, Signal(width, name=name)))
            accelerator[f"{direction[0]}_{name}"] = wire
            if name.startswith("s_axil_") and not name.endswith("resp"):
                flow = "o" if direction == "input" else "i"
                adapter[f"{flow}_mem_axi_{name.removeprefix('s_axil_')}"] = wire
        m.submodules.accelerator = Instance("dstc_accelerator", **accelerator)

        clock = {"i_clk": ClockSignal(), "i_resetn": ~ResetSignal()}
        request = {name: getattr(self, name) for name in ("mem_addr", "mem_wdata", "mem_wstrb")}
        valid, answered, answer, to_registers = Signal(), Signal(), Signal(32), self.mem_addr[-1]
        m.d.comb += self.mem_valid.eq(valid & ~to_registers)
        m.submodules.cpu = Instance(
            "picorv32",
            **{f"p_{name}": value for name, value in CPU.items()},
            **clock,
            **{f"o_{name}": wire for name, wire in request.items()},
            o_mem_valid=valid,
            i_mem_ready=Mux(to_registers, answered, self.mem_ready),
            i_mem_rdata=Mux(to_registers, answer, self.mem_rdata),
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
