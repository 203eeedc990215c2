"""One-shot magnitude pruning of a workload's weights: B of a product, W of a convolution."""

import re
from dataclasses import dataclass, replace
from math import prod
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .errors import InputError
from .workloads import Array, Gemm, Matrix, Workload

MAX_RUN = 256


@dataclass(frozen=True)
class Structured:
    """N:M pruning: of every `run` weights along k, the `kept` largest stay."""

    kept: int
    run: int

    def __str__(self) -> str:
        return f"{self.kept}:{self.run}"


Pruning: TypeAlias = Structured | float
"""A pattern, or the share of all weights that is to be zero."""


def parse_pruning(given: str | Pruning) -> Pruning:
    text = str(given).strip()
    if match := re.fullmatch(r"(\d{1,9})\s*:\s*(\d{1,9})", text):
        if not 1 <= int(match[1]) <= int(match[2]) <= MAX_RUN:
            raise InputError(f"cannot prune to {text}; N:M needs 1 <= N <= M <= {MAX_RUN}")
        return Structured(int(match[1]), int(match[2]))
    try:
        if 0 <= (sparsity := float(text)) < 1:
            return sparsity
    except ValueError:
        pass
    raise InputError(
        f"cannot prune to {text!r}; give a pattern such as 2:4, "
        "or a sparsity from 0 to below 1 such as 0.8"
    )


def prune(workload: Workload, pruning: Pruning) -> Workload:
    """The workload with its smallest weights made zero. Of equal weights the earlier k stays."""
    if isinstance(workload, Gemm):
        return replace(workload, b=_prune_matrix(workload.b, pruning))
    by_k = workload.w.transpose(2, 3, 1, 0)
    pruned = _prune_dense(by_k.reshape(-1, by_k.shape[-1]), pruning).reshape(by_k.shape)
    return replace(workload, w=np.ascontiguousarray(pruned.transpose(3, 2, 0, 1)))


def _prune_matrix(b: Matrix, pruning: Pruning) -> Matrix:
    if isinstance(b, np.ndarray):
        return _prune_dense(b, pruning)
    order = np.lexsort((b.col, b.row))
    k, column, values = b.row[order], b.col[order], b.data[order]
    if isinstance(pruning, Structured):
        # Only the runs that hold something are laid out.
        key = (k // pruning.run).astype(np.int64) * b.shape[1] + column
        filled, run = np.unique(key, return_inverse=True)
        runs = np.zeros((1, pruning.run, len(filled)), np.float32)
        runs[0, k % pruning.run, run] = _magnitudes(values)
        kept = _largest_of_runs(runs, pruning.kept)[0, k % pruning.run, run]
    else:
        kept = _largest(_magnitudes(values), _survivors(b.shape, pruning))
    return sparse.coo_array((values[kept], (k[kept], column[kept])), shape=b.shape)


def _prune_dense(b: Array, pruning: Pruning) -> Array:
    if isinstance(pruning, Structured):
        padded = np.pad(_magnitudes(b), ((0, -len(b) % pruning.run), (0, 0)))
        runs = padded.reshape(-1, pruning.run, b.shape[1])
        kept = _largest_of_runs(runs, pruning.kept).reshape(padded.shape)[: len(b)]
    else:
        kept = _largest(_magnitudes(b).ravel(), _survivors(b.shape, pruning)).reshape(b.shape)
    return np.where(kept, b, b.dtype.type(0))


def _magnitudes(values: Array) -> Array:
    """NaN counts as largest, so that pruning does not hide it."""
    return np.where(np.isnan(values), np.inf, np.abs(values.astype(np.float32)))


def _survivors(shape: tuple[int, ...], sparsity: float) -> int:
    return prod(shape) - round(sparsity * prod(shape))


def _largest(magnitudes: Array, count: int) -> Array:
    if not 0 < count < len(magnitudes):
        return np.full(len(magnitudes), count > 0)
    least = np.partition(magnitudes, -count)[-count]
    kept: Array = magnitudes > least
    kept[np.flatnonzero(magnitudes == least)[: count - np.count_nonzero(kept)]] = True
    return kept


def _largest_of_runs(runs: Array, count: int) -> Array:
    """A mask of the `count` largest along axis 1."""
    kept = np.zeros(runs.shape, bool)
    np.put_along_axis(kept, np.argsort(-runs, axis=1, kind="stable")[:, :count], True, axis=1)
    return kept
