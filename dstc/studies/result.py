"""What `compare` and `sweep` give back."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from enum import Enum
from functools import cached_property
from statistics import fmean, geometric_mean
from typing import Any, NamedTuple

from dstc.networks.drift import Drift
from dstc.networks.result import NetworkRun
from dstc.running.options import BackendName
from dstc.running.result import Run
from dstc_model.config import Config
from dstc_model.errors import VerificationError


class Verdict(Enum):
    """Why a result is verified or is not, from worst to best. A whole gets its parts' worst."""

    MISMATCH = "NOT verified: the RTL gave a wrong output, or got stuck"
    FAILURE = "not verified: some of the work failed"
    NOTHING_RAN = "nothing ran on the core"
    GOLDEN_ONLY = "not checked: the golden model ran alone, with no RTL and no count of cycles"
    MODEL_ONLY = "not checked: the models ran, and no RTL"
    VERIFIED = "the RTL's output equals the reference made from your inputs, bit for bit"

    @staticmethod
    def of(run: Run | NetworkRun) -> "Verdict":
        if isinstance(run, NetworkRun) and not run.layers:
            return Verdict.NOTHING_RAN
        if run.backend == BackendName.GOLDEN:
            return Verdict.GOLDEN_ONLY
        return Verdict.VERIFIED if run.verified else Verdict.MODEL_ONLY

    def to_json(self) -> dict[str, Any]:
        return {"verified": self is Verdict.VERIFIED, "verdict": self.name.lower()}


class Setting(NamedTuple):
    """A workload's operands and memory, as asked for. Designs are ranked only within one."""

    density: tuple[float, float] | None = None
    prune: str | None = None
    latency: int | None = None

    def __str__(self) -> str:
        density = self.density and "density {:g},{:g}".format(*self.density)
        latency = f"latency {self.latency}" if self.latency else None
        return ", ".join(filter(None, (density, self.prune and f"pruned {self.prune}", latency)))


@dataclass(frozen=True)
class Failure:
    message: str
    exit_status: int

    @property
    def verdict(self) -> Verdict:
        mismatch = self.exit_status == VerificationError.exit_status
        return Verdict.MISMATCH if mismatch else Verdict.FAILURE


@dataclass(frozen=True)
class Cost:
    """A design's area and delay. Without a cell library only the gate equivalents are known.

    The totals count its RAM too, and designs are ranked by them.
    """

    gate_equivalents: float | None = None
    area_um2: float | None = None
    delay_ns: float | None = None
    ram_um2: float | None = None
    total_um2: float | None = None
    total_gate_equivalents: float | None = None

    def per_mm2(self, macs_per_cycle: float) -> float | None:
        """The figure of merit, in effective GMAC/s per square millimetre."""
        if self.total_um2 is None or self.delay_ns is None:
            return None
        return macs_per_cycle / self.delay_ns / (self.total_um2 / 1e6)


@dataclass(frozen=True)
class Point:
    """One workload on one design: its run, of one layer or many, or why there is none."""

    workload: str
    config: Config
    setting: Setting
    run: NetworkRun | None
    failure: Failure | None = None

    @property
    def error(self) -> str | None:
        return self.failure.message if self.failure else None

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            return self.failure.verdict
        return Verdict.of(self.run) if self.run else Verdict.NOTHING_RAN

    def to_json(self) -> dict[str, Any]:
        return {
            "workload": self.workload,
            "config": self.config.options(),
            **self.setting._asdict(),
            "run": self.run and self.run.to_json(),
            "error": self.error,
            **self.verdict.to_json(),
        }


@dataclass(frozen=True)
class Design:
    """One design's figures over all the workloads of a setting."""

    config: Config
    setting: Setting
    cost: Cost
    runs: list[NetworkRun] = field(repr=False)
    on_front: bool = False
    """Whether no other design is as small and as fast, and better in one of the two."""

    @property
    def engine(self) -> str:
        return str(self.config.engine)

    @property
    def cycles(self) -> int:
        return sum(run.cycles for run in self.runs)

    @property
    def estimated(self) -> bool:
        return any(run.estimated for run in self.runs)

    @property
    def dropped_steps(self) -> int:
        return sum(run.dropped_steps for run in self.runs)

    @property
    def energy_pj(self) -> float:
        return sum(run.energy_pj or 0 for run in self.runs)

    @property
    def energy_scaled(self) -> bool:
        return any(run.energy_scaled for run in self.runs)

    @property
    def drift(self) -> Drift | None:
        """The output error of the worst of its models."""
        drifts = (run.drift for run in self.runs if run.drift)
        return max(drifts, key=lambda drift: drift.severity, default=None)

    @property
    def accuracy(self) -> float | None:
        """The mean accuracy of its models."""
        return _mean(run.accuracy for run in self.runs)

    @property
    def baseline_accuracy(self) -> float | None:
        return _mean(run.baseline_accuracy for run in self.runs)

    @property
    def utilization(self) -> float:
        return sum(run.useful_macs for run in self.runs) / (self.cycles * self.config.multipliers)

    @property
    def speedup(self) -> float:
        """0 if a workload has no products, as a lone pooling has none."""
        ratios = [run.dense_cycles / run.cycles for run in self.runs]
        return geometric_mean(ratios) if all(ratios) else 0

    @property
    def macs_per_cycle(self) -> float:
        """Effective: a skipped product counts as done."""
        return self.config.multipliers * self.speedup

    @property
    def gmacs_per_mm2(self) -> float | None:
        return self.cost.per_mm2(self.macs_per_cycle)

    @property
    def place(self) -> tuple[float, float] | None:
        """Area and speed: in mm2 and GMAC/s, or else in gate equivalents and MACs a cycle."""
        cost = self.cost
        if cost.total_um2 and cost.delay_ns:
            return cost.total_um2 / 1e6, self.macs_per_cycle / cost.delay_ns
        gates = cost.total_gate_equivalents
        return (gates, self.macs_per_cycle) if gates else None

    def to_json(self) -> dict[str, Any]:
        figures = (
            *("engine", "cycles", "speedup", "utilization", "dropped_steps", "macs_per_cycle"),
            *("gmacs_per_mm2", "on_front", "estimated", "energy_pj", "energy_scaled"),
            *("accuracy", "baseline_accuracy"),
        )
        return {key: getattr(self, key) for key in figures} | {
            **asdict(self.cost),
            **self.setting._asdict(),
            "config": self.config.options(),
            "drift": self.drift and asdict(self.drift),
        }


@dataclass(frozen=True)
class Study:
    backend: str
    points: list[Point] = field(repr=False)
    arguments: dict[str, str] = field(repr=False)
    """What, beside the designs and settings, is needed to repeat it."""
    versions: list[str] = field(repr=False)
    costs: dict[Config, Cost] = field(default_factory=dict, repr=False)
    remarks: tuple[str, ...] = ()
    failures: tuple[Failure, ...] = ()
    resumed: int = 0
    """How many points were kept from an earlier sweep."""

    @cached_property
    def designs(self) -> list[Design]:
        """A design with a failed point is left out, since its mean would be over other work."""
        groups = defaultdict[Setting, defaultdict[Config, list[Any]]](lambda: defaultdict(list))
        for point in self.points:
            groups[point.setting][point.config].append(point.run)
        designs = []
        for setting, group in groups.items():
            rivals = [
                Design(config, setting, self.costs.get(config, Cost()), runs)
                for config, runs in group.items()
                if all(run and run.layers for run in runs)
            ]
            designs += [replace(each, on_front=_unbeaten(each, rivals)) for each in rivals]
        return designs

    @property
    def verdict(self) -> Verdict:
        found = {point.verdict for point in self.points} | {each.verdict for each in self.failures}
        return next((each for each in Verdict if each in found), Verdict.NOTHING_RAN)

    @property
    def verified(self) -> bool:
        """Whether every point ran on the RTL and matched, and nothing failed."""
        return self.verdict is Verdict.VERIFIED

    @property
    def notes(self) -> tuple[str, ...]:
        """Each note once, after the workloads that it concerns unless those are all."""
        concerned = defaultdict[str, dict[str, None]](dict)
        for point in self.points:
            for note in point.run.notes if point.run else ():
                concerned[note][point.workload] = None
        everything = {point.workload for point in self.points}
        return self.remarks + tuple(
            note if names.keys() == everything else f"{', '.join(names)}: {note}"
            for note, names in concerned.items()
        )

    def to_json(self) -> dict[str, Any]:
        return {
            **{key: getattr(self, key) for key in ("backend", "notes", "resumed")},
            **self.verdict.to_json(),
            "failures": [failure.message for failure in self.failures],
            "designs": [design.to_json() for design in self.designs],
            "points": [point.to_json() for point in self.points],
        }


def _mean(shares: Iterable[float | None]) -> float | None:
    known = [each for each in shares if each is not None]
    return fmean(known) if known else None


def _unbeaten(design: Design, rivals: list[Design]) -> bool:
    if (own := design.place) is None:
        return False
    others = {rival.place for rival in rivals} - {own}
    return not any(other and other[0] <= own[0] and other[1] >= own[1] for other in others)
