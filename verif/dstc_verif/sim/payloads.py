"""A batch as the values on the core's ports."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.batch import Batch, Packets, Side
from dstc_model.encoding.packing import packs
from dstc_model.workloads import Array

Payload = dict[str, int]


def pack(words: Array) -> int:
    """Element 0 goes to the lowest bits."""
    return int.from_bytes(words.tobytes(), "little")


def step_payloads(batch: Batch, config: Config) -> Iterator[Payload]:
    """One for each pack."""
    tile, sides = 0, batch.sides_sent(config.tile)
    for first, end in pairwise(packs(batch, config)):
        payload: Payload = {}
        for name, side in zip("ab", sides, strict=True):
            bitmap, values = _joined(side, range(first, end), config.tile)
            payload |= {f"{name}_bitmap": bitmap, f"{name}_values": values}
        has_c = batch.c.starts[tile] < batch.c.starts[tile + 1]
        payload["with_c"] = int(first == batch.starts[tile] and has_c)
        payload["last"] = int(end == batch.starts[tile + 1])
        if config.engine.two_four:
            payload["two_four"] = int(batch.two_four)
        tile += payload["last"]
        yield payload


def _joined(side: Side, steps: range, tile: int) -> tuple[int, int]:
    """Bitmap after bitmap, and value after value. What follows the last piece comes along."""
    bitmaps = [int(side.bitmap[step]) for step in steps]
    counts = [bitmap.bit_count() for bitmap in bitmaps[:-1]] + [tile]
    values = [side.values[side.offset[step] :][:n] for step, n in zip(steps, counts, strict=True)]
    bitmap = sum(bitmap << n * tile for n, bitmap in enumerate(bitmaps))
    return bitmap, pack(np.concatenate(values)[:tile])


def beat_payloads(packets: Packets) -> Iterator[Payload]:
    for start, end in pairwise(packets.starts):
        for n in range(start, end):
            yield {
                "index": int(packets.beat[n]),
                "sums": pack(packets.sums[n]),
                "last": int(n == end - 1),
            }
