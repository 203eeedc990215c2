"""From jobs on the gates to a table's prices, and to its errors."""

import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import nnls
from tabulate import tabulate

from dstc_model.config import Config
from dstc_model.workloads import Array
from dstc_synth.area.cells import measure
from dstc_synth.energy.gates import COPIES, Gates
from dstc_synth.energy.table import Blocks
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_synth.tools.cache import cached, source_files


def on_gates(
    config: Config,
    liberty: list[Path],
    run: Callable[[Gates, Config, Any], None],
    work: Sequence[Any],
    arrays: Iterable[Any],
) -> dict[str, Any]:
    """Each block's picojoules in each job. The jobs' `arrays` tell them apart in the cache."""
    verilog = top_verilog(config, flavour=Flavour.GATED)

    def simulate(folder: Path) -> None:
        area = measure(verilog, module_name(config), liberty)
        energy: dict[str, list[float]] = {}
        for first in range(0, len(work), COPIES):
            gates, batch = Gates(area), work[first : first + COPIES]
            run(gates, config, batch)
            for block, pj in gates.energy().items():
                energy.setdefault(block, []).extend(pj[: len(batch)].tolist())
        (folder / "energy.json").write_text(json.dumps(energy))

    data = b"".join(repr(x.shape).encode() + x.tobytes() for x in map(np.asarray, arrays)).hex()
    code = [each for each in source_files("dstc_synth") if each.name in ("gates.py", "cells.py")]
    folder = cached("energy", [verilog, *liberty, data, *code], simulate)
    return {k: np.array(pj) for k, pj in json.loads((folder / "energy.json").read_text()).items()}


def fit(names: Sequence[str], events: list[dict[str, int]], energy: dict[str, Array]) -> Blocks:
    """The prices of these events in the first jobs, by least squares, with none below zero.

    Each job counts alike, whatever its energy.
    """
    energy = {block: pj[: len(events)] for block, pj in energy.items()}
    total = np.sum(list(energy.values()), axis=0)
    counts = np.array([[each[name] for name in names] for each in events])
    blocks = {}
    for block in sorted(energy, key=lambda name: -energy[name].sum()):
        prices = nnls(counts / total[:, None], energy[block] / total)[0]
        costs = zip(names, prices, strict=True)
        blocks[block] = {event: float(f"{pj:.4g}") for event, pj in costs if pj > 1e-6}
    return blocks


class Errors:
    """A table with a row for each kind of workload."""

    def __init__(self) -> None:
        self._rows: dict[str, dict[str, str]] = {}

    def add(self, column: str, kinds: Iterable[str], errors: Array, style: str = "+.1%") -> None:
        """Each job has a kind and an error. A row takes the worst of its kind."""
        of_jobs = np.array(list(kinds))
        for kind in dict.fromkeys(of_jobs.tolist()):
            worst = max(errors[of_jobs == kind], key=abs)
            self._rows.setdefault(kind, {"workload": kind})[column] = format(worst, style)
        print(column, *(row[column] for row in self._rows.values()), flush=True)

    def __str__(self) -> str:
        return tabulate(self._rows.values(), "keys", "github", disable_numparse=True)
