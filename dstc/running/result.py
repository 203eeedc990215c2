"""What a run gives back."""

from dataclasses import dataclass, field
from typing import Any

from dstc_model.config import Config
from dstc_model.workloads import Array, Indices, Matrix

CORE_BREAKDOWN = "multiplying", "waiting", "moving_sums"
ACCELERATOR_BREAKDOWN = {
    "active": "multiplying",
    "core": "core_overhead",
    "skip": "skipping",
    "load": "loading",
    "store": "storing",
    "fetch": "fetching",
}
"""By the name of the counter."""
TRAFFIC = "bytes_read", "bytes_written"


@dataclass(frozen=True, eq=False)
class Run:
    """One product or convolution on one design."""

    name: str
    output: Matrix = field(repr=False)
    config: Config
    backend: str
    verified: bool
    """Whether the RTL ran, and `output` is the reference's in every bit. A mismatch raises."""
    mnk: tuple[int, int, int]
    groups: int
    densities: tuple[float, float]
    """Of A and B, or of X and W."""
    cycles: int
    useful_macs: int
    dropped_steps: int
    breakdown: dict[str, int]
    """Where the cycles went. The entries add up to `cycles`."""
    lane_products: Indices = field(repr=False)
    notes: tuple[str, ...] = ()
    patterns: tuple[Array, ...] = field(default=(), repr=False)
    """Thumbnails of the two operands' non-zeros, for the report."""
    traffic: dict[str, int] = field(default_factory=dict)
    """The accelerator's `bytes_read` and `bytes_written`; empty for the bare core."""

    @property
    def engine(self) -> str:
        return str(self.config.engine)

    @property
    def dense_cycles(self) -> float:
        """What an ideal dense array with as many multipliers would take."""
        m, n, k = self.mnk
        return self.groups * m * n * k / self.config.multipliers

    @property
    def speedup(self) -> float | None:
        """None, like the utilisation, on the golden model, which counts no cycles."""
        return self.dense_cycles / self.cycles if self.cycles else None

    @property
    def limit(self) -> float | None:
        """The speedup if every multiplier were always busy; None if there is no product to make."""
        if self.speedup and self.utilization:
            return self.speedup / self.utilization
        return None

    @property
    def utilization(self) -> float | None:
        """The share of the multipliers' cycles spent on two non-zeros."""
        return self.useful_macs / (self.cycles * self.config.multipliers) if self.cycles else None

    def to_json(self) -> dict[str, Any]:
        figures = (
            *("name", "engine", "backend", "verified", "cycles", "dense_cycles", "useful_macs"),
            *("speedup", "utilization", "dropped_steps", "mnk", "groups", "densities"),
            *("breakdown", "traffic", "notes"),
        )
        return {key: getattr(self, key) for key in figures} | {"config": self.config.options()}
