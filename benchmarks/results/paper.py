"""`--preset paper` beside the figures of Wang et al., ISCA 2021."""

from dataclasses import dataclass
from statistics import geometric_mean

import numpy as np

import dstc
from dstc.studies.result import Design

from .engines import whole_sweep

SIZES = "256x256x256"
LATENCIES = {
    **{(1.0, 1.0): 1.00, (0.9, 1.0): 0.90, (0.7, 1.0): 0.72, (0.5, 1.0): 0.58, (0.3, 1.0): 0.42},
    **{(1.0, 0.4): 0.54, (0.9, 0.4): 0.50, (0.7, 0.4): 0.40, (0.5, 0.4): 0.32, (0.3, 0.4): 0.24},
}
"""By the densities of A and B, against the paper's dense run; from the Sparseloop artifact."""


@dataclass(frozen=True)
class Latency:
    """Each as a share of the same design's dense run."""

    densities: tuple[float, float]
    paper: float
    blocks: float
    cycles: float

    @property
    def deviation(self) -> float:
        return self.cycles / self.paper - 1


def blocks(run: dstc.Run | dstc.NetworkRun) -> int:
    """`condensed` multiplies in just those cycles in which it issues a block."""
    return run.breakdown["multiplying"]


def speedup_in_blocks(design: Design) -> float:
    """The speedup of a `condensed` design if it spent no cycle but on blocks."""
    return geometric_mean(run.dense_cycles / blocks(run) for run in design.runs)


def latencies(backend: str, jobs: int | None) -> list[Latency]:
    study = whole_sweep(SIZES, preset="paper", density=list(LATENCIES), backend=backend, jobs=jobs)
    runs = {design.setting.density: design.runs[0] for design in study.designs}
    dense = runs[1.0, 1.0]
    return [
        Latency(key, paper, blocks(runs[key]) / blocks(dense), runs[key].cycles / dense.cycles)
        for key, paper in LATENCIES.items()
    ]


def four_tiles(backend: str) -> dict[str, dstc.Run]:
    """A dense A times a row of four tiles of B, with so many non-zeros in each tile's rows."""
    cases = {
        "dense": (32, 32, 32, 32),
        "two tiles half empty": (32, 16, 32, 16),
        "as many zeros, spread evenly": (24, 24, 24, 24),
    }
    a = np.ones((32, 256))
    return {
        case: dstc.gemm(a, np.tile(_row(counts), (256, 1)), preset="paper", backend=backend)
        for case, counts in cases.items()
    }


def _row(counts: tuple[int, ...]) -> list[bool]:
    return [column < count for count in counts for column in range(32)]
