"""Single modules of the accelerator's Verilog, in states that no short program brings about."""

import logging
from collections import deque
from typing import Any, Self

import cocotb
import numpy as np
from cocotb.handle import Force, Release
from cocotb.triggers import ClockCycles, RisingEdge, Timer
from cocotbext.axi import AxiLiteBus, AxiLiteMaster
from cocotbext.axi.axil_channels import AxiLiteAWTransaction, AxiLiteWTransaction
from numpy.random import Generator

from dstc_hw.accelerator.events import counted_layout
from dstc_model.isa.instructions import WORD_BITS
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.registers import (
    ADDRESS_BITS,
    COUNTER_OFFSETS,
    REGISTERS,
    Launch,
    identity,
    pack,
    unpack,
)
from dstc_verif.benches.launch import settings
from dstc_verif.benches.streams import PERIOD_NS, reset, start_clock

WORD_BYTES = WORD_BITS // 8
PATIENCE, PATIENCE_PER_JOB = 20_000, 3_000
"""Cycles for a test of the registers, about twice what the longest takes."""


def _bits(random: Generator, count: int) -> int:
    return int.from_bytes(random.bytes(count // 8 + 1)) % (1 << count)


@cocotb.test()
async def queue_keeps_order_from_empty_to_full(dut: Any) -> None:
    """In the accelerator, credits keep most queues from ever being offered a word while full."""
    given, depth = settings()[1], int(dut._name.rpartition("depth")[2])
    random, held = np.random.default_rng(given["seed"]), deque[int]()
    resets = [dut.rst, *([dut.signal] if hasattr(dut, "signal") else [])]
    for each in dut.i_valid, dut.o_ready, *resets:
        each.value = 0
    start_clock(dut)
    await reset(dut)

    async def cycle(eagerness: float) -> None:
        word, (push, pop) = _bits(random, len(dut.i_payload)), random.random(2)
        dut.i_payload.value = word
        dut.i_valid.value, dut.o_ready.value = int(push < eagerness), int(pop > eagerness)
        await RisingEdge(dut.clk)
        assert (dut.i_ready.value, dut.o_valid.value) == (len(held) < depth, len(held) > 0)
        assert not held or dut.o_payload.value == held[0]
        if dut.i_valid.value and dut.i_ready.value:
            held.append(word)
        if dut.o_ready.value and dut.o_valid.value:
            held.popleft()

    for causes in [*([each] for each in resets), resets] * given["jobs"]:
        for eagerness in 0.8, 0.2, 0.8:
            for _ in range(4 * depth + 20):
                await cycle(eagerness)
        for cause in causes:
            cause.value = 1
        await RisingEdge(dut.clk)
        for cause in causes:
            cause.value = 0
        held.clear()


class RegisterHost:
    """Unlike `AxiLiteMaster.write`, it sets any strobes, and leaves data in the other bytes."""

    def __init__(self, dut: Any) -> None:
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.bus = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "axi"), dut.clk)
        given = settings()[1]
        self.random, self.jobs = np.random.default_rng(given["seed"]), given["jobs"]

    @classmethod
    async def started(cls, dut: Any) -> Self:
        for port in dut.status, dut.position, dut.axi_bresp, dut.axi_rresp:
            port.value = 0
        dut.events.value = (1 << len(dut.events)) - 1  # none of these may be counted
        start_clock(dut)
        await reset(dut)
        dut.events.value = 0
        host = cls(dut)
        cocotb.start_soon(host._watchdog())
        return host

    async def _watchdog(self) -> None:
        await Timer((PATIENCE + PATIENCE_PER_JOB * self.jobs) * PERIOD_NS, "ns")
        raise AssertionError("the registers hang")

    async def read(self, register: str) -> int:
        return int(await self.bus.read_dword(REGISTERS[register].offset))

    async def write(self, register: str, word: int, strobes: int) -> None:
        channels = self.bus.write_if
        await channels.aw_channel.send(AxiLiteAWTransaction(awaddr=REGISTERS[register].offset))
        await channels.w_channel.send(AxiLiteWTransaction(wdata=word, wstrb=strobes))
        await channels.b_channel.recv()


@cocotb.test()
async def registers_take_the_bytes_under_the_strobes(dut: Any) -> None:
    host = await RegisterHost.started(dut)
    writable = dict.fromkeys(("base", *Launch._fields), -LINE_BYTES)
    writable |= {"length": -1, "interrupt": pack("interrupt", enable=1)}
    held = dict.fromkeys(writable, 0)
    for name in [*writable] * 16 * host.jobs:
        word, status, position = (_bits(host.random, WORD_BITS) for _ in range(3))
        dut.status.value, dut.position.value = status, position
        await host.write(name, word, strobes := _bits(host.random, WORD_BYTES))
        if name == "interrupt" or not unpack("status", status)["busy"]:
            taken = sum(0xFF << 8 * n for n in range(WORD_BYTES) if strobes >> n & 1)
            held[name] = (held[name] & ~taken | word & taken) & writable[name]
        shown = {name: held[name], "status": status, "position": position}
        assert {each: await host.read(each) for each in shown} == shown


@cocotb.test()
async def registers_read_as_after_reset_at_every_offset(dut: Any) -> None:
    host = await RegisterHost.started(dut)
    known = {REGISTERS[name].offset: word for name, word in identity(settings()[0]).items()}
    for name in "status", "position":
        dut[name].value = known[REGISTERS[name].offset] = _bits(host.random, WORD_BITS)
    for offset in range(0, 1 << ADDRESS_BITS, WORD_BYTES):
        assert await host.bus.read_dword(offset) == known.get(offset, 0), hex(offset)


@cocotb.test()
async def registers_count_in_all_64_bits(dut: Any) -> None:
    """No simulation lasts until a counter's high word moves, so each is put just below a carry."""
    host, width = await RegisterHost.started(dut), 2 * WORD_BITS
    layout, turns = counted_layout(settings()[0]), len(COUNTER_OFFSETS)

    async def counters() -> list[int]:
        return [await host.bus.read_qword(offset) for offset in COUNTER_OFFSETS.values()]

    for ones in range(0, width + 1, 4):
        start = _bits(host.random, width) | (1 << ones) - 1
        for forced in True, False:
            dut.counters.earlier.value = Force(start) if forced else Release()
            await ClockCycles(dut.clk, 2 * turns)
        words = [_bits(host.random, layout.size) | -(ones % 8 == 0) for _ in range(2 * turns)]
        events = [layout.from_bits(word % (1 << layout.size)) for word in words]
        for each in *events, layout.from_bits(0):
            dut.events.value = each.as_bits()
            await RisingEdge(dut.clk)
        added = (sum(each[name] for each in events) for name in COUNTER_OFFSETS)
        assert await counters() == [(start + each) % (1 << width) for each in added]
        await host.write("control", pack("control", start=1), strobes=1)
        assert not any(await counters())
