"""Outer-product-friendly bitmap im2col: pieces of the lowered matrix, made from the encoded input.

Each channel's plane is one long bitmap. Output pixels that follow each other in a row read, at any
kernel tap, a run of its bits: a shift and a mask give their bitmap, and population counts give the
offset and the number of their values. The lowered matrix is never stored.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dstc_model.jit import jit
from dstc_model.schedule.strips import NOBODY, Strips
from dstc_model.workloads import Array, Conv, Indices

from .bitmap import Bitmap
from .bits import low_bits, popcount
from .pieces import ELEMENTS_AT_ONCE, Pieces, bits_of, value_offsets


class FeatureMap(NamedTuple):
    """An NCHW tensor as one bitmap in 64-bit words, with the count of set bits before each word."""

    words: Indices
    before: Indices
    values: Array

    @classmethod
    def encode(cls, x: Array) -> Self:
        starts = range(0, x.size, ELEMENTS_AT_ONCE)
        flat = x.reshape(1, -1)
        parts = [Bitmap.encode(flat[:, start : start + ELEMENTS_AT_ONCE]) for start in starts]
        bits = np.concatenate([part.bits for part in parts])
        words = np.pad(bits, (0, -len(bits) % 8 + 8)).view(np.uint64)
        values = bits_of(np.concatenate([part.values for part in parts]))
        return cls(words.view(np.int64), value_offsets(words), values)


class LoweredOperand:
    """One group's lowered input: a fibre is an output pixel, and k is (kernel tap, channel)."""

    def __init__(self, conv: Conv, x: FeatureMap, group: int, strips: Strips) -> None:
        self.strips, self._conv, self._x, self._group = strips, conv, x, group

    def pieces(self, strips: Indices) -> Pieces:
        conv = self._conv
        channels, *kernel = conv.w.shape[1:]
        bitmaps, values = _lower(
            self._x,
            self.strips.fibres(strips),
            conv.x.shape[1:],
            conv.output_shape[2:],
            (self._group * channels, channels, *kernel),
            (*conv.stride, *conv.padding[:2], *conv.dilation),
        )
        filled = np.flatnonzero(bitmaps)
        return Pieces.of(filled, bitmaps.flat[filled], values, *bitmaps.shape)


@jit
def _lower(
    x: FeatureMap,
    pixels: Indices,
    input_shape: tuple[int, ...],
    output_shape: tuple[int, ...],
    kernel: tuple[int, ...],
    geometry: tuple[int, ...],
) -> tuple[NDArray[np.uint64], Array]:
    all_channels, height, width = input_shape
    out_height, out_width = output_shape
    first_channel, channels, taps_down, taps_across = kernel
    stride_y, stride_x, top, left, dilation_y, dilation_x = geometry
    depth = taps_down * taps_across * channels
    bitmaps = np.zeros((len(pixels), depth), np.int64)
    values = np.empty((pixels != NOBODY).sum() * depth, x.values.dtype)
    reads = np.empty((pixels.shape[1], 3), np.int64)
    count = 0
    for strip in range(len(pixels)):
        runs = _runs(pixels[strip], out_width, stride_x == 1)
        for tap in range(taps_down * taps_across):
            # Clip each run to the image; what falls on the padding stays zero.
            clipped = 0
            for slot, pixel, length in runs:
                image, within = divmod(pixel, out_height * out_width)
                row = within // out_width * stride_y - top + tap // taps_across * dilation_y
                col = within % out_width * stride_x - left + tap % taps_across * dilation_x
                start, stop = max(col, 0), min(col + length, width)
                if 0 <= row < height and start < stop:
                    place = ((image * all_channels + first_channel) * height + row) * width + start
                    reads[clipped] = slot + start - col, place, stop - start
                    clipped += 1
            for channel in range(channels):
                bitmap = 0
                for read in range(clipped):
                    word, shift = divmod(reads[read, 1] + channel * height * width, 64)
                    bits = x.words[word] >> shift & low_bits(64 - shift)
                    bits |= x.words[word + 1] << 1 << (63 - shift)
                    bits &= low_bits(reads[read, 2])
                    bitmap |= bits << reads[read, 0]
                    offset = x.before[word] + popcount(x.words[word] & low_bits(shift))
                    for value in range(offset, offset + popcount(bits)):
                        values[count] = x.values[value]
                        count += 1
                bitmaps[strip, tap * channels + channel] = bitmap
    return bitmaps.view(np.uint64), values[:count]


@jit
def _runs(pixels: Indices, out_width: int, adjacent: bool) -> list[tuple[int, int, int]]:
    """(slot, pixel, length) for each run of pixels whose inputs are `adjacent` in one row."""
    runs = []
    start = 0
    for slot in range(1, len(pixels) + 1):
        follows = slot < len(pixels) and pixels[slot] == pixels[slot - 1] + 1
        if adjacent and follows and pixels[slot] % out_width:
            continue
        if pixels[start] != NOBODY:
            runs.append((start, pixels[start], slot - start))
        start = slot
    return runs
