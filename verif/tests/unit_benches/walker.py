"""The walker, on scratchpads of Python, against im2col on dense arrays."""

from collections import defaultdict

import cocotb
import numpy as np

from .harness import BLOCK_STEPS, bitmap, scratchpad_rows, stored_blocks, under_stalls, word

SLOTS, PRODUCTS = 4, 80
FIELDS = {"slot": ("data_blocks", "data_row"), "row": ("data_bitmaps", "data_value")}


class Scratchpad:
    def __init__(self, bench, number):
        self._bench, self._name = bench, f"pads_{number}"
        self.slabs = [
            bench.slab(bench.random.choice([0, 1, 2, 3, 62, 63], 4)) for _ in range(SLOTS)
        ]
        self._words = {ram: defaultdict(lambda: (0, 0)) for ram in FIELDS}
        self._values = bench.random.integers(1, 256, 1 << len(self._port("value_addr")), np.uint8)
        row = place = 0
        for slot, slab in enumerate(self.slabs):
            self._words["slot"][slot] = bitmap(slab.any(axis=(1, 2))), row
            for contents in scratchpad_rows(stored_blocks(slab), place):
                self._words["row"][row], row = contents, row + 1
            values = slab[slab != 0]
            self._values[place : place + len(values)], place = values, place + len(values)

    def _port(self, name):
        return self._bench.dut[f"{self._name}_{name}"]

    def answer(self):
        """A word lasts for one cycle only."""
        for ram, fields in FIELDS.items():
            contents = self._bench.below(2), self._bench.below(2)
            if self._port(f"{ram}_en").value:
                contents = self._words[ram][int(self._port(f"{ram}_addr").value)]
            for field, value in zip(fields, contents, strict=True):
                self._port(f"{ram}_{field}").value = value
        self._port("value_data").value = 0
        if self._port("value_en").value:
            places = int(self._port("value_addr").value) + np.arange(self._bench.config.tile)
            self._port("value_data").value = word(self._values.take(places, mode="wrap"))


def random_product(bench, pads):
    """A product, or the end of a tile, and the steps that it should give."""
    tile, slots = bench.config.tile, [bench.below(SLOTS) for _ in pads]
    skip, shift = int(bench.random.choice([0, 0, 1, 61])), bench.below(2 * tile)
    transpose, with_c, last = bench.below(2), bench.below(2), int(bench.below(6) == 0)
    mask = np.zeros(tile, bool) if last else bench.sparse(tile) != 0
    product = {"slots": sum(slot << 7 * n for n, slot in enumerate(slots)), "mask": bitmap(mask)}
    rows = bench.random.permutation(mask) if bench.below(2) else mask
    product |= {"rows": bitmap(rows), "skip": skip, "shift": shift, "transpose": transpose}
    product |= {"with_c": with_c, "last": last}
    if last:
        return product, [({}, {}, with_c, last)]
    a0, a1, b = (pad.slabs[slot].reshape(-1, tile) for pad, slot in zip(pads, slots, strict=True))
    a = np.zeros_like(a0)
    a[:, rows] = np.roll(np.hstack([a0, a1]), -shift, axis=1)[:, :tile][:, mask]
    pairs = zip(map(nonzeros, a), map(nonzeros, b[skip * BLOCK_STEPS :]), strict=False)
    return product, [(*pair[:: -1 if transpose else 1], with_c, 0) for pair in pairs if all(pair)]


def nonzeros(piece):
    return {place: value for place, value in enumerate(piece.tolist()) if value}


def steps_of(pack, config):
    sides = []
    for side in "ab":
        values, bits = (
            iter(pack[f"{side}_values"].to_bytes(config.tile, "little")),
            f"{side}_bitmap",
        )
        bitmaps = (pack[bits] >> n * config.tile for n in range(config.pack))
        sides.append([{n: next(values) for n in range(config.tile) if b >> n & 1} for b in bitmaps])
    steps = [(*pair, pack["with_c"], pack["last"]) for pair in zip(*sides, strict=True)]
    return steps[:1] + [step for step in steps[1:] if step[0] or step[1]]


@under_stalls
async def walker_gives_the_live_steps_in_order(bench):
    pads = [Scratchpad(bench, number) for number in range(3)]
    products, steps = zip(*(random_product(bench, pads) for _ in range(PRODUCTS)), strict=True)
    expected, got, packs, finished = [step for each in steps for step in each], [], 0, []
    source = bench.source("i")
    sink = bench.sink("o", "a_bitmap", "a_values", "b_bitmap", "b_values", "with_c", "last")

    def each_cycle():
        finished.append(bench.port("finished"))
        for pad in pads:
            pad.answer()

    await bench.start(each_cycle)
    sender = cocotb.start_soon(source.send(products))
    while len(got) < len(expected):
        got += steps_of(*await sink.receive(1), bench.config)
        assert got == expected[: len(got)], f"pack {packs} is wrong"
        packs += 1
    await sink.expect_silence(100)
    assert sender.done() and sum(finished) == sum(not each["last"] for each in products)
    assert packs > PRODUCTS and (packs < len(got)) == (bench.config.pack > 1)
