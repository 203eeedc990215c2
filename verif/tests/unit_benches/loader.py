"""The loader, between a memory and scratchpads of Python, against the documented slab format."""

from functools import partial
from itertools import chain

import cocotb
import numpy as np
from cocotb.queue import Queue
from cocotb.triggers import ClockCycles

from dstc_hw.accelerator.streams import LOAD, Section
from dstc_model.isa.registers import Fault

from .harness import (
    LINE_BYTES,
    bitmap,
    lines_of,
    scratchpad_rows,
    slab_lines,
    stored_blocks,
    under_stalls,
)

B = 2
FAULTS = Fault.BITMAP, Fault.SCRATCHPAD, Fault.READ, Fault.BITMAP
"""Of the last load, for each pattern of stalls."""
FILLS = {
    "slot": ("data_blocks", "data_row"),
    "row": ("data_bitmaps", "data_value"),
    "segment": ("data",),
}


class Program:
    """Loads, the memory that they read, and the words that each must write into a scratchpad."""

    def __init__(self, bench):
        self._bench, self.loads, self.memory, self.writes = bench, [], [], []
        self.claims, self.sums, self.padding = [], [], set()
        self._steps_of_a = np.zeros((64, 8), bool)
        self._free = dict.fromkeys(range(3), (0, 0))

    def _add(self, lines, writes, offset=0, **fields):
        address = {"address": len(self.memory) * LINE_BYTES + offset}
        self.loads.append(dict.fromkeys(LOAD.members, 0) | {"length": 1} | fields | address)
        self.memory += lines
        self.writes.append(writes)

    def load_sums(self):
        bias = {"rows": 1 + self._bench.below(8), "form": self._bench.below(3)}
        lines = lines_of(self._bench.random.bytes(LINE_BYTES * (1 + self._bench.below(4))))
        self.claims.append(bias)
        self.sums += [bias | {"data": each} for each in self._bench.segments(lines)]
        self._add(lines, {}, section=Section.SUMS, length=len(lines), **bias)

    def load(self, pad, slab, filtered=0):
        needed = self._needed_lines(slab) if filtered else None
        place, writes = self._admit(pad, slab, slab.any(axis=(1, 2)), needed)
        self._add(list(chain(*slab_lines(slab))), writes, filtered=filtered, **place)

    def load_all(self, pad, slab, period=0):
        """With a line more than the slab has."""
        if period:
            step, place = np.indices((slab.size // slab.shape[2], slab.shape[2]))
            slab = slab * (place == step % period).reshape(slab.shape)
        header, bitmaps, values = slab_lines(slab)
        if period:
            marks = np.packbits(stored_blocks(slab).any(axis=2), bitorder="little")
            bitmaps = lines_of(marks.tobytes())
        place, writes = self._admit(pad, slab, slab.any(axis=(1, 2)))
        lines, diagonal = [*header, *bitmaps, *values, 0xBAD], period.bit_length()
        self._add(
            lines, writes, section=Section.WHOLE, length=len(lines), diagonal=diagonal, **place
        )

    def load_matrix(self, pad):
        n, tile = self._bench.below, self._bench.config.tile
        rows, columns, gap = 1 + n(tile), 1 + n(tile), n(2) * n(90)
        matrix = self._bench.sparse(rows, columns + gap)
        pieces = np.pad(matrix[:, :columns], ((0, 0), (0, tile - columns)))
        self._load_plain(pad, matrix, pieces, rows=rows, length=columns, pitch=columns + gap)

    def load_vector(self, pad):
        copies, vector = self._bench.below(4), self._bench.sparse(1 + self._bench.below(60))
        pieces = np.zeros((len(vector), 1 << copies, self._bench.config.tile), np.uint8)
        for part in range(1 << copies):
            pieces[:, part, part] = vector
        pieces = pieces.reshape(-1, pieces.shape[2])
        self._load_plain(pad, vector, pieces, rows=1, length=len(vector), diagonal=copies + 1)

    def _load_plain(self, pad, values, pieces, **fields):
        """Every block that its pieces reach is stored, even an empty one."""
        slab, offset = self._bench.slab([]), self._bench.below(LINE_BYTES)
        slab.reshape(-1, slab.shape[2])[: len(pieces)] = pieces
        place, writes = self._admit(pad, slab, np.arange(len(slab)) * 8 < len(pieces))
        lines = lines_of(b"\xff" * offset + values.tobytes())
        self._add(lines, writes, offset, section=Section.PLAIN, **fields, **place)

    def _admit(self, pad, slab, stored, needed=None):
        """Return the slab's place in a scratchpad, and the words that are written there."""
        values, (row, line), slot = slab_lines(slab)[2], self._free[pad], len(self.loads)
        rows = list(scratchpad_rows(slab[stored], line * LINE_BYTES))
        self._free[pad] = row + len(rows), line + len(values)
        writes = {("slot", pad, slot): (bitmap(stored), row)}
        writes |= {("row", pad, row + n): contents for n, contents in enumerate(rows)}
        for n in range(len(values)) if needed is None else needed:
            segments = self._bench.segments(values[n : n + 1])
            for number, segment in enumerate(segments, (line + n) * len(segments)):
                writes["segment", pad, number] = (segment,)
                if not segment:  # it is past the last value, and so need not be written
                    self.padding.add(("segment", pad, number))
        if pad != B:
            self._steps_of_a = slab.any(axis=2)
        return {"pad": pad, "slot": slot, "row": row, "line": line}, writes

    def _needed_lines(self, slab):
        """Those with a value of any block's steps from the first that A has to the last."""
        from_first = np.logical_or.accumulate(self._steps_of_a, axis=1)
        to_last = np.logical_or.accumulate(self._steps_of_a[:, ::-1], axis=1)[:, ::-1]
        needed = (from_first & to_last)[np.nonzero(slab)[:2]]
        return set((np.flatnonzero(needed) // LINE_BYTES).tolist())


async def serve(bench, memory, bad_segment):
    spans, answers = bench.sink("memory_span", "address", "lines"), bench.source("memory_segment")
    asked, segments = Queue(), bench.segments(memory)
    per_line = len(segments) // len(memory)

    async def answer():
        while True:
            at = await asked.get()
            await answers.send([{"data": segments[at], "error": int(at == bad_segment)}])

    cocotb.start_soon(answer())
    while True:
        (span,) = await spans.receive(1)
        for number in range(span["lines"] * per_line):
            asked.put_nowait(span["address"] * per_line + number)


async def run(bench, program, bad_segment):
    """Return how each load ended, and the places that were written."""
    written, endings = {}, []

    def each_cycle():
        for ram, fields in FILLS.items():
            if enables := bench.port(f"fill_{ram}_en"):
                place = ram, (1, 2, 4).index(enables), bench.port(f"fill_{ram}_addr")
                assert place not in written, f"{place} is written twice"
                written[place] = tuple(bench.port(f"fill_{ram}_{field}") for field in fields)
        if bench.port("finished"):
            for place, contents in program.writes[len(endings)].items():
                found = written.get(place, contents if place in program.padding else None)
                assert found == contents, f"load {len(endings)} left {place} wrong"
        if bench.port("finished") or bench.port("fault"):
            endings.append(Fault(bench.port("fault")))

    source, dut = bench.source("load"), bench.dut
    for port in dut.memory_segment_valid, dut.memory_span_ready, dut.sums_fill_rest_is_padding:
        port.value = 0
    sinks = {
        bench.sink("sums_claim", "rows", "form"): program.claims,
        bench.sink("sums_fill_segment", "rows", "form", "data"): program.sums,
    }
    await bench.start(each_cycle)
    cocotb.start_soon(serve(bench, program.memory, bad_segment))
    await bench.exchange({source: program.loads}, sinks)
    await bench.until(lambda: len(endings) == len(program.loads))
    await ClockCycles(dut.clk, 20)
    return endings, written.keys()


@under_stalls
async def loader_reports_an_error_in_any_one_segment(bench):
    """Such as one in a header's padding, or in a run of values that is not the slab's last."""
    program, per_line = Program(bench), LINE_BYTES // bench.segment_bytes
    program.load_sums()
    first = len(program.memory)
    program.load(0, np.ones_like(bench.slab([])))
    line = first + (0, 8, 9, 40)[bench.number]  # the header, the last bitmaps, and two of values
    endings, _ = await run(bench, program, (line + 1) * per_line - 1)
    # Headers are read ahead, so an error in one's padding may end the load before it.
    assert endings in ([Fault.NONE, Fault.READ], [Fault.READ] * 2 * (line == first))


@under_stalls
async def loader_fills_the_scratchpads_and_ends_each_load_in_turn(bench):
    program = Program(bench)

    def slab():
        return bench.slab(bench.random.choice([*range(12), 63], 6))

    for pad in 0, 1:
        for load_a in partial(program.load, slab=slab()), program.load_matrix, program.load_vector:
            load_a(pad)
            program.load(B, slab(), filtered=1)
            program.load_sums()
        program.load(B, slab())
        program.load_all(pad, slab())
        program.load_all(B, slab(), period=1 << bench.below(4))
        program.load_matrix(pad)
        program.load_vector(1 - pad)
    program.load(0, bench.slab([]))
    good, bad_segment = len(program.loads), None
    (program.load_all if bench.number == 3 else program.load)(B, np.ones_like(bench.slab([]))[:1])
    bad, fault = program.loads[good], FAULTS[bench.number]
    match bench.number:
        case 0:
            program.memory[bad["address"] // LINE_BYTES] += 1 << 64
        case 1:
            bad["line"] = 0xFFFF
        case 2:
            bad_segment = len(bench.segments(program.memory)) - 1
        case 3:
            bad["length"] = 2
    endings, written = await run(bench, program, bad_segment)
    assert endings == [Fault.NONE] * good + [fault]
    extra = written - {place for each in program.writes for place in each}
    misplaced = (fault is Fault.SCRATCHPAD) * LINE_BYTES // bench.segment_bytes
    assert len(extra) <= misplaced, "only a misplaced line may land elsewhere"
