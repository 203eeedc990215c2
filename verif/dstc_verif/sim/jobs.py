"""Seeded jobs for the benches, with the values and shapes that break cores."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from dstc_model.config import Config
from dstc_model.config.operand_types import DType
from dstc_model.encoding.pieces import bits_of
from dstc_model.pruning import parse_pruning, prune
from dstc_model.workloads import Array, Gemm


def _floats(random: Generator, shape: tuple[int, ...], dtype: DType) -> tuple[Array, Array]:
    magnitudes = random.uniform(1, 2, shape) * 2.0 ** random.integers(-8, 6, shape)
    values = bits_of(magnitudes.astype(dtype.operand))
    signs = random.integers(0, 2, shape, values.dtype) << dtype.bits - 1
    return values | signs, random.choice(np.array(dtype.corners, values.dtype), shape) | signs


def _integers(random: Generator, shape: tuple[int, ...], dtype: DType) -> tuple[Array, Array]:
    corners = np.array(dtype.corners, f"u{dtype.operand.itemsize}")
    return random.integers(1, 1 << dtype.bits, shape, corners.dtype), random.choice(corners, shape)


_OPERANDS = {"float32": _floats, "int32": _integers}
"""By the type of the sums: the bits of ordinary operands, and of corners."""
_SUM_CORNERS = {
    "float32": (0, 1, 0x007FFFFF, 0x00800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7FA12345),
    "int32": (0, 0x7FFFFFFF),
}


def operand(
    random: Generator, shape: tuple[int, ...], dtype: DType, density: float = 1, corners: float = 0
) -> Array:
    """Random non-zeros at `density`, of which a share `corners` is extreme or special."""
    values, special = _OPERANDS[dtype.sum.name](random, shape, dtype)
    values = np.where(random.random(shape) < corners, special, values)
    thinned: Array = values * (random.random(shape) < density)
    return thinned.view(dtype.operand)


def weights(
    random: Generator, shape: tuple[int, ...], dtype: DType, density: float = 1, corners: float = 0
) -> Array:
    """The same for B or W."""
    return operand(random, shape, dtype, density, corners).view(dtype.weight)


SIDES = operand, weights


def factors(
    random: Generator, mnk: tuple[int, ...], dtype: DType, density: float = 1, corners: float = 0
) -> Gemm:
    """A product of such an A and such a B."""
    m, n, k = mnk
    a = operand(random, (m, k), dtype, density, corners)
    return Gemm(a, weights(random, (k, n), dtype, density, corners))


def sums(
    random: Generator, shape: tuple[int, ...], dtype: DType, density: float = 1, corners: float = 0
) -> Array:
    """The same for C. As int32, the corners lie next to where a sum wraps."""
    ordinary = (random.standard_normal(shape) * 100).astype(dtype.sum).view(np.uint32)
    special = random.choice(np.array(_SUM_CORNERS[dtype.sum.name], np.uint32), shape)
    special |= random.integers(0, 2, shape, np.uint32) << 31
    values = np.where(random.random(shape) < corners, special, ordinary)
    return (values * (random.random(shape) < density)).view(dtype.sum)


def random_gemm(random: Generator, config: Config, depth: int = 24, tiles: int = 2) -> Gemm:
    """Up to `tiles` each way, at any densities, with or without C, 2:4 or special values."""
    m, n = random.integers(1, tiles * config.tile + 1, 2).tolist()
    k = int(random.integers(1, depth + 1))
    corners = random.choice([0, 0, 0.02, 0.3])
    a, b = (
        draw(random, shape, config.dtype, random.choice([0.03, 0.2, 0.5, 0.8, 1]), corners)
        for draw, shape in ((operand, (m, k)), (weights, (k, n)))
    )
    c = sums(random, (m, n), config.dtype, random.choice([0.02, 0.2, 1]), corners)
    job = Gemm(a, b, c if random.random() < 0.5 else None)
    return _two_four(job) if random.random() < 0.3 else job


def _two_four(job: Gemm) -> Gemm:
    return replace(job, b=prune(job, parse_pruning("2:4")).b)  # type: ignore[union-attr]


def directed_gemms(random: Generator, config: Config) -> dict[str, Gemm]:
    """One job for each way in which such cores are known to fail."""
    tile, dtype = config.tile, config.dtype

    def job(m: int, n: int, k: int, density: float = 0.5, corners: float = 0) -> Gemm:
        return factors(random, (m, n, k), dtype, density, corners)

    def with_c(plain: Gemm, density: float = 1, corners: float = 0) -> Gemm:
        return replace(plain, c=sums(random, plain.output_shape, dtype, density, corners))

    holes = job(2 * tile, 2 * tile, 3)
    holes.a[:tile] = 0
    one_lane = job(tile, tile, 3 * (config.window or 4), density=1)
    one_lane.a[1 : config.rows + 1], one_lane.b[:, 1:] = 0, 0
    a, b = (np.asarray(each) for each in job(tile, tile, 3, density=0.7).operands)
    negated = Gemm(np.repeat(a, 2, axis=1), np.repeat(b, 2, axis=0))
    negated.b[1::2] = -b
    wide = job(tile, tile, 17, density=0.9)
    return {
        "one_element": job(1, 1, 1, density=1),
        "m_of_one": job(1, tile + 1, 3),
        "n_of_one": job(tile + 1, 1, 3),
        "k_of_one": with_c(job(tile - 1, tile - 1, 1)),
        "unequal_tile_counts": job(2 * tile + 1, tile + 1, 2, density=0.3),
        "dense": with_c(job(tile, tile, 5, density=1)),
        "all_zero": job(tile, tile, 2, density=0),
        "all_zero_with_c": with_c(job(tile, tile, 2, density=0), density=0.1, corners=0.5),
        "empty_tiles": holes,
        "same_sum_again": job(1, 1, 12, density=1),
        "one_lane_behind": one_lane,
        "cancellation": negated,
        "special_values": with_c(job(tile, tile, 4, density=0.4, corners=0.5), corners=0.5),
        "two_four": _two_four(wide),
    }


def scattered_c(random: Generator, config: Config, tiles: int) -> Gemm:
    """No products, and a few beats of C in each tile, so that the drain jumps every distance."""
    shape = tiles * config.tile, config.tile
    a, b = map(np.zeros, ((shape[0], 1), (1, shape[1])), config.dtype.sides)
    return Gemm(a, b, sums(random, shape, config.dtype, density=3 / config.tile**2))
