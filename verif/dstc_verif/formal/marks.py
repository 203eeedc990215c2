"""Marks in the place of numbers.

Outside the arithmetic units, values are only moved about, so a proof may follow a few marked bits
of each. Stand-ins with the units' own ports and latency combine the marks. All other bits of the
operands stay free, so the proofs hold whatever they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from amaranth import Module, Mux, Value

from dstc_hw.arithmetic import Adder, Multiplier
from dstc_hw.logic import delayed
from dstc_model.config.design import ADD_LATENCY

from .monitor import Monitor

MARK_BITS = 2


def mark(word: Any) -> Value:
    return Value.cast(word)[:MARK_BITS]


def combine(total: Value, product: Value) -> Value:
    """A one-bit sum, which a product keeps, flips, clears or sets: order and count both tell."""
    return Mux(product[1], 0, total[0]) ^ product[0]


@contextmanager
def stand_ins(monitor: Monitor) -> Iterator[None]:
    """Designs elaborated in here multiply marks with AND, and add them with `combine`."""
    monitor.premises["stand-ins for the arithmetic"] = None

    def multiply(self: Multiplier, platform: object) -> Module:
        m = Module()
        m.d.comb += mark(self.product).eq(mark(self.a) & mark(self.b))
        return m

    def add(self: Adder, platform: object) -> Module:
        m = Module()
        total = combine(self.sum, mark(self.product))
        if "skip" in self.signature.members:
            total = Mux(self.skip, self.sum[0], total)
        m.d.comb += self.result.eq(delayed(m, total, ADD_LATENCY - 1)[-1])
        return m

    with patch.object(Multiplier, "elaborate", multiply), patch.object(Adder, "elaborate", add):
        yield
