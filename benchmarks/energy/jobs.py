"""The jobs that make the table, and the others on which it is checked."""

from collections.abc import Callable
from itertools import product

import numpy as np

import dstc
from benchmarks import LAYERS
from dstc.files.arrays import made_up_values
from dstc.files.layers import read_layer
from dstc_model.config import Config
from dstc_model.config.operand_types import FP16
from dstc_model.schedule.folds import lowered
from dstc_model.workloads import Array, Gemm, Workload, to_dense

MOST_CYCLES = 800
DEPTH = 4096
DENSITIES = 0.05, 0.15, 0.3, 0.5, 0.75, 1
VALUES: tuple[Callable[[Array], Array], ...] = (
    np.asarray,
    lambda values: 0.3 * (values != 0),
    lambda values: 1.0 * (values != 0),
    np.sign,
    lambda values: levels(np.abs(values), 12),
    lambda values: 0.37 * levels(values, 7),
)
"""Each keeps an operand's zeros. All but the first give its non-zeros one value or a few."""


def fitted(config: Config) -> list[Gemm]:
    """Zeros at random: deep tiles, runs of shallow ones, and deep ones of alike values."""
    random, tile = np.random.default_rng(1), config.tile
    jobs = [
        _deep(config, *operands(random, (tile, tile, DEPTH), pair, relu=number % 4 > 0))
        for number, pair in enumerate(product(DENSITIES, DENSITIES))
    ]
    for number, (depth, density) in enumerate(product((4, 16), (0.1, 0.4, 1))):
        a, b = operands(random, (2 * tile, tile, depth), (density, density), relu=True)
        jobs.append(gemm_of(config, a, b, with_c=number % 2 > 0))
    for of_a, of_b in product(VALUES, repeat=2):
        pair = tuple(random.choice(DENSITIES[1:], 2))
        a, b = operands(random, (tile, tile, DEPTH), pair, relu=False)
        jobs.append(_deep(config, of_a(a), of_b(b)))
    return jobs


def held_out(config: Config) -> dict[str, list[Gemm]]:
    random, tile = np.random.default_rng(2), config.tile
    jobs = {
        layer.stem: [_deep(config, a, b) for a, b in _two_tiles(read_layer(layer, FP16), tile)]
        for layer in LAYERS
    }

    def made_up(densities: tuple[float, float], change: Callable[[Array], Array]) -> list[Gemm]:
        a, b = operands(random, (tile, tile, DEPTH), densities, relu=False)
        return [_deep(config, change(a), b)]

    def graph(density: float) -> list[Gemm]:
        edges = 1.0 * (random.random((tile, DEPTH)) < density)
        return [_deep(config, edges, edges.T)]

    whole = (made_up_values(random, shape) * 1.0 for shape in ((tile, DEPTH), (DEPTH, tile)))
    return jobs | {
        "0.4 x 0.4, signed": made_up((0.4, 0.4), np.asarray),
        "0.9 x 0.2, signed": made_up((0.9, 0.2), np.asarray),
        "every second row of A": made_up((1, 0.6), lambda a: a * (np.arange(tile) % 2)[:, None]),
        "five rows": made_up((0.6, 0.6), lambda a: a[:5]),
        "A of heavy tails": made_up((0.5, 0.5), lambda a: a**3),
        "A of ones": made_up((0.5, 0.5), lambda a: 1.0 * (a != 0)),
        "a graph: both of ones": graph(0.2),
        "ternary A": made_up((0.6, 0.8), lambda a: 0.043 * np.sign(a)),
        "A of 4-bit integers": made_up((0.8, 0.4), lambda a: levels(a, 7)),
        "no zeros, signed": made_up((1, 1), np.asarray),
        "no zeros, whole numbers": [_deep(config, *whole)],
    }


def run_of(job: Gemm, config: Config) -> dstc.Run:
    return dstc.gemm(job.a, job.b, job.c, backend="model", fold=False, **config.options())


def operands(
    random: np.random.Generator, mnk: tuple[int, ...], densities: tuple[float, ...], relu: bool
) -> tuple[Array, Array]:
    m, n, k = mnk
    a, b = (
        random.normal(size=shape) * (random.random(shape) < density)
        for shape, density in zip(((m, k), (k, n)), densities, strict=True)
    )
    return np.abs(a) if relu else a, b / 16


def levels(values: Array, most: int) -> Array:
    """Whole numbers up to `most` in size. No non-zero becomes zero."""
    whole: Array = np.sign(values) * np.ceil(np.abs(values) / (np.abs(values).max() or 1) * most)
    return whole


def gemm_of(config: Config, a: Array, b: Array, with_c: bool = False) -> Gemm:
    if not config.dtype.floating:
        a, b = levels(a, 126), levels(b, 126)
    c = (a @ b)[::-1].astype(config.dtype.sum) if with_c else None
    return Gemm(a.astype(config.dtype.operand), b.astype(config.dtype.weight), c)


def _deep(config: Config, a: Array, b: Array) -> Gemm:
    """As much of K as takes about MOST_CYCLES."""
    share = min(MOST_CYCLES / run_of(gemm_of(config, a, b), config).cycles, 1)
    depth = int(share * len(b))
    return gemm_of(config, a[:, :depth], b[:depth])


def _two_tiles(layer: Workload, tile: int) -> list[tuple[Array, Array]]:
    gemm = layer if isinstance(layer, Gemm) else lowered(layer)
    a, b = (to_dense(each).astype(float) for each in gemm.operands)
    return [(a[(len(a) - tile) // 2 :][:tile], b[:, :tile]), (a[:tile], b[:, -tile:])]
