"""The storer on integer sums, against exact fractions and the documented formats."""

from fractions import Fraction
from itertools import chain

import cocotb
import numpy as np

from dstc_hw.accelerator.streams import SETTING, WRITE, StoreKind, written_layout

from .harness import BLOCK_STEPS, LINE_BYTES, bitmap, packed, slab_lines, under_stalls, word

LEAST, MOST = -(1 << 31), (1 << 31) - 1
STORES, ROOM = 16, 1024


def scaled(number, multiplier, shift, zero):
    """Python rounds a fraction to nearest even."""
    return round(Fraction(int(number) * int(multiplier), 1 << int(shift))) + int(zero)


class Program:
    """Instructions and beats for the storer, with the bytes and the count that it should give."""

    def __init__(self, bench):
        self._bench, self._n, self._tile = bench, bench.below, bench.config.tile
        self.stores, self.beats, self.bytes, self.clipped = [], [], {}, 0
        self._sources = bench.random.integers(self._tile, size=self._tile)
        self._scales = np.zeros((self._tile, 3), np.int64)
        self._table = bench.sparse(256).view(np.int8)
        for row, source in enumerate(self._sources.tolist()):
            self._set_scales(StoreKind.ROW, row, 1, source=source)
        words = self._table.view("<u4")
        for first in range(0, len(words), 3):
            own = words.take(range(first, first + 3), mode="wrap").tolist()
            self._give(StoreKind.TABLE, packed(SETTING, {"first": first, "words": own}))
        for number in range(STORES):
            self._set_scales(StoreKind.SCALES, self._n(self._tile), 3)
            self._store(self._pooled(), number * ROOM)

    def _give(self, kind, detail):
        self.stores.append({"kind": kind, "detail": detail})

    def _set_scales(self, kind, first, count, **fields):
        zero = self._n(100) - 50
        scales = [(self._n(1 << 24), 22 + self._n(8), zero) for _ in range(count)]
        self._scales[first : first + count] = scales[: self._tile - first]
        words = [shift << 24 | multiplier for multiplier, shift, _ in scales]
        self._give(kind, packed(SETTING, fields | {"first": first, "zero": zero, "words": words}))

    def _tile_of_sums(self):
        """Its packet leaves out beats of zeros, but is never empty."""
        bench, tile, (height, width) = self._bench, self._tile, self._bench.config.beat_shape
        sums = bench.random.integers(-3000, 3000, (tile, tile)) * (bench.sparse(tile, tile) != 0)
        beats = sums.reshape(tile // height, height, -1, width).swapaxes(1, 2).astype(np.int32)
        beats = beats.reshape(-1, height * width)
        sent = [n for n, beat in enumerate(beats) if beat.any()] or [0]
        self.beats += [{"index": n, "sums": word(beats[n]), "last": n == sent[-1]} for n in sent]
        return sums

    def _pooled(self):
        sums = self._tile_of_sums()
        for _ in range(self._n(3)):
            held = sums[: 1 + self._n(self._tile)]
            self._give(StoreKind.POOL, packed(WRITE, {"rows": len(held)}))
            sums = self._tile_of_sums()
            sums[: len(held)] = np.maximum(sums[: len(held)], held)
        return sums

    def _store(self, sums, address):
        n, slab = self._n, self._n(2)
        store = {"rows": 1 + n(self._tile), "columns": 1 + n(self._tile), "shift": n(3)}
        store |= {"slab": slab, "compact": slab & n(2), "rounded": slab | n(2)}
        values, finish = self._finished(sums, store)
        if slab:
            self._write_slab(address, values, store["compact"])
        else:
            address += values.itemsize * n(32)
            store["pitch"] = values[0].nbytes + values.itemsize * n(2) * n(12)
            for number, row in enumerate(values):
                self.bytes |= dict(enumerate(row.tobytes(), address + number * store["pitch"]))
        self._give(StoreKind.WRITE, packed(WRITE, store | {"address": address, "finish": finish}))

    def _finished(self, sums, store):
        n = self._n
        low, high = (-n(3000), n(3000)) if n(2) else (LEAST, MOST)
        finish = {name: n(2) for name in ("moved", "table", "counts_low", "counts_high")}
        finish |= {"scale_by": n(4), "low": low, "high": high}
        sums = sums[self._sources] if finish["moved"] else sums
        by_row, unscaled = self._scales[:, None], np.array([1, store["shift"], 0])
        scales = (unscaled, by_row, self._scales[None], self._scales[0])[finish["scale_by"]]
        sums = np.vectorize(scaled)(sums, *np.moveaxis(scales, -1, 0))
        sums = sums[: store["rows"], : store["columns"]]
        counted = (sums < low) * finish["counts_low"] | (sums > high) * finish["counts_high"]
        values = sums.clip(low, high).astype(np.int32)
        if store["rounded"]:
            counted |= values != values.clip(-128, 127)
            values = values.clip(-128, 127).astype(np.int8)
            values = self._table[values.view(np.uint8)] if finish["table"] else values
        self.clipped += np.count_nonzero(counted)
        return values, finish

    def _write_slab(self, address, values, compact):
        """The tile is one block. Only a compact slab leaves it out if it is empty."""
        block = np.zeros((1, BLOCK_STEPS, self._tile), np.int8)
        block[0, : len(values), : values.shape[1]] = values
        lines = chain(*slab_lines(block)) if block.any() or compact else [1, bitmap(block)]
        data = b"".join(line.to_bytes(LINE_BYTES, "little") for line in lines)
        self.bytes |= dict(enumerate(data, address))


async def receive_stores(sink, count, size):
    """The bytes under the strobes. A segment must come where the one before it promised."""
    written, promised, more = {}, None, 0
    while count:
        (given,) = await sink.receive(1)
        assert not more or (given["address"], given["more"]) == (promised, more - 1)
        promised, more = given["address"] + 1, given["more"]
        assert not (more and given["last"])
        for n, byte in enumerate(given["data"].to_bytes(size, "little")):
            if given["strobes"] >> n & 1:
                assert written.setdefault(given["address"] * size + n, byte) == byte
        count -= given["last"]
    await sink.expect_silence(50)
    return written


@under_stalls
async def storer_pools_finishes_and_writes(bench):
    program, clipped = Program(bench), []
    sources = {bench.source("store"): program.stores, bench.source("d"): program.beats}
    sink = bench.sink("segment", *written_layout(bench.config).members)
    await bench.start(lambda: clipped.append(bench.port("clipped")))
    written = cocotb.start_soon(receive_stores(sink, STORES, bench.segment_bytes))
    await bench.exchange(sources, {})
    assert await written == program.bytes
    assert sum(clipped) == program.clipped > 0
