"""Designs that show zeros wherever an output has no meaning, so that every output bit matters."""

import numpy as np
from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.arithmetic import added, multiplied
from dstc_hw.logic import delayed
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, SUM_BITS
from dstc_verif.sim.payloads import pack


class ObservedMultiplyAdd(wiring.Component):
    """`sum + a * b`, ADD_LATENCY - 1 cycles later, from both forms of the adder.

    With `skip` or a zero operand there is no product: `bypassed` is `sum`, and `added` is 0.
    """

    a: Signal
    b: Signal
    sum: Signal
    skip: Signal
    added: Signal
    bypassed: Signal

    def __init__(self, config: Config) -> None:
        self._dtype = config.dtype
        operand, result = In(config.dtype.bits), Out(SUM_BITS)
        inputs = {"a": operand, "b": operand, "sum": In(SUM_BITS), "skip": In(1)}
        super().__init__(inputs | {"added": result, "bypassed": result})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        dtype = self._dtype
        magnitude = ~Const(pack(np.array(-0.0, dtype.operand)), dtype.bits)
        product = multiplied(m, dtype, self.a, self.b)
        present = (self.a & magnitude).any() & (self.b & magnitude).any() & ~self.skip
        shown = delayed(m, Cat(present, Const(1)), ADD_LATENCY - 1, reset=True)[-1]
        plain = added(m, dtype, self.sum, product, name="plain")
        bypassed = added(m, dtype, self.sum, product, ~present, "bypass")
        m.d.comb += self.added.eq(Mux(shown[0], plain, 0))
        m.d.comb += self.bypassed.eq(Mux(shown[1], bypassed, 0))
        return m


class Observed(wiring.Component):
    """`inner`, with each stream's payload and `ready` shown only along with `valid`.

    `slots` names two fields of an outgoing piece: its words, and for each a tag whose lowest bit
    says that it is in use.
    """

    def __init__(self, inner: wiring.Component, *slots: str) -> None:
        self._inner, self._slots = inner, slots
        super().__init__(dict(inner.signature.members))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.inner = self._inner
        wiring.connect(m, wiring.flipped(self), self._inner)
        for name, member in self.signature.members.items():
            if not (member.is_signature and isinstance(member.signature, stream.Signature)):
                continue
            port, inner = getattr(self, name), getattr(self._inner, name)
            with m.If(~port.valid):
                m.d.comb += (port.ready if member.flow == In else port.payload).eq(0)
            for side in "ab" if self._slots and member.flow == Out else ():
                words, mask = self._slots
                for word, used in zip(port.p[side][words], inner.p[side][mask], strict=True):
                    with m.If(~Value.cast(used)[0]):
                        m.d.comb += word.eq(0)
        return m
