"""Running a topology file's layers on made-up operands."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np

from dstc.frontends.topology import read_topology
from dstc.running.options import RunOptions
from dstc.running.progress import progress_bar
from dstc.running.runner import Runner
from dstc_model.errors import InputError

from .ledger import Ledger
from .result import NetworkRun

Density: TypeAlias = str | Sequence[float]


def run_topology(path: Path, density: Density | None, options: RunOptions) -> NetworkRun:
    runner = Runner(**options)
    shares = (1.0, 1.0) if density is None else parse_density(density)
    topology = read_topology(path)
    for layer in topology.layers:  # now, rather than hours into the run
        try:
            layer.outline()
        except InputError as error:
            raise InputError(f"{path}: line {layer.line}: {error}") from None
    runner.pruner.check_layers([layer.name for layer in topology.layers])
    ledger = Ledger()
    layers, dtype = topology.layers, runner.config.dtype
    workloads = ((row.workload(shares, dtype, seed), row.name) for seed, row in enumerate(layers))
    with progress_bar(path.name, len(layers), options.get("progress", False), "layers done") as bar:
        for layer, run in zip(layers, runner.run_all(workloads), strict=True):
            ledger.add(run)
            if layer.pattern:
                ledger.notes.add(
                    layer.name, f"the weights were pruned to the file's {layer.pattern}"
                )
            bar.update()
    made_up = f"the values were made up, at densities {shares[0]:g} and {shares[1]:g}"
    notes = (made_up, *topology.notes, *ledger.notes)
    return NetworkRun(path.stem, runner.config, str(runner.backend), ledger.layers, notes)


def parse_density(given: Density) -> tuple[float, float]:
    try:
        a, b = map(float, given.split(",") if isinstance(given, str) else np.ravel(given))
        if 0 <= a <= 1 and 0 <= b <= 1:
            return a, b
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"density {given!r} is not two shares from 0 to 1; "
        "give that of the activations and that of the weights, as in 0.5,0.25"
    )
