"""The AXI4 master. It stays out of the job's reset, so that open bursts always get finished."""

from typing import Any

from amaranth import Cat, Module, Mux, ResetInserter, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.accelerator.streams import (
    ADDRESS_BITS,
    LINE_SHIFT,
    SPAN,
    read_port,
    segment_shift,
    write_port,
)
from dstc_hw.logic import named, transfer
from dstc_hw.pipeline import StreamBlock, new_stream, queued
from dstc_model.config import Config
from dstc_model.config.queues import BURST_LINES, OPEN_BURSTS, OPEN_WRITES
from dstc_model.isa.widths import line_segments, segment_bits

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

    def __init__(self, config: Config) -> None:
        self._config, self._width = config, config.bus
        self._beats = segment_bits(config) // config.bus
        super().__init__(
            {
                "axi": Out(master_signature(config.bus)),
                "fetch": In(read_port(config)),
                "load": In(read_port(config)),
                "store": In(write_port(config)),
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

    def _request(self, m: Module, channel: str, address: Any, segments: Any, start: Any) -> None:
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
                port("addr").eq(address),
                port("len").eq(segments * self._beats - 1),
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
        segments = burst.lines * line_segments(self._config)
        self._request(m, "ar", burst.address.shift_left(LINE_SHIFT), segments, asked.valid)

        held = Signal(segment_bits(self._config), reset_less=True)
        beat = Signal(range(self._beats))
        full = Signal()
        error = Signal()
        fetched = Signal()
        for port, own in (self.fetch.segment, fetched), (self.load.segment, ~fetched):
            m.d.comb += [port.valid.eq(full & own), port.p.data.eq(held), port.p.error.eq(error)]
        # Fetch asks only for what it has room for.
        m.d.comb += axi.rready.eq(~full | fetched | self.load.segment.ready)
        with m.If(axi.rready):
            m.d.sync += full.eq(0)
        with m.If(axi.rvalid & axi.rready):
            m.d.comb += for_fetch.ready.eq(axi.rlast)
            m.d.sync += [
                held.eq(Cat(held[self._width :], axi.rdata)),
                error.eq(axi.rresp[1] | error & (beat != 0)),
                full.eq(beat == self._beats - 1),
                fetched.eq(for_fetch.p),
                beat.eq(beat + 1),
            ]
        with m.If(self.flush):
            m.d.sync += full.eq(0)

    def _open_writes(self, m: Module, wanted: Signal, room: Value) -> tuple[Value, Value]:
        """A segment that no open burst wants opens one. Return whether it does, and the length."""
        segment, shift = self.store.segment, segment_shift(self._config)
        base = self.base[LINE_SHIFT:].shift_left(LINE_SHIFT - shift)
        address = named(m, base + segment.p.address, "write_address")
        most = named(m, ~address[: len(wanted) - 1], "most")
        more = Mux(segment.p.more <= most, segment.p.more[: len(most)], most)
        length = named(m, more + 1, "burst_segments")
        free = (wanted == 0) & ~self.axi.awvalid & room & ~self.flush
        opens = named(m, segment.valid & free, "opens")
        self._request(m, "aw", address.shift_left(shift), length, opens)
        return opens, length

    def _write(self, m: Module) -> None:
        axi, segment, sent = self.axi, self.store.segment, new_stream(1, "sent")
        wanted = Signal(range(BURST_LINES * line_segments(self._config) + 1))
        opens, length = self._open_writes(m, wanted, sent.ready)
        owed = named(m, Mux(opens, length, wanted), "owed")

        held = Signal(len(segment.p.data), reset_less=True)
        strobes = Signal(len(segment.p.strobes))
        beat = Signal(range(self._beats))
        ends_burst = Signal()
        last_beat = beat == self._beats - 1
        m.d.comb += [
            axi.wdata.eq(held),
            axi.wstrb.eq(strobes),
            axi.wlast.eq(ends_burst & last_beat),
            segment.ready.eq((opens | wanted.any()) & (~axi.wvalid | axi.wready & last_beat)),
        ]
        m.d.sync += wanted.eq(owed)
        with m.If(axi.wvalid & axi.wready):
            m.d.sync += [held.eq(held >> self._width), strobes.eq(strobes >> self._width // 8)]
            m.d.sync += [beat.eq(beat + 1), axi.wvalid.eq(~last_beat)]
        with m.If(segment.ready & (segment.valid | self.flush)):
            m.d.comb += sent.valid.eq(owed == 1)
            m.d.sync += [
                held.eq(segment.p.data),
                strobes.eq(Mux(self.flush, 0, segment.p.strobes)),
                ends_burst.eq(sent.valid),
                wanted.eq(owed - 1),
                axi.wvalid.eq(1),
            ]

        ends_store = queued(m, "open_writes", sent, OPEN_WRITES)
        m.d.comb += [
            sent.p.eq(segment.p.last),
            axi.bready.eq(1),
            ends_store.ready.eq(axi.bvalid),
            self.store.acknowledged.eq(axi.bvalid & ends_store.p),
            self.writing.eq(ends_store.valid | wanted.any()),
            self.write_error.eq(axi.bvalid & axi.bresp[1]),
        ]
