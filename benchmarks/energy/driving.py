"""Running a job on each copy of a core's gates, and checking its results and its cycles."""

from collections.abc import Iterable, Sequence

import numpy as np

from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_model.workloads import Array, Gemm
from dstc_synth.energy.gates import COPIES, Gates
from dstc_verif.sim.exchanges import exchanges
from dstc_verif.sim.payloads import Payload, beat_payloads, step_payloads


class _Source:
    """One input stream of all the copies. Each offers its next payload as soon as it may."""

    def __init__(self, gates: Gates, name: str, payloads: list[list[Payload]]) -> None:
        self._gates, self._name = gates, name
        counts = np.array([len(own) for own in payloads])
        self._end = np.cumsum(counts)
        self._next = self._end - counts
        every = [payload for own in payloads for payload in own]
        self._fields = {
            f"{name}_{key}": bits_of((each[key] for each in every), gates.width(f"{name}_{key}"))
            for key in next(iter(every), ())
        }

    def offer(self) -> None:
        self._gates.put(f"{self._name}_valid", (self._next < self._end)[:, None])
        for port, bits in self._fields.items():
            self._gates.put(port, bits[np.minimum(self._next, self._end - 1)])

    def advance(self) -> None:
        self._next += self._gates.get(f"{self._name}_ready")[:, 0] & (self._next < self._end)


def run_jobs(gates: Gates, config: Config, jobs: Sequence[Gemm]) -> None:
    """A copy is watched from its job's first cycle to its last."""
    work = [list(exchanges(job, config, drop_empty=config.engine.sparse)) for job in jobs]
    work += [[]] * (COPIES - len(jobs))
    steps = [[p for each in own for p in step_payloads(each.batch, config)] for own in work]
    c = [[p for each in own for p in beat_payloads(each.batch.c)] for own in work]
    owed = [[p for each in own for p in beat_payloads(each.d)] for own in work]
    cycles = np.array([sum(each.timing.cycles for each in own) for own in work])
    sources = _Source(gates, "step", steps), _Source(gates, "c", c)

    gates.put("d_ready", np.array(1))
    for cycle in range(config.beats + 3):
        gates.put("rst", np.array(cycle == 0))
        gates.settle()
        gates.tick()
    for cycle in range(cycles.max()):
        gates.watched = cycle < cycles
        for source in sources:
            source.offer()
        gates.settle()
        for source in sources:
            source.advance()
        if len(giving := np.flatnonzero(gates.get("d_valid"))):
            beats = {key: gates.get(f"d_{key}") for key in ("index", "sums", "last")}
            for copy in giving:
                beat = {key: number_of(bits[copy]) for key, bits in beats.items()}
                on_time = (len(owed[copy]) == 1) == (cycle == cycles[copy] - 1)
                if not (owed[copy] and beat == owed[copy].pop(0) and on_time):
                    raise VerificationError(f"the gates of {config} went wrong in job {copy}")
        gates.tick()
    if any(owed):
        raise VerificationError(f"the gates of {config} left results out")


def bits_of(numbers: Iterable[int], width: int) -> Array:
    rows = [np.frombuffer(each.to_bytes(-(-width // 8), "little"), np.uint8) for each in numbers]
    return np.unpackbits(np.array(rows), axis=1, count=width, bitorder="little")


def number_of(bits: Array) -> int:
    return int.from_bytes(np.packbits(bits, bitorder="little").tobytes(), "little")
