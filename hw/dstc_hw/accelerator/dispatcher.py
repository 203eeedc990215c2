"""Decodes and checks each instruction, and issues it to its unit's queue, in order."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import transfer
from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.queues import DISPATCH_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.activation import unbounded
from dstc_model.isa.memory import LINE_BYTES, store_lines
from dstc_model.isa.registers import Fault

from .fetcher import FETCHED
from .streams import LAUNCH, LINE_SHIFT, LOAD, STORE, product_layout, word_layout

UNITS = data.StructLayout({"load": 1, "product": 1, "store": 1})
TILE_ENDS = isa.Store.opcode, isa.StoreClip.opcode, isa.Pool.opcode


def _as(kind: type[isa.Instruction], word: Value) -> Any:
    return data.View(word_layout(len(word), isa.FIELDS[kind]), word)


class Dispatcher(wiring.Component):
    """A unit pulses its bit of `finished` for each instruction, and is `busy` until the last one.

    The job ends, with `done` or with a `fault` found here, only when all earlier work has finished.
    """

    launch: Any
    instruction: stream.Interface
    load: stream.Interface
    product: stream.Interface
    store: stream.Interface
    finished: Any
    writing: Signal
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
                "writing": In(1),
                "busy": Out(UNITS),
                "position": Out(LAUNCH["length"].shape),
                "done": Out(1),
                "fault": Out(range(len(Fault))),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        p = Pipeline(m, self.instruction)
        p.register()
        p.register(fault=self._check(m, p.word, p.error))
        p.check_stages(DISPATCH_STAGES)
        issue = Signal()
        in_tile = Signal()
        with_c = Signal()
        pooling = Signal()
        valid, opcode = p.end(issue), p.word[: isa.OPCODE_BITS]

        unfinished = {}
        for unit, _ in UNITS:
            port = getattr(self, unit)
            issued = transfer(port) & ~port.p.last if port is self.product else transfer(port)
            unfinished[unit] = count = Signal(range(isa.ANY), name=f"unfinished_{unit}s")
            m.d.sync += count.eq(count + issued - self.finished[unit])
            m.d.comb += self.busy[unit].eq((count != 0) | self.writing & (port is self.store))
        at_rest = ~self.busy.as_value().any()

        self._decode(m, p.word, with_c)
        with m.If(self.position == self.launch.length):
            m.d.comb += self.done.eq(at_rest)
            with m.If(at_rest & (in_tile | pooling)):
                m.d.comb += self.fault.eq(Fault.SEQUENCE)
        with m.Elif(valid & (p.fault.any() | in_tile & (opcode == isa.LoadC.opcode))):
            with m.If(at_rest):
                m.d.comb += self.fault.eq(Mux(p.fault.any(), p.fault, Fault.SEQUENCE))
        with m.Elif(valid), m.Switch(opcode):
            with m.Case(isa.Load.opcode, isa.LoadIf.opcode, isa.LoadC.opcode):
                m.d.comb += [self.load.valid.eq(1), issue.eq(self.load.ready)]
                with m.If(issue & self.load.p.c):
                    m.d.sync += [in_tile.eq(1), with_c.eq(1)]
            with m.Case(isa.SpWMMA.opcode, isa.SpConv.opcode):
                m.d.comb += [self.product.valid.eq(1), issue.eq(self.product.ready)]
                m.d.sync += in_tile.eq(1)
            with m.Case(*TILE_ENDS):
                m.d.comb += issue.eq(self.product.ready & self.store.ready)
                m.d.comb += [self.product.valid.eq(issue), self.store.valid.eq(issue)]
                with m.If(issue):
                    m.d.sync += [in_tile.eq(0), with_c.eq(0), pooling.eq(self.store.p.pools)]
            with m.Case(isa.Row.opcode):
                m.d.comb += [self.store.valid.eq(1), issue.eq(self.store.ready)]
            with m.Case(isa.Wait.opcode):
                wait = _as(isa.Wait, p.word)
                met = (unfinished["load"] <= wait.loads) & (unfinished["product"] <= wait.products)
                m.d.comb += issue.eq(met & ~(wait.stores & self.busy.store))
            with m.Default():
                m.d.comb += issue.eq(1)
        m.d.sync += self.position.eq(self.position + issue)
        return m

    def _check(self, m: Module, word: Value, read_error: Value) -> Signal:
        """The faults that show in an instruction alone. Later assignments win."""
        config = self._config
        fault = Signal(range(len(Fault)))

        def refuse(condition: Any, cause: Fault) -> None:
            with m.If(condition):
                m.d.comb += fault.eq(cause)

        def check(kind: type[isa.Instruction], own: Any) -> None:
            if kind is isa.Target:
                targets = (isa.encode(isa.Target.of(config, each)) for each in isa.VERSIONS)
                refuse(~word.matches(*(int.from_bytes(t, "little") for t in targets)), Fault.TARGET)
            elif kind is isa.Load:
                refuse(own.pad > max(isa.Pad), Fault.SCRATCHPAD)
            elif kind is isa.SpConv:
                past = (own.shift >= 2 * config.tile) | own.mask[config.tile :].any()
                refuse(past, Fault.INSTRUCTION)
            elif kind is isa.Row:
                refuse((own.row >= config.tile) | (own.source >= config.tile), Fault.INSTRUCTION)
                if config.dtype.floating:
                    refuse(Cat(own.shift, own.multiplier, own.zero).any(), Fault.INSTRUCTION)
            elif kind in (isa.Store, isa.StoreClip):
                most = Mux(
                    own.encode, *(LINE_BYTES * store_lines(config, e) for e in (True, False))
                )
                refuse(own.address < self.launch.output_start, Fault.OUTPUT)
                refuse(own.address + most > self.launch.output_end, Fault.OUTPUT)
            if issubclass(kind, isa.LineAddressed):
                refuse(own.address[:LINE_SHIFT].any(), Fault.ALIGNMENT)
            refuse((word & isa.RESERVED_BITS[kind]).any(), Fault.INSTRUCTION)

        with m.Switch(word[: isa.OPCODE_BITS]):
            for opcode, kind in isa.KINDS.items():
                with m.Case(opcode):
                    check(kind, _as(kind, word))
            with m.Default():
                m.d.comb += fault.eq(Fault.INSTRUCTION)
        refuse(read_error, Fault.READ)
        return fault

    def _decode(self, m: Module, word: Value, with_c: Value) -> None:
        """What each queue would get from this instruction."""
        load, product, store, tile = self.load.p, self.product.p, self.store.p, self._config.tile
        bounds, (least, most) = store.detail.bounds, unbounded(self._config.dtype)

        def copy(target: Any, kind: type[isa.Instruction]) -> Any:
            """The fields that have the same name on both sides."""
            source = _as(kind, word)
            for name, *_ in isa.FIELDS[kind]:
                if name in target.shape().members:
                    m.d.comb += target[name].eq(source[name][LINE_SHIFT * (name == "address") :])
            return source

        m.d.comb += [product.with_c.eq(with_c), bounds.low.eq(least), bounds.high.eq(most)]
        m.d.comb += product.last.eq(word[: isa.OPCODE_BITS].matches(*TILE_ENDS))
        with m.Switch(word[: isa.OPCODE_BITS]):
            with m.Case(isa.Load.opcode):
                copy(load, isa.Load)
            with m.Case(isa.LoadIf.opcode):
                copy(load, isa.LoadIf)
                m.d.comb += [load.pad.eq(isa.Pad.B), load.filtered.eq(1)]
            with m.Case(isa.LoadC.opcode):
                copy(load, isa.LoadC)
                m.d.comb += load.c.eq(1)
            with m.Case(isa.SpWMMA.opcode):
                own = copy(product, isa.SpWMMA)
                m.d.comb += product.slots.eq(Cat(own.a, own.a, own.b))
                m.d.comb += [product.shift.eq(own.pad * tile), product.mask.eq(-1)]
            with m.Case(isa.SpConv.opcode):
                own = copy(product, isa.SpConv)
                m.d.comb += product.slots.eq(Cat(own.a0, own.a1, own.b))
            with m.Case(isa.Store.opcode):
                with m.If(copy(store, isa.Store).relu):
                    m.d.comb += bounds.low.eq(0)
            with m.Case(isa.StoreClip.opcode):
                copy(store, isa.StoreClip)
                copy(bounds, isa.StoreClip)
            with m.Case(isa.Row.opcode):
                copy(store.detail.row, isa.Row)
                m.d.comb += store.sets_row.eq(1)
            with m.Case(isa.Pool.opcode):
                m.d.comb += store.pools.eq(1)
