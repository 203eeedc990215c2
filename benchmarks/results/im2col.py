"""The cost of lowering a dense, a CSR and a bitmap feature map, each into its own format.

The three kernels have the same loops. For each tap of a 3x3 kernel and each row of each padded
plane, they copy the run of WIDTH pixels that the tap reads. Each returns the elements that it read
and wrote, be they values, indices, offsets or bitmap words.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import thread_time

import numba
import numpy as np

from dstc_model.encoding.bits import popcount
from dstc_model.workloads import Array

CHANNELS, WIDTH, KERNEL = 128, 56, 3
PADDED = WIDTH + KERNEL - 1
RUNS = KERNEL**2 * CHANNELS * WIDTH
REPEATS = 25
PAPER = {
    0.0: {"bitmap": 8.3, "CSR": 101},
    0.5: {"bitmap": 4.7, "CSR": 45},
    0.99: {"bitmap": 1.5, "CSR": 4.7},
}
"""Its times against dense, by sparsity."""


@dataclass(frozen=True)
class Lowering:
    """Against the dense kernel's, but for the paper's own."""

    operations: float
    time: float
    paper: float


def im2col() -> dict[float, dict[str, Lowering]]:
    result = {}
    for sparsity, paper in PAPER.items():
        kernels = checked_kernels(feature_map(sparsity))
        turns = [{name: _seconds(each) for name, each in kernels.items()} for _ in range(REPEATS)]
        best = {name: min(turn[name] for turn in turns) for name in kernels}
        result[sparsity] = {
            name: Lowering(kernels[name]() / kernels["dense"](), best[name] / best["dense"], theirs)
            for name, theirs in paper.items()
        }
    return result


def feature_map(sparsity: float) -> Array:
    """The bits of FP16 values, with a border of zeros."""
    random, shape = np.random.default_rng(0), (CHANNELS, WIDTH, WIDTH)
    planes = random.integers(1, 0x7C00, shape, np.uint16) * (random.random(shape) >= sparsity)
    return np.pad(planes, ((0, 0), (1, 1), (1, 1)))


def checked_kernels(x: Array) -> dict[str, Callable[[], int]]:
    """The kernels on the encoded `x`, once each has given NumPy's lowered matrix."""
    rows = x.reshape(-1, PADDED)
    present = rows != 0
    offsets = np.append(0, np.cumsum(present.sum(axis=1))).astype(np.int32)
    columns, values = np.nonzero(present)[1].astype(np.uint16), rows[present]
    out = {name: np.zeros(RUNS * WIDTH, np.uint16) for name in ("dense", "CSR", "bitmap", "index")}
    out_ends, out_words = np.zeros(RUNS, np.int32), np.zeros(RUNS, np.int64)
    kernels: dict[str, Callable[[], int]] = {
        "dense": partial(_dense, rows.ravel(), WIDTH, out["dense"]),
        "CSR": partial(_csr, offsets, columns, values, out_ends, out["index"], out["CSR"]),
        "bitmap": partial(_bitmap, offsets, _words(present), values, out_words, out["bitmap"]),
    }
    for kernel in kernels.values():
        kernel()
    windows = np.lib.stride_tricks.sliding_window_view(x, (WIDTH, WIDTH), axis=(1, 2))
    lowered = windows.transpose(1, 2, 0, 3, 4).reshape(RUNS, WIDTH)
    kept, count = lowered != 0, np.count_nonzero(lowered)
    for got, expected in (
        (out["dense"], lowered.ravel()),
        (out["CSR"][:count], lowered[kept]),
        (out["index"][:count], np.nonzero(kept)[1]),
        (out_ends, np.cumsum(kept.sum(axis=1))),
        (out["bitmap"][:count], lowered[kept]),
        (out_words, _words(kept)),
    ):
        np.testing.assert_array_equal(got, expected)
    return kernels


def _words(present: Array) -> Array:
    words: Array = present @ (1 << np.arange(present.shape[1]))
    return words


def _seconds(kernel: Callable[[], int]) -> float:
    start = thread_time()
    kernel()
    return thread_time() - start


@numba.njit(inline="always")
def _copy(source: Array, start: int, target: Array, at: int, length: int, less: int) -> None:
    for i in range(length):  # unsigned indices need no wrap-around, so the loop is vectorised
        target[np.uint64(at + i)] = source[np.uint64(start + i)] - less


@numba.njit()
def _dense(values: Array, length: int, out: Array) -> int:
    """With the length as a constant, the compiler unrolls the copy into slower, scalar code."""
    count = 0
    for tap in range(KERNEL**2):
        down, left = divmod(tap, KERNEL)
        for channel in range(CHANNELS):
            for row in range(channel * PADDED + down, channel * PADDED + down + WIDTH):
                _copy(values, row * PADDED + left, out, count, length, 0)
                count += length
    return 2 * count


@numba.njit()
def _csr(
    offsets: Array, columns: Array, values: Array, ends: Array, out_columns: Array, out: Array
) -> int:
    count = run = probes = 0
    for tap in range(KERNEL**2):
        down, left = divmod(tap, KERNEL)
        for channel in range(CHANNELS):
            for row in range(channel * PADDED + down, channel * PADDED + down + WIDTH):
                start, stop = offsets[row], offsets[row + 1]
                # A run is nearly the whole row, so trimming its ends beats a search.
                while start < stop:
                    probes += 1
                    if columns[start] >= left:
                        break
                    start += 1
                while start < stop:
                    probes += 1
                    if columns[stop - 1] < left + WIDTH:
                        break
                    stop -= 1
                _copy(columns, start, out_columns, count, stop - start, left)
                _copy(values, start, out, count, stop - start, 0)
                count += stop - start
                ends[run] = count
                run += 1
    return 3 * run + probes + 4 * count


@numba.njit()
def _bitmap(offsets: Array, words: Array, values: Array, out_words: Array, out: Array) -> int:
    count = run = 0
    for tap in range(KERNEL**2):
        down, left = divmod(tap, KERNEL)
        for channel in range(CHANNELS):
            for row in range(channel * PADDED + down, channel * PADDED + down + WIDTH):
                word = words[row]
                bits = word >> left & (1 << WIDTH) - 1
                start, length = offsets[row] + popcount(word & (1 << left) - 1), popcount(bits)
                _copy(values, start, out, count, length, 0)
                count += length
                out_words[run] = bits
                run += 1
    return 3 * run + 2 * count
