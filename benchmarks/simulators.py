"""Cycles a second of each way to run the default core."""

import resource
import tempfile
import time
from collections.abc import Callable

import numpy as np
from scipy import sparse
from tabulate import tabulate

import dstc
from benchmarks import DEMO_LAYER
from dstc.files.layers import read_layer
from dstc_model.config import Config
from dstc_model.encoding.worklist import WorkList
from dstc_model.schedule.plan import Plan
from dstc_model.timing.core import cycles
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.benches.launch import launch
from dstc_verif.sim.compiled import CompiledCore


def rate(run: Callable[[], int]) -> float:
    run()  # compile and warm up
    start = time.process_time()
    return run() / (time.process_time() - start)


def cocotb_rate(config: Config) -> float:
    with tempfile.NamedTemporaryFile("r") as answer:
        design = top_verilog(config), module_name(config)
        launch("benchmarks.cocotb_rate", *design, "verilator", config, answer=answer.name)
        return float(answer.read())


def rates(config: Config) -> dict[str, float]:
    layer = read_layer(DEMO_LAYER, config.dtype)
    work = WorkList(layer, Plan(layer, config))
    batches = [part.batch for part in work.parts(drop_empty=True)]
    with CompiledCore(config) as core:
        driver = rate(lambda: sum(core.run(batch)[1].cycles for batch in batches))
    return {
        "cocotb on Verilator": cocotb_rate(config),
        "compiled driver": driver,
        "cycle model": rate(lambda: sum(cycles.timing(each, config).cycles for each in batches)),
        "cycle model, with D and the reference": rate(
            lambda: dstc.run(DEMO_LAYER, backend="model").cycles
        ),
    }


def square_a_band(size: int = 100_000, diagonals: int = 10) -> str:
    band = sparse.diags_array(
        [1.0] * diagonals, offsets=np.arange(diagonals) - 5, shape=(size, size)
    )
    run = dstc.gemm(band, band, backend="model")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts KiB
    return f"{size:,} square, {band.nnz:,} non-zeros: {run.cycles:,} cycles, {peak:.2f} GiB at peak"


def main() -> None:
    print("A banded matrix, squared on the model:", square_a_band())
    measured = rates(Config.of())
    rows = [(name, n, n / measured["compiled driver"]) for name, n in measured.items()]
    print(tabulate(rows, ["", "cycles a CPU second", "ratio"], floatfmt=("", ",.0f", ".3g")))


if __name__ == "__main__":
    main()
