"""A pipeline with a handshake, written stage by stage. One that never stalls uses `delayed`."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, fifo, stream, wiring
from amaranth.lib.wiring import In, Out

from .logic import named, split_lowest


class Pipeline:
    """Fields are attributes, always of the latest stage, and travel on until nothing reads them.

    A stage moves whenever the next one has room, so bubbles close up. Arrays become lists.
    """

    def __init__(self, m: Module, source: stream.Interface) -> None:
        self._m, self._stage, self._checked = m, 0, 0
        self._valid: Value = source.valid
        self._ready: Any = source.ready
        self._fields: dict[str, Any] = {}
        if isinstance(source.p, data.View):
            self._fields = {name: _listed(source.p[name]) for name, _ in source.p.shape()}

    def __getattr__(self, name: str) -> Any:
        return self._fields[name]

    @property
    def valid(self) -> Value:
        return self._valid

    def register(self, **fields: Any) -> Value:
        """Add a stage that also holds these values, or lists of them. Return its enable."""
        self._stage += 1
        m, valid, ready = self._m, self._signal("valid"), self._signal("ready")
        m.d.comb += self._ready.eq(~valid | ready)
        with m.If(self._ready):
            m.d.sync += valid.eq(self._valid)
        enable = named(m, self._valid & self._ready, f"s{self._stage}_enable")
        with m.If(enable):
            self._fields = {k: self._hold(k, v) for k, v in (self._fields | fields).items()}
        self._valid, self._ready = valid, ready
        return enable

    def read(self, ports: Any, addresses: Sequence[Any], when: Any = 1, **fields: Any) -> list[Any]:
        """Add a stage that reads an address from each RAM, and return their words.

        A RAM gives its word for one cycle only, so a stage that waits reads it again.
        """
        m, offered, free = self._m, self._valid, self._ready
        enable = self.register(**fields)
        for port, address in zip(ports, addresses, strict=True):
            held = Signal(len(port.addr), name=f"s{self._stage}_address", reset_less=True)
            with m.If(enable):
                m.d.sync += held.eq(address)
            m.d.comb += port.en.eq((offered | ~free) & when)
            m.d.comb += port.addr.eq(Mux(free, address, held))
        return [port.data for port in ports]

    def let(self, **fields: Any) -> None:
        """Name values within this stage, such as what a RAM has just read."""
        self._fields |= fields

    def forget(self, *names: str) -> None:
        for name in names:
            del self._fields[name]

    def only_if(self, condition: Value) -> None:
        """Drop the items for which this is false."""
        ready = self._signal("kept_ready")
        self._m.d.comb += self._ready.eq(ready | ~condition)
        self._valid, self._ready = self._valid & condition, ready

    def for_each(self, bits: Value, **fields: Any) -> tuple[Signal, Value]:
        """Add a stage that repeats each item for each of its set bits, or once if there is none.

        Return that bit alone, and whether it is the item's last.
        """
        m, rest = self._m, Signal(len(bits), name=f"s{self._stage + 1}_rest", reset_less=True)
        enable, ready = self.register(**fields), self._signal("each_ready")
        lowest, others = split_lowest(m, rest)
        last = named(m, others == 0, f"s{self._stage}_last")
        m.d.comb += self._ready.eq(ready & last)
        with m.If(enable):
            m.d.sync += rest.eq(bits)
        with m.Elif(self._valid & ready):
            m.d.sync += rest.eq(others)
        self._ready = ready
        return lowest, last

    def end(self, ready: Any) -> Value:
        """Say when the last stage may move, and return whether it holds an item."""
        self._m.d.comb += self._ready.eq(ready)
        return self._valid

    def into(self, sink: stream.Interface) -> None:
        """End in a stream, whose payload takes the fields of the same names."""
        for name, _ in sink.p.shape():
            port, value = _listed(sink.p[name]), self._fields[name]
            pairs = zip(port, value, strict=True) if isinstance(port, list) else [(port, value)]
            self._m.d.comb += [target.eq(each) for target, each in pairs]
        self._m.d.comb += sink.valid.eq(self.end(sink.ready))

    def check_stages(self, declared: int) -> None:
        """Raise unless so many stages were added since the last check: a model counts on them."""
        added, self._checked = self._stage - self._checked, self._stage
        if added != declared:
            raise ValueError(f"{added} stages were built where config/queues.py has {declared}")

    def _signal(self, name: str) -> Signal:
        return Signal(name=f"s{self._stage}_{name}")

    def _hold(self, name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [self._hold(f"{name}{n}", each) for n, each in enumerate(value)]
        held = Signal(value.shape(), name=f"s{self._stage}_{name}", reset_less=True)
        self._m.d.sync += held.eq(value)
        return held


def _listed(field: Any) -> Any:
    shape = field.shape()
    return [field[n] for n in range(shape.length)] if isinstance(shape, data.ArrayLayout) else field


class StreamBlock(wiring.Component):
    """A block that takes the stream `i` and gives the stream `o`, beside any other ports."""

    i: stream.Interface
    o: stream.Interface

    def __init__(self, i: data.Layout, o: data.Layout, **ports: wiring.Member) -> None:
        super().__init__({"i": In(stream.Signature(i)), "o": Out(stream.Signature(o)), **ports})


class Stage(StreamBlock):
    """A `Pipeline` of one stage as a block of its own, which the area report lists apart."""

    def __init__(self, layout: data.Layout) -> None:
        super().__init__(layout, layout)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        p = Pipeline(m, self.i)
        p.forget(*(name for name, _ in self.i.p.shape()))
        p.register(held=Value.cast(self.i.p))
        m.d.comb += [self.o.p.eq(p.held), self.o.valid.eq(p.end(self.o.ready))]
        return m


def new_stream(layout: Any, name: str) -> stream.Interface:
    return stream.Signature(layout).create(path=(name,))


def staged(m: Module, name: str, source: Any, count: int) -> Any:
    """The far end of so many `Stage`s that `source` fills."""
    for number in range(count):
        m.submodules[f"{name}_{number}"] = stage = Stage(source.p.shape())
        wiring.connect(m, source, stage.i)
        source = stage.o
    return source


def queued(m: Module, name: str, source: Any, depth: int) -> stream.Interface:
    """The far end of a FIFO that `source` fills."""
    m.submodules[name] = queue = fifo.SyncFIFO(width=len(Value.cast(source.p)), depth=depth)
    head = new_stream(source.p.shape(), name)
    m.d.comb += [
        queue.w_data.eq(source.p),
        queue.w_en.eq(source.valid),
        source.ready.eq(queue.w_rdy),
        head.p.eq(queue.r_data),
        head.valid.eq(queue.r_rdy),
        queue.r_en.eq(head.ready),
    ]
    return head
