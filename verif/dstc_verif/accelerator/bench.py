"""The accelerator between cocotbext-axi's AXI4-Lite master and AXI4 RAM."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, RisingEdge, Timer
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam

from dstc_model.compiler import Layer
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import LINE_BYTES
from dstc_model.isa.registers import (
    COUNTER_OFFSETS,
    REGISTERS,
    Fault,
    Launch,
    identity,
    pack,
    unpack,
)
from dstc_model.workloads import Gemm
from dstc_verif.benches import cover
from dstc_verif.benches.launch import settings
from dstc_verif.sim.jobs import operand, sums

from .checks import compare, expect
from .compiled import Report
from .faulty_programs import faulty
from .jobs import Case
from .networks import pooled_convolution
from .random_programs import mixed_program
from .rules import DRIVEN, Rules

PERIOD_NS = 10
PATIENCE = 100_000
"""Cycles that may pass between two answers to the host."""
BASE = 0x8000_1000 - 3 * LINE_BYTES
"""Just under a 4 KiB boundary, and on no burst's."""


class System:
    """Memory answers SLVERR outside the job's image."""

    def __init__(self, dut: Any) -> None:
        self.dut, self.rules = dut, Rules(dut)
        self.config, given = settings()
        self.random = np.random.default_rng(given["seed"])
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), dut.clk, dut.rst)
        self.ram = AxiRam(AxiBus.from_prefix(dut, "m_axi"), dut.clk, dut.rst, size=1 << 32)
        self.ram.read_if._read, self.ram.write_if._write = self._read_ram, self._write_ram
        self.size, self.region, self.strays = 0, range(0), 0

    @classmethod
    async def started(cls, dut: Any, stall: float = 0.3) -> Self:
        dut.rst.value = 1
        Clock(dut.clk, PERIOD_NS, unit="ns").start(start_high=False)
        system = cls(dut)
        system.pause(lambda channel: system.random.random() < stall)
        await ClockCycles(dut.clk, 2)
        dut.rst.value = 0
        cocotb.start_soon(system.rules.watch())
        cocotb.start_soon(system._watchdog())
        await system.write("interrupt", pack("interrupt", enable=1))
        return system

    def pause(self, when: Callable[[str], bool]) -> None:
        """Set all ten channels to idle or push back in the cycles that `when` picks."""

        def pauses(channel: str) -> Iterator[bool]:
            while True:
                yield when(channel)

        for prefix, agent in ("s_axil_", self.host), ("m_axi_", self.ram):
            for side, names in (agent.write_if, ("aw", "w", "b")), (agent.read_if, ("ar", "r")):
                for name in names:
                    getattr(side, f"{name}_channel").set_pause_generator(pauses(prefix + name))

    async def read(self, register: str) -> int:
        return int(await self.host.read_dword(REGISTERS[register].offset))

    async def write(self, register: str, value: int) -> None:
        await self.host.write_dword(REGISTERS[register].offset, value)

    async def status(self) -> dict[str, int]:
        return unpack("status", await self.read("status"))

    async def start(self, image: Memory, launch: Launch) -> None:
        self.size, self.region = len(image), range(launch.output_start, launch.output_end)
        self.ram.write(BASE, image.tobytes())
        for name, value in {"base": BASE, **launch._asdict()}.items():
            await self.write(name, value)
        await self.write("control", pack("control", start=1))

    async def finish(self, image: Memory, launch: Launch) -> Fault:
        """Wait for the interrupt, check all that the job left behind, and clear the interrupt."""
        if not self.rules.high("irq"):
            await RisingEdge(self.dut.irq)
        status = await self.status()
        assert status["done"] and not status["busy"] and not self.strays
        counters = {name: await self.host.read_qword(at) for name, at in COUNTER_OFFSETS.items()}
        report = Report(Fault(status["fault"]), await self.read("position"), counters, 0)
        expected = expect(self.config, image, launch)
        assert expected.fault is not None
        compare(self.config, expected, self.memory(), report)
        await self.write("control", pack("control", acknowledge=1))
        await ClockCycles(self.dut.clk, 3)
        assert not self.rules.high("irq")
        cover.record({f"fault_{report.fault.name.lower()}": 1})
        return report.fault

    async def finish_case(self, case: Case) -> None:
        assert await self.finish(case.job.image, case.job.launch) is Fault.NONE
        case.check(self.memory())

    async def run(self, case: Case) -> None:
        await self.start(case.job.image, case.job.launch)
        await self.finish_case(case)

    def memory(self) -> Memory:
        return np.frombuffer(self.ram.read(BASE, self.size), np.uint8)

    def weights(self, *shape: int) -> Any:
        return self.operand(*shape).view(self.config.dtype.weight)

    def operand(self, *shape: int) -> Any:
        return operand(self.random, shape, self.config.dtype, 0.5, corners=0.02)

    def gemm(self, m: int, n: int, k: int) -> Case:
        c = sums(self.random, (m, n), self.config.dtype)
        return Case.of(Gemm(self.operand(m, k), self.weights(k, n), c), self.config)

    async def _watchdog(self) -> None:
        while True:
            before = self.rules.transfers["s_axil_r"]
            await Timer(PATIENCE * PERIOD_NS, "ns")
            assert self.rules.transfers["s_axil_r"] > before, "the accelerator hangs"

    async def _read_ram(self, address: int, length: int) -> bytes:
        if not 0 <= address - BASE < self.size:
            raise IndexError(address)
        return bytes(self.ram.read(address, length))

    async def _write_ram(self, address: int, data: bytes) -> None:
        self.strays += address - BASE not in self.region
        await self._read_ram(address, len(data))
        self.ram.write(address, data)


@cocotb.test()
async def registers(dut: Any) -> None:
    system = await System.started(dut)
    assert {name: await system.read(name) for name in identity(system.config)} == identity(
        system.config
    )
    for pattern in 0xAAAAAAAA, 0x55555555:
        for name in "base", *Launch._fields:
            await system.write(name, pattern)
            unit = 1 if name == "length" else LINE_BYTES
            assert await system.read(name) == pattern // unit * unit, name
    await system.write("length", 0x11223344)
    await system.host.write_byte(REGISTERS["length"].offset + 2, 0xAA)
    await system.write("base", 0xFFFFFFFF)
    await system.write("id", 0)
    assert [await system.read(name) for name in ("length", "base")] == [0x11AA3344, 0xFFFFFFC0]
    assert await system.read("id") and not await system.host.read_dword(0x7C)

    # An empty job ends at once; with the interrupt masked, only STATUS says so.
    await system.write("interrupt", 0)
    await system.start(np.zeros(0, np.uint8), Launch(0, 0, 0, 0))
    await ClockCycles(dut.clk, 10)
    assert await system.status() == {"busy": 0, "done": 1, "fault": 0}
    assert not system.rules.high("irq") and not system.rules.transfers["m_axi_ar"]


@cocotb.test()
async def jobs_under_random_stalls(dut: Any) -> None:
    system = await System.started(dut, stall=0.5)
    tile = system.config.tile
    case = system.gemm(tile + 1, tile, 9 * tile)
    await system.start(case.job.image, case.job.launch)
    await system.write("length", 1)  # ignored while busy, as is a second start
    await system.write("control", pack("control", start=1))
    await system.finish_case(case)
    first = Layer(system.weights(3, 2, 2, 2), padding=(1, 0, 0, 1), relu=True, shift=7)
    second = Layer(system.weights(2, 3, 1, 2), stride=(1, 2))
    await system.run(Case.of_chain(system.operand(1, 2, 3, 4), [first, second], system.config))
    for draw in pooled_convolution, partial(mixed_program, rounds=3):
        await system.start(*(job := draw(system.random, system.config)))
        assert await system.finish(*job) is Fault.NONE
    hits = {f"{channel}_held": system.rules.stalls[channel] for channel in DRIVEN}
    hits["reads_in_flight"] = system.rules.most_reads > 1
    assert all(hits.values()), hits
    cover.record(hits)


@cocotb.test()
async def no_valid_waits_for_ready(dut: Any) -> None:
    """Each ready waits for its valid, and a write's address also for its data."""
    system = await System.started(dut)
    rules = system.rules

    def waits(channel: str) -> bool:
        no_data = channel == "m_axi_aw" and rules.writes_offered <= rules.transfers[channel]
        return channel in DRIVEN and (no_data or not rules.high(f"{channel}valid"))

    system.pause(waits)
    await system.run(system.gemm(system.config.tile + 1, 3, 5))
    assert all(rules.stalls[channel] for channel in DRIVEN)


@cocotb.test()
async def faults_and_then_a_good_job(dut: Any) -> None:
    """One program for each cause. The compiled driver, which is far quicker, runs them all."""
    system = await System.started(dut)
    good = system.gemm(2, 3, 4)
    by_cause = {fault: (image, launch) for image, launch, fault in faulty(system.config).values()}
    for fault, (image, launch) in by_cause.items():
        await system.start(image, launch)
        assert await system.finish(image, launch) is fault
        await system.run(good)


@cocotb.test()
async def soft_reset_inside_bursts(dut: Any) -> None:
    system = await System.started(dut)
    case = system.gemm(system.config.tile, system.config.tile, 20)
    for channel in "m_axi_r", "m_axi_w":
        await system.start(case.job.image, case.job.launch)
        system.pause(lambda name, held=channel: name == held)  # type: ignore[misc]
        while not (system.rules.open_reads if channel == "m_axi_r" else system.rules.open_writes):
            await RisingEdge(dut.clk)
        await system.write("control", pack("control", reset=1))
        assert (await system.status())["busy"], "the burst cannot have finished"
        cover.record({f"reset_in_{channel}": 1})
        system.pause(lambda name: system.random.random() < 0.3)
        for _ in range(100):
            if not (status := await system.status())["busy"]:
                break
        assert not any(status.values()) and not system.rules.high("irq")
        assert not system.rules.open_reads and not system.rules.open_writes
        await system.run(case)
