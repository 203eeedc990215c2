"""The SoC's on-chip RAM, with a port for the processor and an AXI4 port for the accelerator."""

from amaranth import Module, Mux, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.bus.axi import master_signature

RAM_BYTES = 128 << 10
DECERR = 0b11
CPU_BUS = wiring.Signature(
    {
        **{"valid": Out(1), "addr": Out(32), "wdata": Out(32), "wstrb": Out(4)},
        **{"ready": In(1), "rdata": In(32)},
    }
)
"""PicoRV32's own. A request with no strobe is a read."""


class SharedRam(wiring.Component):
    """It reads and writes a word of `width` bits a cycle, for the processor first.

    One burst is open each way. A burst outside the RAM is answered with an error.
    """

    def __init__(self, width: int, contents: bytes) -> None:
        size = width // 8
        words = (contents[n : n + size] for n in range(0, len(contents), size))
        self._words = memory.MemoryData(
            shape=width, depth=RAM_BYTES // size, init=[int.from_bytes(w, "little") for w in words]
        )
        self._shift = exact_log2(size)
        super().__init__({"cpu": In(CPU_BUS), "axi": In(master_signature(width))})

    def elaborate(self, platform: object) -> Module:
        m, cpu, axi = Module(), self.cpu, self.axi
        # Nobody reads a word as it is written, so block RAMs need no logic for that.
        m.submodules.words = words = memory.Memory(self._words, attrs={"no_rw_check": 1})
        read, write = words.read_port(), words.write_port(granularity=8)
        part = cpu.addr[2 : self._shift]
        served = Signal()
        m.d.comb += [
            read.en.eq(~axi.rvalid | axi.rready),  # else it holds the beat on offer
            served.eq(cpu.valid & ~cpu.ready & read.en),
            cpu.rdata.eq(read.data.word_select(part, 32)),
            axi.rdata.eq(read.data),
        ]
        m.d.sync += cpu.ready.eq(served)
        self._read_bursts(m, read, served)
        self._write_bursts(m, write, served)
        with m.If(served):
            m.d.comb += [port.addr.eq(cpu.addr[self._shift :]) for port in (read, write)]
            m.d.comb += write.en.eq(cpu.wstrb << 4 * part)
            m.d.comb += write.data.eq(cpu.wdata.replicate(len(write.data) // 32))
        return m

    def _read_bursts(self, m: Module, port: memory.ReadPort, paused: Signal) -> None:
        axi, word, left, outside = self.axi, Signal.like(port.addr), Signal(9), Signal()
        m.d.comb += [axi.arready.eq(left == 0), port.addr.eq(word)]
        with m.If(axi.arvalid & axi.arready):
            m.d.sync += [word.eq(axi.araddr[self._shift :]), left.eq(axi.arlen + 1)]
            m.d.sync += outside.eq(axi.araddr >= RAM_BYTES)
        with m.If(port.en):
            m.d.sync += axi.rvalid.eq(0)
            with m.If(left.any() & ~paused):
                m.d.sync += [axi.rvalid.eq(1), axi.rlast.eq(left == 1)]
                m.d.sync += axi.rresp.eq(Mux(outside, DECERR, 0))
                m.d.sync += [word.eq(word + 1), left.eq(left - 1)]

    def _write_bursts(self, m: Module, port: memory.WritePort, paused: Signal) -> None:
        axi, word, is_open = self.axi, Signal.like(port.addr), Signal()
        m.d.comb += [axi.awready.eq(~is_open & ~axi.bvalid), axi.wready.eq(is_open & ~paused)]
        m.d.comb += [port.addr.eq(word), port.data.eq(axi.wdata)]
        with m.If(axi.awvalid & axi.awready):
            m.d.sync += [word.eq(axi.awaddr[self._shift :]), is_open.eq(1)]
            m.d.sync += axi.bresp.eq(Mux(axi.awaddr >= RAM_BYTES, DECERR, 0))
        with m.If(axi.bready):
            m.d.sync += axi.bvalid.eq(0)
        with m.If(axi.wvalid & axi.wready):
            m.d.comb += port.en.eq(Mux(axi.bresp, 0, axi.wstrb))
            m.d.sync += [word.eq(word + 1), is_open.eq(~axi.wlast), axi.bvalid.eq(axi.wlast)]
