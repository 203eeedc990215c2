"""A self-checking Verilog test bench for an accelerator, with its jobs; it needs no Python."""

from pathlib import Path

import numpy as np

from dstc_model.compiler import Layer
from dstc_model.config import Config
from dstc_model.isa.executor import Memory
from dstc_model.isa.registers import COUNTER_OFFSETS, MAGIC, REGISTERS, Launch, pack
from dstc_model.workloads import Gemm
from dstc_synth.export.ports import VerilogPort
from dstc_verif.sim.jobs import operand, sums, weights
from dstc_verif.sim.testbench import render

from .checks import expect
from .compiled import BASE
from .jobs import Case
from .random_programs import mixed_program


def testbench(config: Config, top: str, ports: list[VerilogPort]) -> str:
    """It checks all of memory, and the counters, against the golden executor and golden model."""
    before: list[Memory] = []
    jobs, after, products = [], [], 0
    for title, (memory, launch) in _jobs(config).items():
        expected = expect(config, memory, launch)
        registers = {"base": BASE + sum(map(len, before)), **launch._asdict()}
        counters = expected.totals.counters
        jobs.append({"title": title, "registers": registers, "counters": counters})
        products += counters["products"]
        before.append(memory)
        after.append(expected.memory)
    image, result = (_words(np.concatenate(each), config) for each in (before, after))
    return render(
        Path(__file__).with_name("testbench.v.jinja"),
        top=top,
        config=config,
        ports=ports,
        offsets={name: each.offset for name, each in REGISTERS.items()} | COUNTER_OFFSETS,
        pack=pack,
        magic=MAGIC,
        base=BASE,
        jobs=jobs,
        image=image,
        result=result,
        patience=10_000 + 10 * (products + len(image)),
    )


def _jobs(config: Config) -> dict[str, tuple[Memory, Launch]]:
    """Between them they use every RAM."""
    random, dtype, tile = np.random.default_rng(0), config.dtype, config.tile
    a, b = operand(random, (tile + 3, 20), dtype, 0.3), weights(random, (20, tile - 1), dtype, 0.3)
    product = Gemm(a, b, sums(random, (tile + 3, tile - 1), dtype, 0.3, 0))
    x = operand(random, (1, 2, 6, 6), dtype, 0.5)
    layers = [
        Layer(weights(random, (3, 2, 2, 2), dtype, 0.6), padding=(1, 1, 0, 0), relu=True, shift=7),
        Layer(weights(random, (2, 3, 1, 1), dtype, 1)),
    ]
    return {
        "a product that starts from C": _checked(Case.of(product, config)),
        "two convolutions with a ReLU between them": _checked(Case.of_chain(x, layers, config)),
        "the instructions for networks, with random fields": mixed_program(random, config, 2),
    }


def _checked(case: Case) -> tuple[Memory, Launch]:
    job = case.job
    case.check(expect(job.config, job.image, job.launch).memory)
    return job.image, job.launch


def _words(memory: Memory, config: Config) -> list[int]:
    return [
        int.from_bytes(word.tobytes(), "little") for word in memory.reshape(-1, config.bus // 8)
    ]
