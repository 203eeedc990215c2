"""A pipeline with a handshake, written stage by stage. One that never stalls uses `delayed`."""

from collections.abc import Sequence
from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config.queues import SKID

from .logic import named, split_lowest, transfer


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

    @property
    def moves_on(self) -> Value:
        """High in the cycle in which an item leaves the latest stage."""
        return Value.cast(self._valid & self._ready)

    def register(self, **fields: Any) -> Value:
        """Add a stage that also holds these values, or lists of them. Return its enable."""
        self._stage += 1
        m, valid, ready = self._m, self._signal("valid"), self._signal("ready")
        m.d.comb += self._ready.eq(~valid | ready)
        with m.If(self._ready):
            m.d.sync += valid.eq(self._valid)
        enable = named(m, self.moves_on, f"s{self._stage}_enable")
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

    def skid_into(self, sink: stream.Interface, **fields: Any) -> None:
        """End in a stream through one more stage, at which `ready` stops on its way back."""
        self._stage += 1
        self.let(**fields)
        self.into(last := new_stream(sink.p.shape(), "last"))
        head = queued(self._m, "skid", last)
        self._m.d.comb += [sink.p.eq(head.p), sink.valid.eq(head.valid), head.ready.eq(sink.ready)]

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


class Queue(wiring.Component):
    """A FIFO of two or more words, with a latency of 1, and every output straight from a register.

    So no combinational path runs through it, either way. One of two words is a skid stage.
    """

    i: stream.Interface
    o: stream.Interface

    def __init__(self, width: int, depth: int) -> None:
        self._width, self._depth = width, depth
        super().__init__({"i": In(stream.Signature(width)), "o": Out(stream.Signature(width))})

    def elaborate(self, platform: object) -> Module:
        m, i, o, behind = Module(), self.i, self.o, self._depth - 1
        waiting = Signal()  # some word is behind the head
        has_room = Signal(init=1)
        head = Signal(self._width, reset_less=True)
        oldest = Signal(range(behind))
        free = Signal(range(behind))
        words: memory.Memory = memory.Memory(shape=self._width, depth=behind, init=[])
        m.submodules.words = words
        write, read = words.write_port(), words.read_port(domain="comb")
        m.d.comb += [i.ready.eq(has_room), o.p.eq(head), read.addr.eq(oldest)]
        m.d.comb += [write.en.eq(transfer(i) & o.valid), write.addr.eq(free), write.data.eq(i.p)]

        advances = named(m, ~o.valid | o.ready, "advances")
        with m.If(advances):
            m.d.sync += o.valid.eq(waiting | i.valid)
        with m.If(advances & (waiting | i.valid)):
            m.d.sync += head.eq(Mux(waiting, read.data, i.p))

        pushes = named(m, transfer(i) & (waiting | ~advances), "pushes")
        pops = named(m, waiting & advances, "pops")
        next_oldest, next_free = (Mux(each == behind - 1, 0, each + 1) for each in (oldest, free))
        with m.If(pushes):
            m.d.sync += free.eq(next_free)
        with m.If(pops):
            m.d.sync += oldest.eq(next_oldest)
        with m.If(pushes != pops):
            m.d.sync += waiting.eq(pushes | (next_oldest != free))
            m.d.sync += has_room.eq(pops | (next_free != oldest))
        return m


def queued(m: Module, name: str, source: Any, depth: int = SKID) -> stream.Interface:
    """The far end of a `Queue` that `source` fills."""
    m.submodules[name] = queue = Queue(len(Value.cast(source.p)), depth)
    head = new_stream(source.p.shape(), name)
    for sender, receiver in (source, queue.i), (queue.o, head):
        m.d.comb += [receiver.p.eq(sender.p), receiver.valid.eq(sender.valid)]
        m.d.comb += sender.ready.eq(receiver.ready)
    return head
