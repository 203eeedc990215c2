"""The bitmap decoders, against the positions of the set bits."""

from collections import Counter
from itertools import cycle
from typing import Any

import cocotb
import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.triggers import RisingEdge, with_timeout
from numpy.random import Generator

from dstc_model.config import Config
from dstc_model.config.engines import group_of
from dstc_verif.sim.payloads import Payload, pack

from .launch import settings
from .streams import PERIOD_NS, StreamSink, StreamSource, reset, start_clock


async def _exchange(
    dut: Any, fields: tuple[str, ...], flags: tuple[str, ...] = ()
) -> list[tuple[list[int], Any, Payload]]:
    """For each piece sent: where its bits are, its packed values, and what came out.

    A step's `flags` must come out as they went in.
    """
    config, extras = settings()
    random, tile = np.random.default_rng(extras["seed"]), config.tile
    full = (1 << tile) - 1
    bitmaps = [0, full, *(1 << n for n in range(tile)), *(full >> n << n for n in range(tile))]
    for density in np.linspace(0, 1, 25 * extras["jobs"]):
        bitmaps.append(pack(np.packbits(random.random(tile) < density, bitorder="little")))
    if config.pack > 1:
        bitmaps += [_random_pack(random, config) for _ in range(50 * extras["jobs"])]
    kind = f"u{config.dtype.bits // 8}"
    values = random.integers(0, 1 << config.dtype.bits, (len(bitmaps), tile)).astype(kind)
    steps = [
        {"a_bitmap": bitmaps[n], "a_values": pack(values[n]), "with_c": n % 2, "last": n // 2 % 2}
        | {"b_bitmap": bitmaps[~n], "b_values": pack(values[~n])}
        for n in range(len(bitmaps))
    ]

    ports = [*flags, *(f"{side}_{field}" for side in "ab" for field in fields)]
    start_clock(dut)
    await _keeps_pace_and_resets(dut, steps[:4], random)
    source, sink = StreamSource(dut, "i", random, 0.3), StreamSink(dut, "o", ports, random, 0.3)
    cocotb.start_soon(source.send(steps))
    got = await with_timeout(sink.receive(len(steps)), 10 * len(steps) * PERIOD_NS, "ns")
    await sink.expect_silence(3)
    assert source.pauses and sink.pauses

    pieces = []
    for n, step in enumerate(got):
        assert all(step[flag] == steps[n][flag] for flag in flags)
        for side, sent in ("a", n), ("b", ~n):
            positions = [n for n in range(config.pack * tile) if bitmaps[sent] >> n & 1]
            own = {field: step[f"{side}_{field}"] for field in fields}
            pieces.append((positions, values[sent], own))
    return pieces


def _random_pack(random: Generator, config: Config) -> int:
    """A bitmap of several steps that overflows no group, of rows or of columns."""
    places = random.permutation(config.pack * config.tile)[: random.integers(2 * config.tile)]
    bitmap, taken = 0, Counter[tuple[int, int]]()
    for place in places.tolist():
        own = {(n, group_of(place % config.tile, n)) for n in (config.rows, config.cols)}
        if all(taken[groups, group] < config.tile // groups for groups, group in own):
            taken.update(own)
            bitmap |= 1 << place
    return bitmap


async def _keeps_pace_and_resets(dut: Any, steps: list[Payload], random: Generator) -> None:
    """A step a cycle; one is taken though the sink is not ready, and a reset drops it."""
    source, sink = StreamSource(dut, "i", random), StreamSink(dut, "o", (), random)
    packs = settings()[0].pack > 1
    latency = 2 if packs else 1
    await reset(dut)
    start = get_sim_time("ns")
    cocotb.start_soon(source.send(steps))
    await with_timeout(sink.receive(len(steps)), 10 * len(steps) * PERIOD_NS, "ns")
    assert round((get_sim_time("ns") - start) / PERIOD_NS) == len(steps) + latency
    sender = cocotb.start_soon(source.send(steps[:1]))
    for cycles_held in range(latency + 1):
        await RisingEdge(dut.clk)
        assert not packs or dut.busy.value == (cycles_held > 0)
    assert sender.done() and dut.o_valid.value
    await reset(dut)
    await sink.expect_silence(2)


def _word(packed: int, index: int, width: int) -> int:
    return packed >> index * width & (1 << width) - 1


@cocotb.test()
async def decoder_puts_values_at_their_bits(dut: Any) -> None:
    for positions, values, got in await _exchange(dut, ("bitmap", "values"), ("with_c", "last")):
        assert got["bitmap"] == sum(1 << position for position in positions)
        for position, value in zip(positions, values, strict=False):
            assert _word(got["values"], position, 8 * values.itemsize) == value


@cocotb.test()
async def dealer_fills_each_group_in_order(dut: Any) -> None:
    config = settings()[0]
    pieces = await _exchange(dut, ("tags", "entries"), ("with_c", "last"))
    tile, bits = config.tile, config.dtype.bits
    for (positions, values, got), groups in zip(pieces, cycle((config.rows, config.cols))):
        tag_bits, entry_bits = config.pack.bit_length(), bits + (tile // groups - 1).bit_length()
        unused = [[n for n in range(tile) if group_of(n, groups) == g] for g in range(groups)]
        for position, value in zip(positions, values.tolist(), strict=False):
            step, fibre = divmod(position, tile)
            entry = unused[group_of(fibre, groups)].pop(0)
            assert _word(got["tags"], entry, tag_bits) == step << 1 | 1
            assert _word(got["entries"], entry, entry_bits) == fibre // groups << bits | value
        assert not any(_word(got["tags"], n, tag_bits) & 1 for own in unused for n in own)


@cocotb.test()
async def locator_finds_each_value_its_bit(dut: Any) -> None:
    for positions, values, got in await _exchange(dut, ("values", "positions", "used")):
        assert got["values"] == pack(values)
        assert got["used"] == (1 << len(positions)) - 1
        width = len(values).bit_length() - 1
        assert [_word(got["positions"], n, width) for n in range(len(positions))] == positions
