"""The loader, between a memory and scratchpads of Python, against the documented slab format."""

import cocotb
import numpy as np
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles

from dstc_model.isa.registers import Fault
from dstc_verif.benches.streams import StreamSink

from .harness import (
    LINE_BYTES,
    bitmap,
    lines_of,
    scratchpad_rows,
    slab_lines,
    under_stalls,
    word,
)

B = 2
FILLS = {
    "slot": ("data_blocks", "data_row"),
    "row": ("data_bitmaps", "data_value"),
    "line": ("data",),
}


class Program:
    """Loads, the memory that they read, and the words that each must write into a scratchpad."""

    def __init__(self, bench):
        self._bench, self.loads, self.memory, self.writes, self.sums = bench, [], [], [], []
        self._steps_of_a = np.zeros((64, 8), bool)
        self._free = dict.fromkeys(range(3), (0, 0))

    def _add(self, lines, writes, **fields):
        unused = dict.fromkeys(("c", "filtered", "pad", "slot", "row", "line"), 0)
        self.loads.append(unused | fields | {"address": len(self.memory)})
        self.memory += lines
        self.writes.append(writes)

    def load_c(self):
        config = self._bench.config
        sums = self._bench.random.integers(1 << 32, size=config.tile**2, dtype=np.uint32)
        self.sums.append([{"": word(group)} for group in sums.reshape(-1, config.cols)])
        self._add(lines_of(sums.tobytes()), {}, c=1)

    def load(self, pad, slab, filtered=0):
        (header, bitmaps, values), (row, line) = slab_lines(slab), self._free[pad]
        slot, rows = len(self.loads), list(scratchpad_rows(slab, line * LINE_BYTES))
        self._free[pad] = row + len(rows), line + len(values)
        needed = self._needed_lines(slab) if filtered else range(len(values))
        writes = {("slot", pad, slot): (bitmap(slab.any(axis=(1, 2))), row)}
        writes |= {("row", pad, row + n): contents for n, contents in enumerate(rows)}
        writes |= {("line", pad, line + n): (values[n],) for n in needed}
        place = {"pad": pad, "slot": slot, "row": row, "line": line}
        self._add(header + bitmaps + values, writes, filtered=filtered, **place)
        if pad != B:
            self._steps_of_a = slab.any(axis=2)

    def _needed_lines(self, slab):
        """Those with a value of any block's steps from the first that A has to the last."""
        from_first = np.logical_or.accumulate(self._steps_of_a, axis=1)
        to_last = np.logical_or.accumulate(self._steps_of_a[:, ::-1], axis=1)[:, ::-1]
        needed = (from_first & to_last)[np.nonzero(slab)[:2]]
        return set((np.flatnonzero(needed) // LINE_BYTES).tolist())


async def serve(bench, memory, bad_line):
    spans, lines = bench.sink("memory_span", "address", "lines"), bench.source("memory_line")
    asked = Queue()

    async def answer():
        while True:
            at = await asked.get()
            await lines.send([{"data": memory[at], "error": int(at == bad_line)}])

    cocotb.start_soon(answer())
    while True:
        (span,) = await spans.receive(1)
        for line in range(span["lines"]):
            asked.put_nowait(span["address"] + line)


async def take_sums(bench, tiles):
    """As the C buffer does: it is ready for a whole tile, and then full for a while."""
    sink = StreamSink(bench.dut, "c", [""], bench.random)
    for tile in tiles:
        await ClockCycles(bench.dut.clk, 1 + bench.below(200))
        assert await sink.receive(len(tile)) == tile, "C is wrong"
    await sink.expect_silence(20)


@under_stalls
async def loader_fills_the_scratchpads_and_ends_each_load_in_turn(bench):
    program = Program(bench)
    for pad, filtered in [(0, 0), (B, 1), (1, 0), (B, 0), (B, 1)] * 2:
        program.load(pad, bench.slab(bench.random.choice([*range(12), 63], 9)), filtered)
        for _ in range(pad % 2 * 2):
            program.load_c()
    program.load(0, bench.slab([]))
    good, dense = len(program.loads), np.ones_like(bench.slab([]))[:1]
    for _ in range(3):
        program.load(B, dense)
    miscounted, too_far, _ = program.loads[good:]
    program.memory[miscounted["address"]] += 1 << 64
    too_far["line"] = 0xFFFF
    written, endings = {}, []

    def each_cycle():
        for ram, fields in FILLS.items():
            if enables := bench.port(f"fill_{ram}_en"):
                place = ram, (1, 2, 4).index(enables), bench.port(f"fill_{ram}_addr")
                assert place not in written, f"{place} is written twice"
                written[place] = tuple(bench.port(f"fill_{ram}_{field}") for field in fields)
        if bench.port("finished"):
            for place, contents in program.writes[len(endings)].items():
                assert written.get(place) == contents, f"load {len(endings)} left {place} wrong"
        if bench.port("finished") or bench.port("fault"):
            endings.append(Fault(bench.port("fault")))

    source = bench.source("load")
    bench.dut.memory_line_valid.value = bench.dut.memory_span_ready.value = 0
    bench.dut.c_ready.value = 0
    await bench.start(each_cycle)
    cocotb.start_soon(serve(bench, program.memory, bad_line=len(program.memory) - 1))
    sums = cocotb.start_soon(take_sums(bench, program.sums))
    await source.send(program.loads)
    await bench.until(lambda: len(endings) == len(program.loads))
    await sums
    await ClockCycles(bench.dut.clk, 20)
    assert endings == [Fault.NONE] * good + [Fault.BITMAP, Fault.SCRATCHPAD, Fault.READ]
    assert written.keys() <= {place for each in program.writes for place in each}, "extra writes"
