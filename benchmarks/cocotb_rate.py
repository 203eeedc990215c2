"""A cocotb test that writes how many cycles a CPU second the core's bench reaches."""

import time
from pathlib import Path
from typing import Any

import cocotb

from dstc_model.workloads import Gemm
from dstc_verif.benches import core
from dstc_verif.sim.jobs import operand


@cocotb.test()
async def rate(dut: Any) -> None:
    bench = core.Bench(dut)
    await bench.reset()
    shapes = (32, 1024), (1024, 32)
    job = Gemm(*(operand(bench.random, shape, bench.config.dtype, 0.25) for shape in shapes))
    batches = bench.batches([job])
    await bench.run(batches)
    start = time.process_time()
    taken, _ = await bench.run(batches)
    Path(bench.extras["answer"]).write_text(str(taken.cycles / (time.process_time() - start)))
