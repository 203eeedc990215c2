"""What the units' benches share. They compute with NumPy, and not with the model."""

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge

from dstc_model.isa.widths import segment_bits
from dstc_verif.benches.launch import settings
from dstc_verif.benches.streams import PERIOD_NS, StreamSink, StreamSource, reset, start_clock

LINE_BYTES, BLOCK_STEPS, MOST_CYCLES = 64, 8, 20_000


def under_stalls(test):
    """A cocotb test that takes a `Bench`, and runs with idling crossed with back-pressure."""

    async def run(dut, idling, pushback):
        bench = Bench(dut, idling, pushback)
        await test(bench)
        assert any(each.pauses for each in bench.sources) == bool(idling)
        assert not pushback or any(each.pauses for each in bench.sinks)

    run.__name__ = run.__qualname__ = test.__name__
    run.__module__ = test.__module__
    crossed = cocotb.parametrize(idling=[0, 0.6], pushback=[0, 0.6])(run)
    return cocotb.test(timeout_time=MOST_CYCLES * PERIOD_NS, timeout_unit="ns")(crossed)


class Bench:
    def __init__(self, dut, idling, pushback):
        self.dut, self._idling, self._pushback = dut, idling, pushback
        self.config, given = settings()
        self.number = 2 * bool(idling) + bool(pushback)
        self.random = np.random.default_rng([given["seed"], self.number])
        self.sources, self.sinks = [], []
        self.segment_bytes = segment_bits(self.config) // 8

    def source(self, name):
        self.sources.append(StreamSource(self.dut, name, self.random, self._idling))
        return self.sources[-1]

    def sink(self, name, *fields):
        self.sinks.append(StreamSink(self.dut, name, fields, self.random, self._pushback))
        return self.sinks[-1]

    def below(self, limit):
        return int(self.random.integers(limit))

    def sparse(self, *shape):
        """Bytes, of a density that is drawn too."""
        kept = self.random.random(shape) < self.random.choice([0.03, 0.15, 0.5, 1])
        return (self.random.integers(1, 256, shape) * kept).astype(np.uint8)

    def slab(self, blocks):
        """64 blocks of pieces, of which only these may hold anything."""
        pieces = np.zeros((64, BLOCK_STEPS, self.config.tile), np.uint8)
        for block in blocks:
            pieces[block] = self.sparse(*pieces.shape[1:])
            pieces[block, self.random.random(BLOCK_STEPS) < 0.3] = 0
        return pieces

    def segments(self, lines):
        size, data = self.segment_bytes, b"".join(n.to_bytes(LINE_BYTES, "little") for n in lines)
        return [int.from_bytes(data[n : n + size], "little") for n in range(0, len(data), size)]

    def port(self, name):
        return int(self.dut[name].value)

    async def start(self, each_cycle=lambda: None):
        """Reset, and from then on call `each_cycle` at every edge."""
        start_clock(self.dut)
        await reset(self.dut)

        async def watch():
            while True:
                await RisingEdge(self.dut.clk)
                each_cycle()

        cocotb.start_soon(watch())

    async def exchange(self, sources, sinks):
        """Each source sends its payloads. Each sink must get its own, and then nothing more."""

        async def expect(sink, payloads):
            for number, payload in enumerate(payloads):
                (got,) = await sink.receive(1)
                assert got == payload, f"payload {number} is {got}, not {payload}"
            await sink.expect_silence(50)

        work = [source.send(payloads) for source, payloads in sources.items()]
        work += [expect(sink, payloads) for sink, payloads in sinks.items()]
        for task in [cocotb.start_soon(each) for each in work]:
            await task

    async def until(self, condition):
        while not condition():
            await RisingEdge(self.dut.clk)


def word(elements):
    """An array's bytes as one number, with element 0 lowest."""
    return int.from_bytes(elements.tobytes(), "little")


def packed(layout, fields):
    """A struct's fields as one number. Those left out are 0, and negative ones wrap."""
    return layout.const(fields).as_bits()


def bitmap(elements):
    return sum(1 << int(place) for place in np.flatnonzero(elements))


def lines_of(data):
    return [
        int.from_bytes(data[n : n + LINE_BYTES], "little") for n in range(0, len(data), LINE_BYTES)
    ]


def stored_blocks(slab):
    return slab[slab.any(axis=(1, 2))]


def slab_lines(slab):
    """A slab in memory: the lines of its header, of its bitmaps and of its values."""
    header = bitmap(slab.any(axis=(1, 2))) | int(np.count_nonzero(slab)) << 64
    bitmaps = np.packbits(stored_blocks(slab) != 0, bitorder="little")
    return [header], lines_of(bitmaps.tobytes()), lines_of(slab[slab != 0].tobytes())


def scratchpad_rows(blocks, first_value):
    """For each of these blocks: its bitmaps, and the place of its first value."""
    for block in blocks:
        yield bitmap(block), first_value
        first_value += int(np.count_nonzero(block))
