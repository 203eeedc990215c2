"""Small networks in the hardware's numbers, whose programs use every instruction for them."""

import numpy as np
from numpy.random import Generator

from dstc_model.compiler.whole import compile_network
from dstc_model.config import Config
from dstc_model.isa.executor import Memory
from dstc_model.isa.registers import Launch
from dstc_model.network import Geometry, Operation, Pooling, Scaling, Term
from dstc_verif.sim.jobs import operand, sums, weights


def pooled_convolution(random: Generator, config: Config) -> tuple[Memory, Launch]:
    """An input is encoded, convolved, pooled, scaled and clipped, with its filters dealt anew."""
    dtype, filters = config.dtype, int(random.integers(1, config.tile + 2))
    bounds = np.array([-20, 100], dtype.sum)
    scaling = Scaling(random.integers(1 << 24, size=filters), random.integers(22, 34, filters))
    scaled = (None, 0) if dtype.floating else (scaling, int(random.integers(3)))
    term = Term(0, weights(random, (filters, 2, 1, 2), dtype, 0.5), Geometry((1, 2)), 1, True)
    largest = Pooling(1, Geometry((2, 1), padding=(1, 0, 0, 0)), None)
    network = [
        Operation((1, 2, 2, 4), bounds),
        Operation(
            (1, filters, 2, 3), bounds, (term,), sums(random, (filters,), dtype), None, *scaled
        ),
        Operation((1, filters, 2, 3), bounds, (), None, largest, *scaled),
    ]
    program = compile_network(network, config, tuned=True)
    return program.loaded({0: operand(random, (1, 2, 2, 4), dtype, 0.7)}), program.launch
