"""What a network's run gives back."""

from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from dstc.files.arrays import write_array
from dstc.files.output import StrPath
from dstc.frontends.parts import HostNode
from dstc.running.result import LAYER_KEYS, Figures, Run
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_synth.energy.table import Basis

from .drift import Drift


@dataclass(frozen=True)
class SampleFigures:
    """Of a run on a data set, whose other figures are those of the slowest simulated sample."""

    count: int
    out_of_range: int
    """How many a run of their own would refuse, as values leave their type's range."""
    simulated: int
    """How many also ran on the back end. The cycles are of one run of the model."""
    mean_cycles: float
    worst_cycles: int


@dataclass(frozen=True, eq=False)
class NetworkRun(Figures):
    """Layers run one after another. Its figures are a `Run`'s, summed over the layers."""

    name: str
    config: Config
    backend: str
    layers: list[Run] = field(repr=False)
    """Their outputs are empty, to save memory."""
    notes: tuple[str, ...]
    outputs: dict[str, Any] = field(default_factory=dict, repr=False)
    host_nodes: list[HostNode] = field(default_factory=list, repr=False)
    drift: Drift | None = None
    samples: SampleFigures | None = None
    accuracy: float | None = None
    """The share of the samples whose top class, by the bit-exact reference, is their label."""
    baseline_accuracy: float | None = None
    """Likewise for the model's own file. A compiled folder holds none."""

    @property
    def output(self) -> Any:
        """The model's first output. A topology has none."""
        return next(iter(self.outputs.values()), None)

    @property
    def verified(self) -> bool:
        return bool(self.layers) and all(layer.verified for layer in self.layers)

    @property
    def compiled(self) -> bool:
        """Whether its layers ran as a compiled program, but for any that say otherwise."""
        return any(layer.compiled for layer in self.layers)

    @property
    def cycles(self) -> int:
        return sum(layer.cycles for layer in self.layers)

    @property
    def dense_cycles(self) -> float:
        return sum(layer.dense_cycles for layer in self.layers)

    @property
    def useful_macs(self) -> int:
        return sum(layer.useful_macs for layer in self.layers)

    @property
    def dropped_steps(self) -> int:
        return sum(layer.dropped_steps for layer in self.layers)

    @property
    def breakdown(self) -> dict[str, int]:
        return totals([layer.breakdown for layer in self.layers])

    @property
    def traffic(self) -> dict[str, int]:
        return totals([layer.traffic for layer in self.layers])

    @property
    def energy(self) -> dict[str, float]:
        total = Counter[str]()
        for layer in self.layers:  # whose cores may differ, in a quantised model
            total.update(layer.energy)
        return dict(total)

    @property
    def energy_basis(self) -> Basis | None:
        bases = filter(None, (layer.energy_basis for layer in self.layers))
        return max(bases, key=lambda basis: bool(basis.scaled_from), default=None)

    @property
    def latency(self) -> int | None:
        return next((layer.latency for layer in self.layers), None)

    @property
    def host_share(self) -> float | None:
        """The host's share of the multiply-adds that could be counted, zeros included."""
        host = sum(node.macs or 0 for node in self.host_nodes)
        core = sum(layer.dense_macs for layer in self.layers)
        return host / (host + core) if self.host_nodes and host + core else None

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            **dict.fromkeys(LAYER_KEYS),
            "layers": [layer.to_json() for layer in self.layers],
            "host_nodes": [asdict(node) for node in self.host_nodes],
            "host_share": self.host_share,
            "drift": asdict(self.drift) if self.drift else None,
            "samples": asdict(self.samples) if self.samples else None,
            "accuracy": self.accuracy,
            "baseline_accuracy": self.baseline_accuracy,
        }


def write_output(destination: StrPath | None, run: NetworkRun, source: Path) -> None:
    if destination is not None:
        if not isinstance(first := run.output, np.ndarray):
            raise InputError(f"{source}: its first output is not an array; leave out -o")
        # NumPy's files have no name for bfloat16 and its kin, which FP32 holds exactly.
        write_array(destination, first if first.dtype.isbuiltin == 1 else first.astype(np.float32))


def in_turn(runs: list[Run]) -> Run:
    """Runs of one layer, each on its own rows, as a single run."""
    first, sums = runs[0], ("cycles", "useful_macs", "dense_macs", "dropped_steps", "lane_products")
    counts: dict[str, Any] = {key: sum(getattr(run, key) for run in runs) for key in sums}
    for key in "breakdown", "traffic", "events":
        counts[key] = totals([getattr(run, key) for run in runs])
    return replace(
        first,
        mnk=first.mnk and (len(runs) * first.mnk[0], *first.mnk[1:]),
        densities=(fmean(run.densities[0] for run in runs), first.densities[1]),
        notes=tuple(dict.fromkeys(note for run in runs for note in run.notes)),
        **counts,
    )


def totals(counts: list[dict[str, int]]) -> dict[str, int]:
    return {key: sum(each[key] for each in counts) for key in next(iter(counts), ())}
