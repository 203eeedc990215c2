"""Operands in memory and in the scratchpads.

A *block* is a few consecutive pieces of a strip, and a *slab* up to 64 consecutive blocks under a
two-level bitmap. In memory a slab has three sections, each padded with zeros to whole *lines*:
the header, the bitmaps of the blocks that hold anything, and the values. In a *diagonal* slab,
piece k can hold a value only at place k mod the period, so its bitmap is stored as one bit.
"""

import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.encoding.bitmap import encode, nonzeros
from dstc_model.encoding.pieces import bits_of
from dstc_model.workloads import Array, Indices

from .instructions import Pad

LINE_BYTES = 64
LINE_BITS = 8 * LINE_BYTES
SLAB_BLOCKS = 64
HEADER = struct.Struct("<QI")
"""A bit for each block that is stored, and the count of values."""


class Size(NamedTuple):
    """Room in a scratchpad. A row holds one block's bitmaps."""

    rows: int
    lines: int

    def within(self, room: "Size") -> bool:
        return self.rows <= room.rows and self.lines <= room.lines


def capacity(config: Config, pad: Pad) -> Size:
    """59 of each 64 bytes are shared out here, leaving room for slots and three tiles of sums."""
    row_share, line_share = (9, 24) if pad is Pad.B else (5, 8)
    share = config.scratchpad * 1024 // 64
    row_bytes = block_bits(config) // 8 + 2  # with the place of the block's first value
    return Size(row_share * share // row_bytes, line_share * share // LINE_BYTES // 2 * 2)


def block_steps(config: Config) -> int:
    return min(8, config.tile)


def block_bits(config: Config) -> int:
    return block_steps(config) * config.tile


def lines_for(bits: int) -> int:
    return -(-bits // LINE_BITS)


def dense_size(config: Config, steps: int, width: int | None = None) -> Size:
    """The most room that a slab of so many steps can need, with `width` values in each at most."""
    values = steps * (width or config.tile)
    return Size(-(-steps // block_steps(config)), lines_for(values * config.dtype.bits))


def store_lines(config: Config, encode: bool) -> int:
    """The lines of a tile of sums, or the most that a tile takes as a slab."""
    elements = config.tile**2
    if encode:
        return 1 + lines_for(elements) + lines_for(elements * config.dtype.bits)
    return lines_for(elements * SUM_BITS)


def slab_lines(config: Config, rows: int, columns: int) -> int:
    """The most that a STORESLAB writes."""
    size = dense_size(config, rows, columns)
    return 1 + bitmap_lines(config, size.rows) + size.lines


def bitmap_lines(config: Config, blocks: int, diagonal: bool = False) -> int:
    return lines_for(blocks * (block_steps(config) if diagonal else block_bits(config)))


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % LINE_BYTES)


def pack_slab(
    config: Config,
    steps: Indices,
    bitmaps: NDArray[np.uint64],
    values: Array,
    diagonal: bool = False,
) -> bytes:
    """From some pieces: each one's step in the slab, its bitmap, and all their values.

    The blocks that hold any of these steps are stored.
    """
    depth = block_steps(config)
    pieces, stored = np.zeros((SLAB_BLOCKS, depth), np.uint64), np.zeros(SLAB_BLOCKS, np.bool_)
    pieces.flat[steps], stored[steps // depth] = bitmaps != 0 if diagonal else bitmaps, True
    header = HEADER.pack(
        int.from_bytes(np.packbits(stored, bitorder="little"), "little"), len(values)
    )
    in_bytes = pieces[stored].astype("<u8").view(np.uint8).reshape(-1, 8)
    bits = np.unpackbits(in_bytes, axis=1, count=1 if diagonal else config.tile, bitorder="little")
    sections = header, np.packbits(bits, bitorder="little").tobytes(), values.tobytes()
    return b"".join(map(padded, sections))


def condense(config: Config, pieces: Array) -> tuple[NDArray[np.uint64], Array]:
    """The bitmap of each row of operands, and the bits of all the non-zeros."""
    places, values = nonzeros(pieces.view(config.dtype.operand))
    bitmaps = np.zeros(len(pieces), np.uint64)
    filled, bitmaps_of_filled = encode(places, config.tile)
    bitmaps[filled] = bitmaps_of_filled
    return bitmaps, bits_of(values)
