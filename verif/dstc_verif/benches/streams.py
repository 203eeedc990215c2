"""Drivers for valid/ready streams, shared by all benches. A payload is a dict of port suffixes."""

from collections.abc import Iterable, Sequence
from typing import Any

from cocotb.clock import Clock
from cocotb.triggers import RisingEdge
from numpy.random import Generator

from dstc_verif.sim.payloads import Payload

PERIOD_NS = 10


def start_clock(dut: Any) -> None:
    Clock(dut.clk, PERIOD_NS, unit="ns").start(start_high=False)


async def reset(dut: Any) -> None:
    """The shortest reset that the hardware promises to take: one edge."""
    dut.rst.value = 1
    await RisingEdge(dut.clk)
    dut.rst.value = 0


class _End:
    def __init__(self, dut: Any, name: str, random: Generator, pause: float) -> None:
        self._dut, self._name, self._random, self._pause = dut, name, random, pause
        self._valid, self._ready = self._port("valid"), self._port("ready")
        self.pauses = 0
        """Cycles in which this end kept a willing other end waiting."""

    def _port(self, suffix: str) -> Any:
        return getattr(self._dut, f"{self._name}_{suffix}" if suffix else self._name)


class StreamSource(_End):
    """Offers payloads. It idles with probability `pause`, and shows garbage meanwhile."""

    def __init__(self, dut: Any, name: str, random: Generator, pause: float = 0) -> None:
        super().__init__(dut, name, random, pause)
        self._valid.value = 0

    async def send(self, payloads: Iterable[Payload]) -> None:
        for payload in payloads:
            ports = {suffix: self._port(suffix) for suffix in payload}
            while self._random.random() < self._pause:
                self._valid.value = 0
                for port in ports.values():
                    garbage = self._random.bytes(len(port) // 8 + 1)
                    port.value = int.from_bytes(garbage) % (1 << len(port))
                await RisingEdge(self._dut.clk)
                self.pauses += 1
            self._valid.value = 1
            for suffix, value in payload.items():
                ports[suffix].value = value
            await RisingEdge(self._dut.clk)
            while not self._ready.value:
                await RisingEdge(self._dut.clk)
        self._valid.value = 0


class StreamSink(_End):
    """Takes payloads, pushing back with probability `pause`, and holds the sender to the rules.

    An X or Z in `valid`, or in a valid payload, raises.
    """

    def __init__(
        self, dut: Any, name: str, fields: Sequence[str], random: Generator, pause: float = 0
    ) -> None:
        super().__init__(dut, name, random, pause)
        self._fields = {field: self._port(field) for field in fields}
        self._ready.value = 0

    async def receive(self, count: int) -> list[Payload]:
        taken: list[Payload] = []
        refused = None
        while len(taken) < count:
            self._ready.value = ready = int(self._random.random() >= self._pause)
            await RisingEdge(self._dut.clk)
            payload = None
            if self._valid.value:
                payload = {field: int(port.value) for field, port in self._fields.items()}
            assert refused is None or payload == refused, "an offered payload changed or vanished"
            refused = None if ready else payload
            self.pauses += refused is not None
            if ready and payload is not None:
                taken.append(payload)
        self._ready.value = 0
        return taken

    async def expect_silence(self, cycles: int) -> None:
        self._ready.value = 1
        for _ in range(cycles):
            await RisingEdge(self._dut.clk)
            assert not self._valid.value, "something extra came"
        self._ready.value = 0
