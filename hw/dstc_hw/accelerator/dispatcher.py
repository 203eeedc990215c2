"""Issues each instruction to its unit's queue, in order, once it is checked and decoded."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.pipeline import Pipeline
from dstc_model.config import Config
from dstc_model.config.queues import DISPATCH_STAGES
from dstc_model.isa import instructions as isa
from dstc_model.isa.registers import Fault

from .checking import check
from .decoding import (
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

UNITS = data.StructLayout({"load": 1, "product": 1, "store": 1})
_LOADS_OF_C = isa.LoadC | isa.LoadBias
_LOADS = _LOADS_OF_C | isa.Load | isa.LoadIf | isa.LoadAll | isa.LoadPlain | isa.LoadVector
_PRODUCTS = isa.SpWMMA | isa.SpConv | isa.SpGather
_POOLS = isa.Pool | isa.PoolRows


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
        p = Pipeline(m, self.instruction)
        p.register()
        check(m, config, p, self.launch)
        p.check_stages(DISPATCH_STAGES)
        issue = Signal()
        valid, word = p.end(issue), p.word
        m.d.sync += self.position.eq(self.position + issue)

        finish: Any = Signal(FINISH, init=no_finish(config))
        with m.If(issue & is_any(word, isa.Finish)):
            m.d.sync += copied(finish, fields(isa.Finish, word))
        decode_load(m, config, word, self.load.p)
        decode_product(m, config, word, self.product.p)
        decode_store(m, config, word, self.store.p, finish)
        in_tile, pooling = self._follow_tiles(m, word, issue)
        unfinished = self._count(m, word, issue)

        at_rest = ~self.busy.as_value().any()
        with m.If(self.position == self.launch.length):
            m.d.comb += self.done.eq(at_rest)
            with m.If(at_rest & (in_tile | pooling)):
                m.d.comb += self.fault.eq(Fault.SEQUENCE)
        with m.Elif(valid & (p.fault.any() | in_tile & is_any(word, _LOADS_OF_C))):
            with m.If(at_rest):
                m.d.comb += self.fault.eq(Mux(p.fault.any(), p.fault, Fault.SEQUENCE))
        with m.Elif(valid):
            self._issue(m, word, issue, unfinished)
        return m

    def _follow_tiles(self, m: Module, word: Value, issue: Value) -> tuple[Signal, Signal]:
        """Return whether a tile has begun, and whether a POOL holds one."""
        in_tile = Signal()
        with_c = Signal()
        pooling = Signal()
        m.d.comb += self.product.p.with_c.eq(with_c)
        with m.If(issue), m.Switch(word[: isa.OPCODE_BITS]):
            with m.Case(*opcodes(_LOADS_OF_C)):
                m.d.sync += [in_tile.eq(1), with_c.eq(1)]
            with m.Case(*opcodes(_PRODUCTS)):
                m.d.sync += in_tile.eq(1)
            with m.Case(*opcodes(isa.AnyStore | _POOLS)):
                m.d.sync += [in_tile.eq(0), with_c.eq(0), pooling.eq(is_any(word, _POOLS))]
        return in_tile, pooling

    def _count(self, m: Module, word: Value, issue: Value) -> dict[str, Signal]:
        """For each unit, the instructions that are issued and not finished."""
        unfinished = {}
        for unit, kinds in ("load", _LOADS), ("product", _PRODUCTS), ("store", isa.AnyStore):
            unfinished[unit] = count = Signal(range(isa.ANY), name=f"unfinished_{unit}s")
            m.d.sync += count.eq(count + (issue & is_any(word, kinds)) - self.finished[unit])
            m.d.comb += self.busy[unit].eq(count != 0)
        return unfinished

    def _issue(self, m: Module, word: Value, issue: Signal, unfinished: dict[str, Signal]) -> None:
        settings = isa.Row | isa.Scales | isa.Table
        with m.Switch(word[: isa.OPCODE_BITS]):
            for kinds, port in (
                (_LOADS, self.load),
                (_PRODUCTS, self.product),
                (settings, self.store),
            ):
                with m.Case(*opcodes(kinds)):
                    m.d.comb += [port.valid.eq(1), issue.eq(port.ready)]
            with m.Case(*opcodes(isa.AnyStore | _POOLS)):
                m.d.comb += issue.eq(self.product.ready & self.store.ready)
                m.d.comb += [self.product.valid.eq(issue), self.store.valid.eq(issue)]
            with m.Case(isa.Wait.opcode):
                wait = fields(isa.Wait, word)
                met = (unfinished["load"] <= wait.loads) & (unfinished["product"] <= wait.products)
                m.d.comb += issue.eq(met & ~(wait.stores & self.busy.store))
            with m.Case(isa.WaitStores.opcode):
                m.d.comb += issue.eq(unfinished["store"] <= fields(isa.WaitStores, word).stores)
            with m.Default():
                m.d.comb += issue.eq(1)
