"""Speedup against density on the cycle model, and where a sparse engine pays for its area."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

import dstc
from dstc_model.config import Config
from dstc_model.workloads import Array

from .engines import CONFIGS, SPARSE, TWO_FOUR

MNK = 128, 128, 1024
DENSITIES = [*(percent / 100 for percent in range(100, 10, -5)), 0.1, 0.075, 0.05]
CASES = {"A and B alike": None, "A at 0.5": 0.5, "A dense": 1.0}
"""A's density, while B's runs through DENSITIES."""


@dataclass(frozen=True)
class Curves:
    """Speedups at each of DENSITIES."""

    engines: dict[str, list[float]]
    block_rule: list[float]
    limit: list[float]
    energy: dict[str, list[float]]
    """Picojoules, on the sparse engines and on `dense`."""


def random_matrix(shape: tuple[int, ...], density: float, seed: int) -> Array:
    """Only the positions matter to a cycle count."""
    return (np.random.default_rng(seed).random(shape) < density).astype(np.float16)


def operands(a_density: float, b_density: float) -> tuple[Array, Array]:
    m, n, k = MNK
    return random_matrix((m, k), a_density, seed=1), random_matrix((k, n), b_density, seed=2)


def _bell_shaped(a: Array, b: Array) -> tuple[Array, Array]:
    """Energy depends on the values too, and ones would make every engine look cheap."""
    random = np.random.default_rng(3)
    a, b = (np.where(each, random.normal(size=each.shape), 0) for each in (a, b))
    return a.astype(np.float16), b.astype(np.float16)


def curves() -> dict[str, Curves]:
    # A baseline's time depends on no operand. Only `dense` is run at each density, for its energy.
    dense = operands(1, 1)
    flat = {
        engine: dstc.gemm(*dense, engine=engine, backend="model").speedup or 0
        for engine in CONFIGS
        if engine not in (*SPARSE, "dense")
    }
    flat[TWO_FOUR] = dstc.gemm(*dense, engine="inner24", prune="2:4", backend="model").speedup or 0
    lines = {engine: [speedup] * len(DENSITIES) for engine, speedup in flat.items()}
    result = {}
    for case, a_density in CASES.items():
        pairs = [_bell_shaped(*operands(a_density or density, density)) for density in DENSITIES]
        runs = {
            engine: [dstc.gemm(*pair, engine=engine, backend="model") for pair in pairs]
            for engine in (*SPARSE, "dense")
        }
        result[case] = Curves(
            {engine: [run.speedup or 0 for run in each] for engine, each in runs.items()} | lines,
            [block_rule(*pair, CONFIGS["condensed"]) for pair in pairs],
            [run.limit or np.inf for run in runs["condensed"]],
            {engine: [run.energy_pj or 0 for run in each] for engine, each in runs.items()},
        )
    return result


def block_rule(a: Array, b: Array, config: Config) -> float:
    """The paper's speedup: a step takes ceil(a / rows) * ceil(b / cols) cycles, and that is all."""

    def blocks(lines: Array, side: int) -> Array:
        counts = np.count_nonzero(lines.reshape(-1, config.tile, lines.shape[1]), axis=1)
        per_k: Array = (-(-counts // side)).sum(axis=0)
        return per_k

    issued = blocks(a, config.rows) @ blocks(b.T, config.cols)
    return float(a.size * b.shape[1] / config.multipliers / issued)


def crossover(densities: Sequence[float], ratios: Sequence[float]) -> float | None:
    """The density below which every ratio is over 1, by interpolation; None if there is none."""
    rising = sorted(zip(densities, ratios, strict=True))
    if rising[0][1] <= 1:
        return None
    for (low, ahead), (high, behind) in pairwise(rising):
        if behind <= 1:
            return low + (high - low) * (ahead - 1) / (ahead - behind)
    return rising[-1][0]
