"""The accelerator's Verilog under Verilator, on a memory with a fixed latency."""

import ctypes
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, MEMORY_LATENCY
from dstc_model.errors import VerificationError
from dstc_model.isa.executor import Memory
from dstc_model.isa.memory import SLAB_BLOCKS, block_steps
from dstc_model.isa.registers import (
    CAUSES,
    COUNTER_OFFSETS,
    REGISTERS,
    Fault,
    Launch,
    join,
    pack,
    unpack,
)
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.sim.verilate import build_library, wave_flags

BASE = 0x4000_0000
CYCLES_AT_ONCE = 20_000
MOST_QUEUED = 128
"""More instructions than the design can hold, and so run without using the bus."""
_INTERRUPTED, _RUNNING, _STUCK = range(3)
_PROFILED = [f"{cause}_cycles" for cause in CAUSES]
_EVENTS = [f"new_{name}" for name in _PROFILED]
"""The registers from which those counters add."""


class _Memory(ctypes.Structure):
    _fields_ = (
        ("bytes", ctypes.c_void_p),
        *((name, ctypes.c_int64) for name in ("base", "size", "writable_start", "writable_end")),
        *((name, ctypes.c_int64) for name in ("latency", "stall_percent", "seed")),
        *((name, ctypes.c_int64) for name in ("cycles", "stray_writes", "broken_rules")),
    )


class Report(NamedTuple):
    """The registers after a job."""

    fault: Fault
    position: int
    counters: dict[str, int]
    observed_cycles: int
    """By the driver's own clock, from the write to CONTROL until the interrupt."""
    readings: Sequence[dict[str, int]] = ()
    """The counters of cycles, as they stood when POSITION reached each mark."""


def build(config: Config, wave: Path | None = None) -> ctypes.CDLL:
    return build_from(top_verilog(config), module_name(config), config, wave_flags(wave))


def build_from(verilog: str, top: str, config: Config, flags: Sequence[str]) -> ctypes.CDLL:
    driver, defines = Path(__file__).with_name("driver.cpp"), {"BUS_BYTES": config.bus // 8}
    public = [(f"{top}_registers", "position"), *((f"{top}_counters", name) for name in _EVENTS)]
    return build_library(verilog, top, driver, defines, flags, public)


class CompiledAccelerator:
    """One simulated accelerator, which is reset only once. Use it in a `with`."""

    def __init__(
        self, config: Config, wave: Path | None = None, library: ctypes.CDLL | None = None
    ) -> None:
        self.config, self._library = config, library or build(config, wave)
        self._library.open_accelerator.restype = ctypes.c_void_p
        self._library.profile.restype = ctypes.c_bool
        self._library.read_register.restype = ctypes.c_uint32
        self._handle = ctypes.c_void_p(self._library.open_accelerator(os.fsencode(wave or "")))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._library.close_accelerator(self._handle)

    def select_mutant(self, number: int) -> None:
        """Only for a `library` built with MUTANTS defined."""
        self._library.select_mutant(self._handle, number)

    def run(
        self,
        memory: Memory,
        launch: Launch,
        *,
        base: int = BASE,
        origin: int = 0,
        latency: int = MEMORY_LATENCY,
        stall_percent: int = 0,
        seed: int = 1,
        progress: Callable[[float], object] = lambda share: None,
        marks: Sequence[int] = (),
    ) -> Report:
        """Run a job, changing `memory`. A hang, a stray write or a broken bus rule raises.

        `memory` starts at `base` on the bus, and at `origin` in the job's own addresses.
        """
        assert memory.flags.c_contiguous and memory.flags.writeable
        region = launch.output_start - origin, launch.output_end - origin
        bus = _Memory(memory.ctypes.data, base, len(memory), *region, latency, stall_percent, seed)
        self._library.attach_memory(self._handle, ctypes.byref(bus))
        self._write("control", pack("control", acknowledge=1))
        for name, value in {"base": base - origin, "interrupt": 1, **launch._asdict()}.items():
            self._write(name, value)
        places, readings = np.array(marks, np.int64), np.zeros((len(marks), len(CAUSES)), np.int64)
        names = (ctypes.c_char_p * len(_EVENTS))(*map(str.encode, _EVENTS))
        arguments = places.ctypes, len(marks), names, len(names), readings.ctypes
        if not self._library.profile(self._handle, *arguments):
            raise VerificationError(
                f"this build of {self.config} hides its counters from a profile"
            )
        started = bus.cycles
        self._write("control", pack("control", start=1))
        self._await(launch.length, latency, progress)
        observed = bus.cycles - started

        for count, what in (
            (bus.stray_writes, "writes outside the output region"),
            (bus.broken_rules, "breaches of the AXI rules"),
            (self._library.open_bursts(self._handle), "bursts left open"),
        ):
            if count:
                raise VerificationError(f"the RTL ({self.config}) ended a job with {count} {what}")
        counters = {
            name: join(self._read(offset), self._read(offset + 4))
            for name, offset in COUNTER_OFFSETS.items()
        }
        status, position = (self._read(REGISTERS[name].offset) for name in ("status", "position"))
        sampled = [dict(zip(_PROFILED, row, strict=True)) for row in readings.tolist()]
        return Report(
            Fault(unpack("status", status)["fault"]), position, counters, observed, sampled
        )

    def _await(self, length: int, latency: int, progress: Callable[[float], object]) -> None:
        config, issued = self.config, 0
        step_cycles = ADD_LATENCY * config.tile**2 // config.multipliers
        patience = 10 * latency + MOST_QUEUED * SLAB_BLOCKS * block_steps(config) * step_cycles
        limits = ctypes.c_int64(CYCLES_AT_ONCE), ctypes.c_int64(patience)
        waited = 0
        while (outcome := self._library.await_interrupt(self._handle, *limits)) != _INTERRUPTED:
            position = self._read(REGISTERS["position"].offset)
            waited = 0 if position > issued else waited + CYCLES_AT_ONCE
            if outcome == _STUCK or waited > patience:
                raise VerificationError(f"the RTL ({config}) hung at instruction {position}")
            progress((position - issued) / length)
            issued = position

    def _write(self, register: str, value: int) -> None:
        offset = REGISTERS[register].offset
        self._library.write_register(self._handle, offset, ctypes.c_uint32(value))

    def _read(self, offset: int) -> int:
        return int(self._library.read_register(self._handle, offset))
