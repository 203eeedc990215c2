"""Issues each instruction to its unit's queue, in order, once it is checked and decoded."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config import Config
from dstc_model.isa import instructions as isa
from dstc_model.isa.registers import Fault

from .checker import UNITS, Checker
from .decoding import (
    LOADS,
    LOADS_OF_C,
    POOLS,
    PRODUCTS,
    copied,
    decode_load,
    decode_product,
    decode_store,
    fields,
    is_any,
    no_finish,
    opcodes,
)
from .fetcher import FETCHED
from .streams import FAULT, FINISH, LAUNCH, LOAD, STORE, product_layout


class Dispatcher(wiring.Component):
    """A bit of `finished` pulses for each load, product or store. A unit with any open is `busy`.

    The job ends, with `done` or with a `fault` found here, only when all earlier work has finished.
    """

    launch: Any
    instruction: stream.Interface
    load: stream.Interface
    product: stream.Interface
    store: stream.Interface
    finished: Any
    busy: Any
    position: Signal
    done: Signal
    fault: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "launch": In(LAUNCH),
                "instruction": In(stream.Signature(FETCHED)),
                "load": Out(stream.Signature(LOAD)),
                "product": Out(stream.Signature(product_layout(config))),
                "store": Out(stream.Signature(STORE)),
                "finished": In(UNITS),
                "busy": Out(UNITS),
                "position": Out(LAUNCH["length"].shape),
                "done": Out(1),
                "fault": Out(FAULT),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m, config = Module(), self._config
        m.submodules.checker = checker = Checker(config)
        wiring.connect(m, wiring.flipped(self.instruction), checker.i)
        m.d.comb += checker.launch.eq(self.launch)
        checked, word, issue = checker.o, checker.o.p.word, checker.o.ready

        finish: Any = Signal(FINISH, init=no_finish(config))
        with m.If(issue & is_any(word, isa.Finish)):
            m.d.sync += copied(finish, fields(isa.Finish, word))
        decode_load(m, config, word, self.load.p)
        decode_product(m, config, word, self.product.p)
        decode_store(m, config, word, self.store.p, finish)
        in_tile, pooling = self._follow_tiles(m, word, issue)
        unfinished = self._count(m, word, issue)

        at_rest, fault = ~self.busy.as_value().any(), checked.p.fault
        with m.If(self._follow_position(m, issue)):
            m.d.comb += self.done.eq(at_rest)
            with m.If(at_rest & (in_tile | pooling)):
                m.d.comb += self.fault.eq(Fault.SEQUENCE)
        with m.Elif(checked.valid & (fault.any() | in_tile & is_any(word, LOADS_OF_C))):
            with m.If(at_rest):
                m.d.comb += self.fault.eq(Mux(fault.any(), fault, Fault.SEQUENCE))
        with m.Elif(checked.valid):
            self._issue(m, checked, unfinished)
        return m

    def _follow_position(self, m: Module, issue: Value) -> Signal:
        """Return whether the whole program has been issued."""
        at_end = Signal()
        following = Signal(len(self.position), init=1)
        with m.If(issue):
            m.d.sync += [self.position.eq(following), following.eq(following + 1)]
        with m.If((self.launch.length == 0) | issue & (following == self.launch.length)):
            m.d.sync += at_end.eq(1)
        return at_end

    def _follow_tiles(self, m: Module, word: Value, issue: Value) -> tuple[Signal, Signal]:
        """Return whether a tile has begun, and whether a POOL holds one."""
        in_tile = Signal()
        with_c = Signal()
        pooling = Signal()
        m.d.comb += self.product.p.with_c.eq(with_c)
        with m.If(issue), m.Switch(word[: isa.OPCODE_BITS]):
            with m.Case(*opcodes(LOADS_OF_C)):
                m.d.sync += [in_tile.eq(1), with_c.eq(1)]
            with m.Case(*opcodes(PRODUCTS)):
                m.d.sync += in_tile.eq(1)
            with m.Case(*opcodes(isa.AnyStore | POOLS)):
                m.d.sync += [in_tile.eq(0), with_c.eq(0), pooling.eq(is_any(word, POOLS))]
        return in_tile, pooling

    def _count(self, m: Module, word: Value, issue: Value) -> dict[str, Signal]:
        """For each unit, the instructions that are issued and not finished."""
        unfinished = {}
        for unit, kinds in ("load", LOADS), ("product", PRODUCTS), ("store", isa.AnyStore):
            unfinished[unit] = count = Signal(range(isa.ANY), name=f"unfinished_{unit}s")
            with m.If((issue & is_any(word, kinds)) != self.finished[unit]):
                m.d.sync += count.eq(Mux(self.finished[unit], count - 1, count + 1))
            m.d.comb += self.busy[unit].eq(count != 0)
        return unfinished

    def _issue(self, m: Module, checked: stream.Interface, unfinished: dict[str, Signal]) -> None:
        """An instruction for two queues goes to both in one cycle."""
        goes_to, ports = checked.p.goes_to, {unit: getattr(self, unit) for unit in unfinished}
        has_room = Cat(port.ready | ~goes_to[unit] for unit, port in ports.items()).all()
        met = Cat(count <= checked.p.allowed[unit] for unit, count in unfinished.items()).all()
        m.d.comb += checked.ready.eq(has_room & met)
        for unit, port in ports.items():
            m.d.comb += port.valid.eq(
                goes_to[unit] & (has_room | ~(goes_to.product & goes_to.store))
            )
