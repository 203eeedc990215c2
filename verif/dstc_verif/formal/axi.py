"""The accelerator's two ports keep AXI's rules, whatever the datapath behind them does."""

from typing import Any

from amaranth import Cat, Mux, Signal, Value

from dstc_hw.accelerator.bus.axi import Master
from dstc_hw.accelerator.bus.registers import Registers
from dstc_hw.logic import named
from dstc_model.config import Config

from .handshake import is_steady
from .monitor import Monitor

PAGE_BITS = 12
INCR = 0b01


class Channel:
    """One of the five channels, picked from a port by the prefix of its signals' names."""

    def __init__(self, port: Any, name: str) -> None:
        self.name = name.upper()
        self.fields = {
            field.removeprefix(name): getattr(port, field)
            for field in port.signature.members
            if field.startswith(name)
        }
        self.valid, self.ready = self.fields.pop("valid"), self.fields.pop("ready")
        self.moves = self.valid & self.ready

    def is_steady(self, monitor: Monitor) -> Value:
        return is_steady(monitor, self.valid, self.ready, Cat(self.fields.values()))

    def is_new(self, monitor: Monitor) -> Any:
        """High in the first cycle of each offer."""
        return self.valid & ~monitor.past(self.valid & ~self.ready)

    def require_handshake(self, monitor: Monitor) -> None:
        monitor.require(f"{self.name} is steady", self.is_steady(monitor))
        monitor.require(f"{self.name} is quiet after reset", ~self.valid, when=~monitor.after(1))
        monitor.cover(f"{self.name} moves after a wait", self.moves & ~self.is_new(monitor))


def master_makes_legal_requests(monitor: Monitor, config: Config) -> None:
    master = monitor.add(Master(config))
    aw, w, ar = (Channel(master.axi, name) for name in ("aw", "w", "ar"))
    for channel in aw, w, ar:
        channel.require_handshake(monitor)
    for channel in aw, ar:
        request, new, width = channel.fields, channel.is_new(monitor), config.bus // 8
        end = request["addr"][:PAGE_BITS] + (request["len"] + 1) * width
        plain = (request["burst"] == INCR) & (1 << request["size"] == width)
        monitor.require("bursts are incrementing and as wide as the bus", plain, when=new)
        monitor.require("no burst is bufferable", ~request["cache"][0], when=new)
        monitor.require("bursts are aligned", request["addr"] & width - 1 == 0, when=new)
        monitor.require("no burst crosses 4 KiB", end <= 1 << PAGE_BITS, when=new)
        monitor.cover(f"{channel.name} ends at 4 KiB", new & (end == 1 << PAGE_BITS))


def master_writes_whole_bursts(monitor: Monitor, config: Config) -> None:
    """It relies on this master's habit of offering an address no later than its data."""
    m = monitor.m
    master = monitor.add(Master(config))
    aw, w = Channel(master.axi, "aw"), Channel(master.axi, "w")
    beats = Signal.like(aw.fields["len"])
    ends, new = w.moves & w.fields["last"], aw.is_new(monitor)
    with m.If(w.moves):
        m.d.sync += beats.eq(beats + 1)
    with m.If(ends):
        m.d.sync += beats.eq(0)

    # The lengths of the bursts whose data is still owed: at most two, the older first.
    owed, older, newer = Signal(2), Signal.like(beats), Signal.like(beats)
    m.d.sync += owed.eq(owed + new - ends)
    with m.If(ends):
        m.d.sync += older.eq(newer)
    with m.If(new):
        m.d.sync += newer.eq(aw.fields["len"])
        with m.If((owed == 0) | (owed == 1) & ends):
            m.d.sync += older.eq(aw.fields["len"])
    monitor.require("addresses run at most one burst ahead", owed <= 2)
    monitor.require("no data comes without an address", (owed != 0) | new, when=w.valid)
    length = named(m, Mux(owed == 0, aw.fields["len"], older), "length")
    monitor.require("WLAST is on beat AWLEN", w.fields["last"] == (beats == length), when=w.valid)
    monitor.cover("a burst of several beats", ends & (beats > 1))
    monitor.cover("two open bursts", owed == 2)
    monitor.cover("a burst finished in a flush", ends & master.flush & (w.fields["strb"] == 0))


def slave_answers_each_request(monitor: Monitor, config: Config) -> None:
    registers = monitor.add(Registers(config))
    aw, w, b, ar, r = (Channel(registers.axi, name) for name in ("aw", "w", "b", "ar", "r"))
    for request in aw, w, ar:
        waited = monitor.past(request.valid & ~request.ready)
        monitor.assume("requests are held until taken", request.valid, when=waited)
    for response in b, r:
        response.require_handshake(monitor)
    for request, response in (aw, b), (w, b), (ar, r):
        waiting = monitor.since(request.moves, stop=response.moves)
        monitor.require(f"{request.name} is taken one at a time", ~waiting, when=request.moves)
        monitor.require(f"{response.name} answers just what was asked", response.valid == waiting)
