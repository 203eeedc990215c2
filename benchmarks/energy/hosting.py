"""Running a program on each copy of an accelerator's gates, and checking the memory it leaves."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dstc_model.compiler import Job
from dstc_model.config import Config
from dstc_model.config.design import MEMORY_LATENCY
from dstc_model.errors import VerificationError
from dstc_model.isa.registers import REGISTERS, pack
from dstc_model.workloads import Array
from dstc_synth.energy.gates import COPIES, Gates
from dstc_verif.accelerator.checks import expect

from .driving import bits_of, number_of

MOST_CYCLES = 20_000
_OFFERED = "rvalid", "rlast", "rdata", "wready", "bvalid"
_WATCHED = "arvalid", "araddr", "arlen", "awvalid", "awaddr", "awlen", "rready", "wvalid"


@dataclass
class _Burst:
    address: int
    beats: int
    due: int


class _Memory:
    """One copy's, with the timing of a run's: a fixed latency, and a beat a cycle each way."""

    def __init__(self, image: Array, width: int) -> None:
        self.bytes, self._size = image.copy(), width // 8
        self._reads, self._writes, self._answers = deque[_Burst](), deque[_Burst](), deque[int]()
        self._offer = dict.fromkeys(_OFFERED, 0)

    def offer(self, now: int) -> dict[str, int]:
        reads, answers = self._reads, self._answers
        self._offer |= {
            "rvalid": bool(reads) and reads[0].due <= now,
            "wready": bool(self._writes),
            "bvalid": bool(answers) and answers[0] <= now,
        }
        if self._offer["rvalid"]:
            data = int.from_bytes(self._beat(reads[0]).tobytes(), "little")
            self._offer |= {"rlast": reads[0].beats == 1, "rdata": data}
        return self._offer

    def advance(self, now: int, ports: dict[str, int], data: Array, strobes: Array) -> None:
        if self._offer["bvalid"]:
            self._answers.popleft()
        if self._offer["rvalid"] and ports["rready"]:
            self._pass_beat(self._reads)
        if self._offer["wready"] and ports["wvalid"]:
            given = np.packbits(data, bitorder="little")
            np.copyto(self._beat(self._writes[0]), given, where=strobes > 0)
            self._answers += [now + MEMORY_LATENCY] * self._pass_beat(self._writes)
        for channel, bursts in ("ar", self._reads), ("aw", self._writes):
            if ports[f"{channel}valid"]:
                address, beats = ports[f"{channel}addr"], ports[f"{channel}len"] + 1
                bursts.append(_Burst(address, beats, now + MEMORY_LATENCY))

    def _beat(self, burst: _Burst) -> Array:
        return self.bytes[burst.address :][: self._size]

    def _pass_beat(self, bursts: deque[_Burst]) -> bool:
        """Return whether it ended its burst."""
        bursts[0].address += self._size
        bursts[0].beats -= 1
        return not bursts[0].beats and bool(bursts.popleft())


def run_jobs(gates: Gates, config: Config, jobs: Sequence[Job]) -> None:
    """A copy is watched from its start to its interrupt."""
    jobs = [*jobs, *[jobs[0]] * (COPIES - len(jobs))]
    _put(gates, "rst", [1])
    _cycle(gates)
    for port in "rst", "m_axi_arready", "m_axi_awready", "s_axil_bready":
        _put(gates, port, [port != "rst"])
    for register in jobs[0].launch._fields:
        _write(gates, register, [getattr(job.launch, register) for job in jobs])
    _write(gates, "interrupt", [pack("interrupt", enable=1)])
    _write(gates, "control", [pack("control", start=1)])

    memories = [_Memory(job.image, config.bus) for job in jobs]
    for now in range(MOST_CYCLES):
        gates.watched = gates.get("irq")[:, 0] == 0
        if not gates.watched.any():
            break
        offers = [memory.offer(now) for memory in memories]
        for name in _OFFERED:
            _put(gates, f"m_axi_{name}", [offer[name] for offer in offers])
        gates.settle()
        ports = {name: gates.get(f"m_axi_{name}") for name in (*_WATCHED, "wdata", "wstrb")}
        for copy in np.flatnonzero(gates.watched).tolist():
            own = {name: number_of(ports[name][copy]) for name in _WATCHED}
            memories[copy].advance(now, own, ports["wdata"][copy], ports["wstrb"][copy])
        gates.tick()
    for copy, (job, memory) in enumerate(zip(jobs, memories, strict=True)):
        right = np.array_equal(memory.bytes, expect(config, job.image, job.launch).memory)
        if gates.watched[copy] or not right:
            raise VerificationError(f"the gates of {config} went wrong in job {copy}")


def _put(gates: Gates, port: str, numbers: Sequence[int]) -> None:
    gates.put(port, bits_of(map(int, numbers), gates.width(port)))


def _cycle(gates: Gates) -> None:
    gates.settle()
    gates.tick()


def _write(gates: Gates, register: str, words: Sequence[int]) -> None:
    """To each copy's register. The control port takes a write in its second cycle."""
    _put(gates, "s_axil_awaddr", [REGISTERS[register].offset])
    _put(gates, "s_axil_wdata", words)
    _put(gates, "s_axil_wstrb", [0xF])
    for valid in 1, 1, 0:
        for port in "s_axil_awvalid", "s_axil_wvalid":
            _put(gates, port, [valid])
        _cycle(gates)
