"""What a run gives back."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from dstc.files.energy import read_energy_table
from dstc_model.config import Config, Top
from dstc_model.workloads import Array, Indices, Matrix
from dstc_synth.energy.table import Basis, EnergyTable

from .options import BackendName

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
LAYER_KEYS = "mnk", "groups", "densities"


class Figures:
    """What follows from the counts of a layer or a network. A ratio is None without cycles."""

    config: Config
    backend: str
    cycles: Any
    dense_cycles: Any
    useful_macs: Any
    energy: Any
    """Picojoules by block; empty without cycles."""
    energy_basis: Any
    """Where its prices come from, and whether they were scaled."""

    @property
    def engine(self) -> str:
        return str(self.config.engine)

    @property
    def estimated(self) -> bool:
        """Whether the cycles may differ from the RTL's, as those of the accelerator's model do."""
        return self.backend == BackendName.MODEL and self.config.top is Top.ACCELERATOR

    @property
    def speedup(self) -> float | None:
        """Over an ideal dense array. None for an operation with no products, such as a pooling."""
        return self.dense_cycles / self.cycles if self.cycles and self.dense_cycles else None

    @property
    def utilization(self) -> float | None:
        """The share of the multipliers' cycles spent on two non-zeros."""
        return self.useful_macs / (self.cycles * self.config.multipliers) if self.cycles else None

    @property
    def limit(self) -> float | None:
        """The speedup if every multiplier were always busy; None if there is no product to make."""
        return self.speedup / self.utilization if self.speedup and self.utilization else None

    @property
    def energy_pj(self) -> float | None:
        """The estimated energy, in picojoules."""
        return sum(self.energy.values()) if self.energy else None

    @property
    def energy_scaled(self) -> bool:
        """Whether the energy table lacks this design, so that another's prices are scaled."""
        return bool(self.energy_basis and self.energy_basis.scaled_from)

    def to_json(self) -> dict[str, Any]:
        figures = (
            *("name", "engine", "backend", "verified", "cycles", "dense_cycles", "useful_macs"),
            *("speedup", "utilization", "dropped_steps", "breakdown", "traffic", "notes"),
            *("estimated", "latency", "energy_pj", "energy", "energy_scaled", "compiled"),
        )
        return {key: getattr(self, key) for key in figures} | {"config": self.config.options()}


@dataclass(frozen=True, eq=False)
class Run(Figures):
    """One product or convolution on one design, or one operation of a compiled program."""

    name: str
    output: Matrix = field(repr=False)
    config: Config
    backend: str
    verified: bool
    """Whether the RTL ran, and `output` is the reference's in every bit. A mismatch raises."""
    mnk: tuple[int, int, int] | None
    """None for an operation with no weights, such as a pooling."""
    groups: int
    densities: tuple[float, float | None]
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
    latency: int | None = None
    """Of the accelerator's memory, in cycles."""
    events: dict[str, int] = field(default_factory=dict, repr=False)
    energy_table: EnergyTable = field(default_factory=read_energy_table, repr=False)
    dense_macs: int = field(default=0, repr=False)
    """The model's own multiply-adds, zeros included."""
    compiled: bool = False
    """Whether it is one operation of a compiled program, and did not start from an idle design."""

    @cached_property
    def energy(self) -> dict[str, float]:
        return self.energy_table.energy(self.config, self.events) if self.events else {}

    @property
    def energy_basis(self) -> Basis | None:
        return self.energy_table.basis(self.config) if self.events else None

    @property
    def dense_cycles(self) -> float:
        """What an ideal dense array with as many multipliers would take."""
        return self.dense_macs / self.config.multipliers

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {key: getattr(self, key) for key in LAYER_KEYS}
