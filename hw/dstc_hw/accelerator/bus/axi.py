"""The AXI4 master. It stays out of the job's reset, so that open bursts always get finished."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.streams import ADDRESS_BITS, LINE_SHIFT, READ_PORT, SPAN, WRITE_PORT
from dstc_hw.logic import named, transfer
from dstc_hw.pipeline import StreamBlock, new_stream, queued
from dstc_model.config.queues import BURST_LINES, OPEN_BURSTS, OPEN_WRITES
from dstc_model.isa.memory import LINE_BITS

INCREMENT = 0b01
NOT_BUFFERABLE = 0b0010
"""Normal, non-cacheable memory, of which only the final destination may answer a write."""


def master_signature(width: int) -> wiring.Signature:
    request = {
        "id": 1,
        "addr": ADDRESS_BITS,
        "len": 8,
        "size": 3,
        "burst": 2,
        "cache": 4,
        "prot": 3,
    }
    return bus_signature(
        aw=request,
        w={"data": width, "strb": width // 8, "last": 1},
        b={"id": 1, "resp": 2},
        ar=request,
        r={"id": 1, "data": width, "resp": 2, "last": 1},
    )


def bus_signature(**channels: dict[str, int]) -> wiring.Signature:
    """AXI's five channels under their usual names, as the master sees them."""
    members: dict[str, wiring.Member] = {}
    for channel, fields in channels.items():
        flow = In if channel in ("b", "r") else Out
        members |= {channel + name: flow(bits) for name, bits in (fields | {"valid": 1}).items()}
        members[f"{channel}ready"] = flow(1).flip()
    return wiring.Signature(members)


class Bursts(StreamBlock):
    """Cuts spans into bursts."""

    def __init__(self) -> None:
        super().__init__(SPAN, SPAN)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        rest: Any = Signal(SPAN)
        room = BURST_LINES - rest.address[: exact_log2(BURST_LINES)]
        m.d.comb += [
            self.i.ready.eq(rest.lines == 0),
            self.o.valid.eq(rest.lines != 0),
            self.o.p.address.eq(rest.address),
            self.o.p.lines.eq(Mux(rest.lines < room, rest.lines, room)),
        ]
        with m.If(transfer(self.i)):
            m.d.sync += rest.eq(self.i.p)
        with m.Elif(transfer(self.o)):
            m.d.sync += rest.address.eq(rest.address + self.o.p.lines)
            m.d.sync += rest.lines.eq(rest.lines - self.o.p.lines)
        return m


class Master(wiring.Component):
    """Reads for `fetch` and `load`, in order under one ID, and writes for `store`.

    Their addresses count from `base`. While `flush` is high no burst starts, read data is dropped,
    and the rest of an open write goes out with no strobe set.
    """

    axi: Any
    fetch: Any
    load: Any
    store: Any
    base: Signal
    flush: Signal
    reading: Signal
    writing: Signal
    write_error: Signal

    def __init__(self, width: int) -> None:
        self._width, self._beats = width, LINE_BITS // width
        super().__init__(
            {
                "axi": Out(master_signature(width)),
                "fetch": In(READ_PORT),
                "load": In(READ_PORT),
                "store": In(WRITE_PORT),
                "base": In(ADDRESS_BITS),
                "flush": In(1),
                "reading": Out(1),
                "writing": Out(1),
                "write_error": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        bursts = {}
        for name in "fetch", "load":
            m.submodules[f"{name}_bursts"] = cutter = ResetInserter(self.flush)(Bursts())
            span = getattr(self, name).span
            wiring.connect(m, wiring.flipped(span), cutter.i)
            m.d.comb += cutter.i.p.address.eq(self.base[LINE_SHIFT:] + span.p.address)
            bursts[name] = cutter.o
        self._read(m, bursts["fetch"], bursts["load"])
        self._write(m)
        return m

    def _request(self, m: Module, channel: str, address: Any, lines: Any, start: Any) -> None:
        def port(name: str) -> Any:
            return getattr(self.axi, channel + name)

        m.d.comb += [
            port("size").eq(exact_log2(self._width // 8)),
            port("burst").eq(INCREMENT),
            port("cache").eq(NOT_BUFFERABLE),
        ]
        with m.If(start):
            m.d.sync += [
                port("valid").eq(1),
                port("addr").eq(address << LINE_SHIFT),
                port("len").eq(lines * self._beats - 1),
            ]
        with m.Elif(port("ready")):
            m.d.sync += port("valid").eq(0)

    def _read(self, m: Module, fetch: stream.Interface, load: stream.Interface) -> None:
        axi, asked = self.axi, new_stream(1, "asked")
        for_fetch = queued(m, "open_reads", asked, OPEN_BURSTS)
        free = (~axi.arvalid | axi.arready) & asked.ready & ~self.flush
        m.d.comb += [
            fetch.ready.eq(free),
            load.ready.eq(free & ~fetch.valid),
            asked.valid.eq(free & (fetch.valid | load.valid)),
            asked.p.eq(fetch.valid),
            self.reading.eq(for_fetch.valid),
        ]
        burst = data.View(SPAN, Mux(fetch.valid, fetch.p, load.p))
        self._request(m, "ar", burst.address, burst.lines, asked.valid)

        line = Signal(LINE_BITS, reset_less=True)
        beat = Signal(range(self._beats))
        full = Signal()
        error = Signal()
        fetched = Signal()
        for port, own in (self.fetch.line, fetched), (self.load.line, ~fetched):
            m.d.comb += [port.valid.eq(full & own), port.p.data.eq(line), port.p.error.eq(error)]
        # Fetch asks only for what it has room for.
        m.d.comb += axi.rready.eq(~full | fetched | self.load.line.ready)
        with m.If(axi.rready):
            m.d.sync += full.eq(0)
        with m.If(axi.rvalid & axi.rready):
            m.d.comb += for_fetch.ready.eq(axi.rlast)
            m.d.sync += [
                line.eq(Cat(line[self._width :], axi.rdata)),
                error.eq(axi.rresp[1] | error & (beat != 0)),
                full.eq(beat == self._beats - 1),
                fetched.eq(for_fetch.p),
                beat.eq(beat + 1),
            ]
        with m.If(self.flush):
            m.d.sync += full.eq(0)

    def _open_writes(self, m: Module, wanted: Signal) -> tuple[Value, Value]:
        """A line that no open burst wants opens one. Return whether it does, and of what length."""
        axi, line, opened = self.axi, self.store.line, new_stream(1, "opened")
        ends_store = queued(m, "open_writes", opened, OPEN_WRITES)
        address = named(m, self.base[LINE_SHIFT:] + line.p.address, "write_address")
        room = named(m, ~address[: exact_log2(BURST_LINES)], "room")
        fits = named(m, line.p.more <= room, "fits")
        lines = named(m, Mux(fits, line.p.more[: len(room)], room) + 1, "burst_lines")
        free = (wanted == 0) & ~axi.awvalid & opened.ready & ~self.flush
        m.d.comb += [
            opened.valid.eq(line.valid & free),
            opened.p.eq(line.p.last & fits),
            axi.bready.eq(1),
            ends_store.ready.eq(axi.bvalid),
            self.store.acknowledged.eq(axi.bvalid & ends_store.p),
            self.writing.eq(ends_store.valid),
            self.write_error.eq(axi.bvalid & axi.bresp[1]),
        ]
        self._request(m, "aw", address, lines, opened.valid)
        return opened.valid, lines

    def _write(self, m: Module) -> None:
        axi, line = self.axi, self.store.line
        wanted = Signal(range(BURST_LINES + 1))
        opens, lines = self._open_writes(m, wanted)
        owed = named(m, Mux(opens, lines, wanted), "owed")

        held = Signal(LINE_BITS, reset_less=True)
        strobes = Signal(LINE_BITS // 8)
        beat = Signal(range(self._beats))
        last_line = Signal()
        last_beat = beat == self._beats - 1
        m.d.comb += [
            axi.wdata.eq(held),
            axi.wstrb.eq(strobes),
            axi.wlast.eq(last_line & last_beat),
            line.ready.eq((opens | wanted.any()) & (~axi.wvalid | axi.wready & last_beat)),
        ]
        m.d.sync += wanted.eq(owed)
        with m.If(axi.wvalid & axi.wready):
            m.d.sync += [held.eq(held >> self._width), strobes.eq(strobes >> self._width // 8)]
            m.d.sync += [beat.eq(beat + 1), axi.wvalid.eq(~last_beat)]
        with m.If(line.ready & (line.valid | self.flush)):
            m.d.sync += [
                held.eq(line.p.data),
                strobes.eq(Mux(self.flush, 0, line.p.strobes)),
                last_line.eq(owed == 1),
                wanted.eq(owed - 1),
                axi.wvalid.eq(1),
            ]
