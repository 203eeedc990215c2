"""One-shot magnitude pruning of a workload's weights: B of a product, W of a convolution."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from .config import Config
from .config.engines import Lanes, group_of
from .errors import InputError
from .workloads import Array, Gemm, Matrix, Workload, dimensions

MAX_RUN = 256
DEFAULT_SPAN = 16
"""It costs about the accuracy that plain pruning does; see docs/evidence/accuracy.md."""
MAX_BALANCED = 1 << 27
"""Weights in one layer, zeros included."""


@dataclass(frozen=True)
class Structured:
    """N:M pruning: of every `run` weights along k, the `kept` largest stay."""

    kept: int
    run: int

    def __str__(self) -> str:
        return f"{self.kept}:{self.run}"


class FilterLanes(NamedTuple):
    """A strip of `tile` filters is dealt to `groups` rows or columns of lanes."""

    tile: int
    groups: int

    @classmethod
    def of(cls, config: Config, compiled: bool = False) -> Self:
        """Filters are a tile's columns, but in a compiled model its rows.

        An engine whose lanes own no filters gets the weights of the default one, for comparison.
        """
        if config.engine.lanes is not Lanes.SCRAMBLED:
            config = Config.of(array=config.array)
        return cls(config.tile, config.rows if compiled else config.cols)


@dataclass(frozen=True)
class Balanced:
    """Over every `span` values of k, all the lanes of a strip keep the same number of weights."""

    sparsity: float
    span: int = DEFAULT_SPAN

    def __str__(self) -> str:
        return f"balanced:{self.sparsity}:{self.span}"


Pruning: TypeAlias = Structured | Balanced | float
"""A number is the share of all weights that is to be zero."""
_USUAL_LANES = FilterLanes.of(Config.of())


@dataclass(frozen=True)
class Pruner:
    """How each layer is pruned for one design: all alike, or as a file lists them by name."""

    lanes: FilterLanes
    every: Pruning | None = None
    layers: Mapping[str, Pruning] = field(default_factory=dict)
    file: str | None = None

    def __bool__(self) -> bool:
        return self.every is not None or bool(self.layers)

    def of(self, layer: str) -> Pruning | None:
        return self.layers.get(layer, self.every)

    def __call__(self, workload: Workload, layer: str) -> Workload:
        pruning = self.of(layer)
        return workload if pruning is None else prune(workload, pruning, self.lanes)

    def weights(self, w: Array, layer: str) -> Array:
        """Likewise a matrix with a row for each filter."""
        pruning = self.of(layer)
        return w if pruning is None else np.where(kept_weights(w, pruning, self.lanes), w, 0)

    def check_layers(self, names: Collection[str]) -> None:
        """A misspelt name would leave its layer dense."""
        if unknown := [name for name in self.layers if name not in names]:
            some = ", ".join(map(repr, list(names)[:4])) + ", ..." * (len(names) > 4)
            raise InputError(
                f"{self.file}: no layer with weights is named {unknown[0][:80]!r}; "
                + (f"use {some}" if names else "leave out --prune")
            )


def parse_pruning(given: str | Pruning) -> Pruning:
    text = str(given).strip()
    if match := re.fullmatch(r"(\d{1,9})\s*:\s*(\d{1,9})", text):
        if not 1 <= int(match[1]) <= int(match[2]) <= MAX_RUN:
            raise InputError(f"cannot prune to {text}; N:M needs 1 <= N <= M <= {MAX_RUN}")
        return Structured(int(match[1]), int(match[2]))
    balanced = re.fullmatch(r"balanced:([^:]*)(?::(\d{1,9}))?", text, re.IGNORECASE)
    if balanced and not 1 <= int(balanced[2] or DEFAULT_SPAN) <= MAX_RUN:
        raise InputError(f"cannot prune to {text}; give a span from 1 to {MAX_RUN}")
    with suppress(ValueError):
        if 0 <= (sparsity := float(balanced[1] if balanced else text)) < 1:
            return Balanced(sparsity, int(balanced[2] or DEFAULT_SPAN)) if balanced else sparsity
    raise InputError(
        f"cannot prune to {text[:80]!r}; give a pattern such as 2:4, a sparsity from 0 to below 1 "
        "such as 0.8, or balanced:0.8[:SPAN]"
    )


def prune(workload: Workload, pruning: Pruning, lanes: FilterLanes = _USUAL_LANES) -> Workload:
    """The workload with its smallest weights made zero. Of equal weights the earlier k stays."""
    if not isinstance(workload, Gemm):
        w = workload.w
        kept = kept_weights(w, pruning, lanes, workload.groups)
        return replace(workload, w=np.where(kept, w, w.dtype.type(0)))
    return replace(workload, b=_prune_matrix(workload.b, pruning, lanes))


def kept_weights(w: Array, pruning: Pruning, lanes: FilterLanes, groups: int = 1) -> Array:
    """A mask of the weights that stay. Their axes are filters, channels and any of a kernel."""
    order = *range(2, w.ndim), 1, 0
    by_k = w.transpose(order)
    b = _magnitudes(by_k.reshape(-1, len(w)))
    if isinstance(pruning, Structured):
        padded = np.pad(b, ((0, -len(b) % pruning.run), (0, 0)))
        runs = padded.reshape(-1, pruning.run, b.shape[1])
        kept = _largest_of_runs(runs, pruning.kept).reshape(padded.shape)[: len(b)]
    elif isinstance(pruning, Balanced):
        kept = _balanced(b.reshape(len(b), groups, -1), pruning, lanes)
    else:
        kept = _largest(b.ravel(), _survivors(b.shape, pruning))
    return kept.reshape(by_k.shape).transpose(np.argsort(order))


def _prune_matrix(b: Matrix, pruning: Pruning, lanes: FilterLanes) -> Matrix:
    if isinstance(b, np.ndarray):
        return np.where(kept_weights(b.T, pruning, lanes).T, b, b.dtype.type(0))
    order = np.lexsort((b.col, b.row))
    k, column, values = b.row[order], b.col[order], b.data[order]
    if isinstance(pruning, Structured):
        # Only the runs that hold something are laid out.
        key = (k // pruning.run).astype(np.int64) * b.shape[1] + column
        filled, run = np.unique(key, return_inverse=True)
        runs = np.zeros((1, pruning.run, len(filled)), np.float32)
        runs[0, k % pruning.run, run] = _magnitudes(values)
        kept = _largest_of_runs(runs, pruning.kept)[0, k % pruning.run, run]
    elif isinstance(pruning, Balanced):
        _check_size(b.shape)
        w = np.zeros(b.shape[::-1], np.float32)
        w[column, k] = _magnitudes(values)
        kept = kept_weights(w, pruning, lanes)[column, k]
    else:
        kept = _largest(_magnitudes(values), _survivors(b.shape, pruning))
    return sparse.coo_array((values[kept], (k[kept], column[kept])), shape=b.shape)


def _balanced(b: Array, pruning: Balanced, lanes: FilterLanes) -> Array:
    """A mask of magnitudes, whose axes are k, a convolution's groups and their filters.

    A block is one span of one strip. Its n-th round is the n-th largest weight of each of its
    lanes, and the rounds with the largest weights stay, whichever blocks they are in.
    """
    _check_size((len(b), b[0].size))
    depth, groups, filters = b.shape
    span, tile = min(pruning.span, depth), lanes.tile
    by_lane = np.argsort(group_of(np.arange(tile), lanes.groups), kind="stable")
    padded = np.pad(b, ((0, -depth % span), (0, 0), (0, -filters % tile)), constant_values=-1)
    strips = padded.reshape(-1, span, groups * -(-filters // tile), tile)[..., by_lane]
    split = strips.reshape(*strips.shape[:3], lanes.groups, -1).transpose(1, 4, 0, 2, 3)
    blocks = split.reshape(span * split.shape[1], -1, lanes.groups)  # weights, blocks, lanes

    order = np.argsort(-blocks, axis=0, kind="stable")
    rounds = np.take_along_axis(blocks, order, axis=0)
    sizes = np.count_nonzero(rounds >= 0, axis=2)  # the last strip may lack filters
    squares = np.square(np.maximum(rounds, 0), dtype=np.float64).sum(axis=2)
    merits = np.minimum.accumulate(squares / np.maximum(sizes, 1))
    best = np.argsort(-merits.ravel(), kind="stable")
    totals = np.cumsum(sizes.ravel()[best])
    chosen = np.zeros(sizes.shape, bool)
    chosen.flat[best[totals <= _survivors(b.shape, pruning.sparsity)]] = True

    kept: Array = np.zeros(blocks.shape, bool)
    np.put_along_axis(kept, order, chosen[..., None], axis=0)
    kept = kept.reshape(split.shape).transpose(2, 0, 3, 4, 1).reshape(strips.shape)
    return kept[..., np.argsort(by_lane)].reshape(padded.shape)[:depth, :, :filters]


def _check_size(shape: tuple[int, ...]) -> None:
    if prod(shape) > MAX_BALANCED:
        raise InputError(
            f"cannot balance {dimensions(shape)} weights, as the limit is {MAX_BALANCED:,}; "
            "give a plain sparsity"
        )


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
