"""A batch as the values on the core's ports."""

from collections.abc import Iterator
from itertools import pairwise

from dstc_model.config import Config
from dstc_model.encoding.batch import Batch, Packets
from dstc_model.workloads import Array

Payload = dict[str, int]


def pack(words: Array) -> int:
    """Element 0 goes to the lowest bits."""
    return int.from_bytes(words.tobytes(), "little")


def step_payloads(batch: Batch, config: Config) -> Iterator[Payload]:
    for tile, (start, end) in enumerate(pairwise(batch.starts)):
        for step in range(start, end):
            payload = {}
            for name, side in ("a", batch.a), ("b", batch.b):
                payload[f"{name}_bitmap"] = int(side.bitmap[step])
                payload[f"{name}_values"] = pack(side.values[side.offset[step] :][: config.tile])
            payload["with_c"] = int(
                step == start and batch.c.starts[tile] < batch.c.starts[tile + 1]
            )
            payload["last"] = int(step == end - 1)
            if config.engine.two_four:
                payload["two_four"] = int(batch.two_four)
            yield payload


def beat_payloads(packets: Packets) -> Iterator[Payload]:
    for start, end in pairwise(packets.starts):
        for n in range(start, end):
            yield {
                "index": int(packets.beat[n]),
                "sums": pack(packets.sums[n]),
                "last": int(n == end - 1),
            }
