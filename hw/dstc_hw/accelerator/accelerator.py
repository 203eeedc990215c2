"""The accelerator's top level, and the life of a job."""

from typing import Any

from amaranth import Module, Mux, ResetInserter, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config import Config
from dstc_model.isa.registers import Fault

from .bus.axi import Master, master_signature
from .bus.registers import LITE, Registers
from .datapath import Datapath
from .words import popcount


class Accelerator(wiring.Component):
    """However a job ends, the datapath goes into reset and the open bursts are finished."""

    s_axil: Any
    m_axi: Any
    irq: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {"s_axil": In(LITE), "m_axi": Out(master_signature(config.bus)), "irq": Out(1)}
        )

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        stopped = Signal(init=1)
        m.submodules.registers = registers = Registers(config)
        m.submodules.master = master = Master(config)
        m.submodules.datapath = datapath = ResetInserter(stopped)(Datapath(config))
        wiring.connect(m, wiring.flipped(self.s_axil), registers.axi)
        wiring.connect(m, master.axi, wiring.flipped(self.m_axi))
        for port in "fetch", "load", "store":
            wiring.connect(m, getattr(datapath, port), getattr(master, port))
        m.d.comb += [
            self.irq.eq(registers.irq),
            datapath.launch.eq(registers.launch),
            master.base.eq(registers.base),
            master.flush.eq(stopped),
        ]
        self._count(m, registers, datapath, stopped)
        self._start_and_stop(m, registers, master, datapath, stopped)
        return m

    def _count(self, m: Module, registers: Registers, datapath: Datapath, stopped: Signal) -> None:
        events, axi, beat_bytes = registers.events, self.m_axi, self._config.bus // 8
        with m.If(~stopped):
            m.d.sync += registers.position.eq(datapath.position)
            m.d.comb += events.cycles.eq(1)
            m.d.comb += [
                events[name].eq(datapath.events[name]) for name, _ in datapath.events.shape()
            ]
        m.d.comb += [
            events.bytes_read.eq(Mux(axi.rvalid & axi.rready, beat_bytes, 0)),
            events.bytes_written.eq(Mux(axi.wvalid & axi.wready, popcount(m, axi.wstrb), 0)),
        ]

    def _start_and_stop(
        self, m: Module, registers: Registers, master: Master, datapath: Datapath, stopped: Signal
    ) -> None:
        command = registers.command
        status = registers.status
        abandoned = Signal()
        with m.If(command.acknowledge):
            m.d.sync += status.done.eq(0)
        with m.If(~status.busy):
            with m.If(command.start):
                m.d.sync += [status.eq(0), status.busy.eq(1), stopped.eq(0), abandoned.eq(0)]
        with m.Elif(~stopped):
            fault = Mux(master.write_error, Fault.WRITE, datapath.fault)
            m.d.sync += [status.fault.eq(fault), stopped.eq(datapath.done | fault.any())]
        with m.Elif(~master.reading & ~master.writing):
            m.d.sync += [status.busy.eq(0), status.done.eq(~abandoned)]
        with m.If(command.reset):
            m.d.sync += [status.done.eq(0), status.fault.eq(0), stopped.eq(1), abandoned.eq(1)]
