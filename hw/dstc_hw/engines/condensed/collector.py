"""The operand collector: queues between the array and the banks, so that a conflict stops one row.

A bank must serve its accesses in the order in which they were made, or the bits would change. So
each draws a ticket from its bank, as at a counter, and no arbiter is needed. The oldest access of
all is always at the head of a queue, with the ticket that is up.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_hw.logic import delayed, named, select, transfer, tree, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, BANK_QUEUE

from .accesses import access_layout, bank_of, block_layout, one_hots, products_layout


def _entry_layout(config: Config) -> data.StructLayout:
    """There are as many tickets as accesses can wait."""
    ticket = range(config.rows * BANK_QUEUE)
    return data.StructLayout({"access": access_layout(config), "ticket": ticket})


class RowQueue(wiring.Component):
    """A FIFO of accesses. Their products go in one cycle after them, and come out two after."""

    i: stream.Interface
    o: stream.Interface
    products_in: Any
    products_out: Any

    def __init__(self, config: Config) -> None:
        entries, products = stream.Signature(_entry_layout(config)), products_layout(config)
        ports = {"products_in": In(products), "products_out": Out(products)}
        super().__init__({"i": In(entries), "o": Out(entries)} | ports)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        newest = Signal(range(2 * BANK_QUEUE))
        oldest = Signal(range(2 * BANK_QUEUE))
        level, push = named(m, (newest - oldest)[:-1], "level"), named(m, transfer(self.i), "push")
        m.d.sync += [newest.eq(newest + push), oldest.eq(oldest + transfer(self.o))]
        m.d.comb += [self.i.ready.eq(level < BANK_QUEUE), self.o.valid.eq(level.any())]
        pushes = delayed(m, push, 1, reset=True, name="push")
        writes, reads = delayed(m, newest, 1, name="newest"), delayed(m, oldest, 2, name="oldest")
        for name, i, o, when in (
            ("entries", self.i.p, self.o.p, 0),
            ("products", self.products_in, self.products_out, -1),
        ):
            ring: memory.Memory = memory.Memory(shape=i.shape(), depth=BANK_QUEUE, init=[])
            m.submodules[name] = ring
            write, read = ring.write_port(), ring.read_port(domain="comb")
            m.d.comb += [write.en.eq(pushes[when]), write.addr.eq(writes[when]), write.data.eq(i)]
            m.d.comb += [read.addr.eq(reads[when]), o.eq(read.data)]
        return m


class OperandCollector(wiring.Component):
    """Takes a `block` once each of its rows has room, and its `products` in the next cycle.

    No two `accesses` of a cycle share a bank, and none meets a sum that is still in an adder.
    Their `collected` products follow in the next cycle.
    """

    block: stream.Interface
    products: Any
    accesses: Any
    collected: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "block": In(stream.Signature(block_layout(config))),
                "products": In(products_layout(config)).array(config.rows),
                "accesses": Out(access_layout(config)).array(config.rows),
                "collected": Out(products_layout(config)).array(config.rows),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        queues = [RowQueue(self._config) for _ in range(self._config.rows)]
        for n, queue in enumerate(queues):
            m.submodules[f"queue_{n}"] = queue
            m.d.comb += self.collected[n].eq(queue.products_out)
        self._deal(m, queues)
        self._serve(m, [queue.o for queue in queues])
        m.d.comb += self.busy.eq(union(queue.o.valid for queue in queues))
        return m

    def _deal(self, m: Module, queues: list[RowQueue]) -> None:
        """Rows go round the queues, or the first would get one from every block."""
        config, block, take = self._config, self.block.p, transfer(self.block)
        banks = [bank_of(m, config, row) for row in block.rows.positions]
        drawn = self._tickets("drawn")
        entries: list[Any] = [Signal(_entry_layout(config), name="entry") for _ in queues]
        for n, entry in enumerate(entries):
            ahead = _count(bank == banks[n] for bank in banks[:n])
            m.d.comb += [
                entry.access.valid.eq(block.rows.used[n]),
                entry.access.row.eq(block.rows.positions[n]),
                entry.access.cols.eq(block.cols),
                entry.ticket.eq(select(drawn, banks[n]) + ahead),
            ]

        turn = Signal(range(len(queues)))
        with m.If(take):
            m.d.sync += turn.eq(turn + _count(block.rows.used))
            for number, ticket in enumerate(drawn):
                here = Cat(bank == number for bank in banks)
                m.d.sync += ticket.eq(ticket + _count(block.rows.used & here))

        products = _rotated(m, self.products, delayed(m, turn, 1)[1])
        for queue, entry, own in zip(queues, _rotated(m, entries, turn), products, strict=True):
            m.d.comb += [
                queue.i.p.eq(entry),
                queue.i.valid.eq(take & queue.i.p.access.valid),
                queue.products_in.eq(own),
            ]
        full = union(queue.i.p.access.valid & ~queue.i.ready for queue in queues)
        m.d.comb += self.block.ready.eq(~full)

    def _serve(self, m: Module, heads: list[Any]) -> None:
        banks = [bank_of(m, self._config, head.p.access.row) for head in heads]
        bitmaps = [named(m, union(one_hots(m, head.p.access.cols)), "bitmap") for head in heads]
        in_adders = [
            earlier
            for head, bitmap in zip(heads, bitmaps, strict=True)
            for earlier in zip(
                delayed(m, transfer(head), ADD_LATENCY - 1, reset=True)[1:],
                delayed(m, head.p.access.row, ADD_LATENCY - 1, name="row")[1:],
                delayed(m, bitmap, ADD_LATENCY - 1, name="bitmap")[1:],
                strict=True,
            )
        ]
        served = self._tickets("served")
        for head, bank, bitmap, access in zip(heads, banks, bitmaps, self.accesses, strict=True):
            hazard = union(
                valid & (row == head.p.access.row) & (cols & bitmap).any()
                for valid, row, cols in in_adders
            )
            m.d.comb += [
                head.ready.eq((head.p.ticket == select(served, bank)) & ~hazard),
                access.eq(delayed(m, head.p.access, 1, name="access")[1]),
                access.valid.eq(delayed(m, transfer(head), 1, reset=True)[1]),
            ]
        for number, ticket in enumerate(served):
            here = (transfer(head) & (at == number) for head, at in zip(heads, banks, strict=True))
            with m.If(union(here)):
                m.d.sync += ticket.eq(ticket + 1)

    def _tickets(self, name: str) -> list[Signal]:
        shape = _entry_layout(self._config)["ticket"].shape
        return [Signal(shape, name=f"{name}_{n}") for n in range(self._config.bank_count)]


def _count(bits: Any) -> Value:
    return tree(lambda low, high: low + high, list(bits) or [Const(0)])


def _rotated(m: Module, words: list[Any], by: Value) -> list[Any]:
    """Word n goes to place n + `by`, around the end."""
    for digit, moves in enumerate(by):
        words = [
            named(m, Mux(moves, words[n - (1 << digit)], word), "rotated")
            for n, word in enumerate(words)
        ]
    return words
