"""Running a folder of layer files as one network."""

import warnings
from pathlib import Path

from dstc.files.layers import layer_files, own_dtype, read_labels, read_layer
from dstc.files.prunings import read_pruner
from dstc.running.options import RunOptions
from dstc.running.progress import progress_bar
from dstc.running.runner import Runner
from dstc_model.config import chosen_dtype
from dstc_model.errors import DstcWarning
from dstc_model.workloads import Workload

from .ledger import Ledger
from .result import NetworkRun


def run_folder(folder: Path, options: RunOptions) -> NetworkRun:
    files, given = layer_files(folder), options.get("prune")
    options = {**options, "dtype": chosen_dtype(options) or own_dtype(files), "prune": None}
    runner = Runner(**options)
    dtype, name, ledger = runner.config.dtype, folder.resolve().name, Ledger()
    for file in files:  # now, rather than hours into the run
        read_layer(file, dtype)
    if (pruner := read_pruner(given, runner.config)).layers:
        pruner.check_layers([each.name for each in map(read_labels, files) if each.has_weights])

    def load(file: Path) -> tuple[Workload, str]:
        with warnings.catch_warnings(action="ignore", category=DstcWarning):  # given above
            workload, labels = read_layer(file, dtype), read_labels(file)
        if labels.has_weights:
            workload = pruner(workload, labels.name)
        elif pruner.every is not None:
            ledger.notes.add(labels.name, "not pruned, as it has no constant weights")
        return workload, labels.name

    with progress_bar(name, len(files), options.get("progress", False), "layers done") as bar:
        for run in runner.run_all(map(load, files)):
            ledger.add(run)
            bar.update()
    return NetworkRun(name, runner.config, str(runner.backend), ledger.layers, tuple(ledger.notes))
