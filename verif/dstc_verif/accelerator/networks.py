"""Small networks in the hardware's numbers, whose programs use every instruction for them."""

from typing import Any

from numpy.random import Generator

from dstc_model.compiler import Job, compile_graph
from dstc_model.config import Config
from dstc_model.graph.operations import Convolution, Geometry, Input, MaxPool, Scaling, Term
from dstc_model.isa.executor import Memory
from dstc_model.isa.registers import Launch
from dstc_verif.sim.jobs import operand, sums, weights


def pooled_convolution(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """An input is loaded, convolved, pooled, scaled and clipped, with its filters dealt anew."""
    dtype, filters = config.dtype, int(random.integers(1, config.tile + 2))
    scaling = Scaling(random.integers(1 << 24, size=filters), random.integers(22, 34, filters))
    finish: dict[str, Any] = {"shape": (1, filters, 2, 3), "bounds": (-20, 100)}
    if not dtype.floating:
        finish |= {"scaling": scaling, "zero": int(random.integers(3))}
    term = Term(weights(random, (filters, 2, 1, 2), dtype, 0.5), Geometry((1, 2)))
    graph = [
        Input(shape=(1, 2, 2, 4), bounds=(-20, 100)),
        Convolution(sources=(0,), terms=(term,), bias=sums(random, (filters,), dtype), **finish),
        MaxPool(sources=(1,), geometry=Geometry((2, 1), padding=(1, 0, 0, 0)), **finish),
    ]
    x = operand(random, (1, 2, 2, 4), dtype, 0.7).astype(dtype.sum)
    job = Job(compile_graph(graph, config, tuned=True), {0: x})
    return job.image.copy(), job.launch
