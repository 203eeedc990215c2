"""The storer on integer sums, against exact fractions and the documented formats."""

from fractions import Fraction

import numpy as np

from .harness import BLOCK_STEPS, lines_of, slab_lines, under_stalls, word

LEAST, MOST = -(1 << 31), (1 << 31) - 1
NO_FLAGS = dict.fromkeys(("sets_row", "pools", "encode", "by_rows", "shift", "address"), 0)
ROW_WIDTHS = {"row": 5, "source": 5, "shift": 6, "multiplier": 24, "zero": 9}
KINDS = "sums", "slab", "pool", "pool", "sums", "rows", "rows slab", "pool", "rows", "slab", "zeros"


def rounded(numbers, shift):
    """Python rounds a fraction to nearest even."""
    return np.vectorize(lambda number: round(Fraction(int(number), 1 << shift)))(numbers)


def random_tile(bench, empty):
    """Its sums, and its packet, which leaves out beats of zeros but is never empty."""
    tile, (height, width) = bench.config.tile, bench.config.beat_shape
    sums = bench.random.integers(-3000, 3000, (tile, tile)) * (bench.sparse(tile, tile) != 0)
    sums *= not empty
    beats = sums.reshape(tile // height, height, -1, width).swapaxes(1, 2).astype(np.int32)
    beats = beats.reshape(-1, height * width)
    sent = [n for n, beat in enumerate(beats) if beat.any()] or [0]
    return sums, [{"index": n, "sums": word(beats[n]), "last": int(n == sent[-1])} for n in sent]


def random_row(bench, row):
    """A ROW's fields, and the instruction."""
    fields = {"row": row, "source": bench.below(bench.config.tile), "shift": 22 + bench.below(8)}
    fields |= {"multiplier": bench.below(1 << 24), "zero": bench.below(100) - 50}
    detail = 0
    for name, width in reversed(ROW_WIDTHS.items()):
        detail = detail << width | fields[name] % (1 << width)
    return fields, NO_FLAGS | {"sets_row": 1, "detail": detail}


def random_program(bench):
    """Instructions and beats for the storer, and the spans and lines that it should give."""
    stores, beats, spans, lines, pool = [], [], [], [], LEAST
    for kind in KINDS:
        sums, packet = random_tile(bench, empty=kind == "zeros")
        sums, beats = np.maximum(sums, pool), beats + packet
        pool = sums if kind == "pool" else LEAST
        store = NO_FLAGS | {"pools": int(kind == "pool"), "address": bench.below(1 << 26)}
        if "rows" in kind:
            rows, given = zip(*(random_row(bench, n) for n in range(len(sums))), strict=True)
            stores += given
            scaled = [rounded(sums[r["source"]] * r["multiplier"], r["shift"]) for r in rows]
            sums, store["by_rows"] = np.array(scaled) + [[r["zero"]] for r in rows], 1
        low, high = (LEAST, MOST) if kind == "pool" else (-bench.below(3000), bench.below(3000))
        sums, store["detail"] = sums.clip(low, high), low % (1 << 32) | high << 32
        written = lines_of(sums.astype(np.int32).tobytes())
        if "slab" in kind or kind == "zeros":
            store |= {"encode": 1, "shift": bench.below(5)}
            values = rounded(sums, store["shift"]).clip(-128, 127).astype(np.int8)
            sections = slab_lines(values.reshape(-1, BLOCK_STEPS, len(values)))
            written = [line for section in sections for line in section]
        stores.append(store)
        if kind != "pool":
            spans.append({"address": store["address"], "lines": len(written)})
            lines += [{"": line} for line in written]
    return stores, beats, spans, lines


@under_stalls
async def storer_pools_scales_clips_and_encodes(bench):
    stores, beats, spans, lines = random_program(bench)
    sources = {bench.source("store"): stores, bench.source("d"): beats}
    sinks = {bench.sink("memory_span", "address", "lines"): spans}
    sinks[bench.sink("memory_line", "")] = lines
    await bench.start()
    await bench.exchange(sources, sinks)
