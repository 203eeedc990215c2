"""The array, a lane's merger and the banked buffer, against the golden model."""

from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import RisingEdge, with_timeout

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY
from dstc_model.encoding.batch import Packets
from dstc_model.encoding.pieces import bits_of
from dstc_model.workloads import Array, Gemm
from dstc_verif.sim import jobs
from dstc_verif.sim.exchanges import golden_sums
from dstc_verif.sim.payloads import pack

from .launch import settings
from .streams import PERIOD_NS, reset, start_clock

CYCLES = 200


def _non_zeros(random: np.random.Generator, widths: tuple[int, int], config: Config) -> list[Array]:
    """A's and B's. Special values come only in the last few cycles, or all sums would be NaN."""
    sides = []
    for draw, width in zip(jobs.SIDES, widths, strict=True):
        values = draw(random, (CYCLES, width), config.dtype)
        values[-6:] = draw(random, values[-6:].shape, config.dtype, corners=0.5)
        with np.errstate(invalid="ignore"):
            values[values == 0] = 1
        sides.append(values)
    return sides


async def _load(dut: Any, words: Array) -> None:
    dut.valid.value = dut.sums_write.value = dut.sums_read_index.value = 0
    start_clock(dut)
    await reset(dut)
    for index, word in enumerate(words):
        dut.sums_write.value, dut.sums_write_index.value = 1, index
        dut.sums_write_sums.value = pack(word)
        await RisingEdge(dut.clk)
    dut.sums_write.value = 0


async def _taken(dut: Any) -> None:
    while not dut.ready.value:
        await RisingEdge(dut.clk)


async def _expect(dut: Any, words: Array) -> None:
    """Start reading in the first cycle in which `busy` is low, as the drain does."""
    dut.valid.value = dut.sums_read_index.value = 0
    await RisingEdge(dut.clk)
    while dut.busy.value:
        await RisingEdge(dut.clk)
    for index, word in enumerate(words):
        dut.sums_read_index.value = (index + 1) % len(words)
        await RisingEdge(dut.clk)
        assert int(dut.sums_read_sums.value) == pack(word), f"word {index} differs"


@cocotb.test()
async def array_multiplies_every_pair(dut: Any) -> None:
    config, extras = settings()
    random = np.random.default_rng(extras["seed"])
    a, b = _non_zeros(random, (config.rows, config.cols), config)
    start_clock(dut)
    for cycle in range(CYCLES + ADD_LATENCY):
        dut.a.value, dut.b.value = pack(a[cycle % CYCLES]), pack(b[cycle % CYCLES])
        await RisingEdge(dut.clk)
        if (k := cycle - ADD_LATENCY) >= 0:
            assert int(dut.products.value) == pack(golden_sums(Gemm(a[[k]].T, b[[k]]), config))


@cocotb.test()
async def lane_merger_accumulates_at_full_rate(dut: Any) -> None:
    config, extras = settings()
    random, depth = np.random.default_rng(extras["seed"]), 1 << len(dut.index)
    values, b = _non_zeros(random, (1, 1), config)
    a = np.zeros((depth, CYCLES), values.dtype)
    c = jobs.sums(random, (depth, 1), config.dtype, corners=0.1)
    await _load(dut, c)
    for k in range(CYCLES):
        resting = np.flatnonzero(~a[:, max(k + 1 - ADD_LATENCY, 0) : k].any(axis=1))
        index = resting[0] if k % 4 else random.choice(resting)  # mostly as soon as allowed
        valid = k == CYCLES - 1 or random.random() < 0.8
        a[index, k] = values[k, 0] if valid else 0
        dut.valid.value, dut.index.value = int(valid), int(index)
        dut.a.value, dut.b.value = pack(values[k]), pack(b[k])
        await RisingEdge(dut.clk)
    await _expect(dut, golden_sums(Gemm(a, b, c), config))


@cocotb.test()
async def buffer_accumulates_any_rows_by_any_columns(dut: Any) -> None:
    config, extras = settings()
    random, tile = np.random.default_rng(extras["seed"]), config.tile
    values = _non_zeros(random, (config.rows, config.cols), config)
    a, b = (np.zeros((CYCLES, tile), kind) for kind in config.dtype.sides)
    c = jobs.sums(random, (tile, tile), config.dtype, corners=0.1)

    def beats(sums: Array) -> Array:
        return Packets.of(bits_of(sums)[None], config, keep=np.ones(config.beats, bool)).sums

    await _load(dut, beats(c))
    for k in range(CYCLES):
        for side, matrix, own in zip(("rows", "cols"), (a, b), values, strict=True):
            positions = random.permutation(tile)[: own.shape[1]]
            used = random.integers(1, len(positions) + 1)
            matrix[k, positions[:used]] = own[k, :used]
            width = tile.bit_length() - 1
            packed = sum(int(position) << n * width for n, position in enumerate(positions))
            getattr(dut, f"block_{side}_positions").value = packed
            getattr(dut, f"block_{side}_used").value = (1 << int(used)) - 1
        dut.valid.value = 1
        dut.a.value, dut.b.value = (pack(own[k]) for own in values)
        await RisingEdge(dut.clk)
        await with_timeout(_taken(dut), CYCLES * PERIOD_NS, "ns")
    await _expect(dut, beats(golden_sums(Gemm(a.T, b, c), config)))
