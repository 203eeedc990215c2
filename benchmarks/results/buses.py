"""The accelerator beside the best that a dense design could do behind the same bus."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod

import dstc
from benchmarks import LAYERS
from dstc.files.layers import read_layer
from dstc_model.config.design import DEFAULT_BUS, SUM_BITS
from dstc_model.workloads import Gemm, Workload

from .densities import MNK, operands, random_matrix
from .engines import CONFIGS

BUSES = DEFAULT_BUS, 64
DENSE = CONFIGS["dense"]


@dataclass(frozen=True)
class Rivals:
    ours: dict[int, dstc.Run]
    """By the bus's bits."""
    dense_core: int
    read_bits: int
    written_bits: int

    def dense(self, bus: int) -> int:
        """Each operand crosses once, uncompressed, with no latency and while the core works."""
        return max(self.dense_core, -(-max(self.read_bits, self.written_bits) // bus))


def same_bus(backend: str) -> dict[str, Rivals]:
    """Only the default bus is simulated."""

    def rivals(workload: Workload, run: Callable[..., dstc.Run]) -> Rivals:
        return Rivals(
            {
                bus: run(
                    top="accelerator", bus=bus, backend=backend if bus == DEFAULT_BUS else "model"
                )
                for bus in BUSES
            },
            run(engine=DENSE.engine, backend="model").cycles,
            sum(prod(each.shape) for each in workload.operands) * DENSE.dtype.bits,
            prod(workload.output_shape) * SUM_BITS,
        )

    products = {"{}x{}x{}, dense".format(*MNK): operands(1, 1)} | {
        f"1x576x1536 at {density}": (
            random_matrix((1, 1536), density, 7),
            random_matrix((1536, 576), density, 8),
        )
        for density in (1, 0.5)
    }
    return {
        layer.stem: rivals(read_layer(layer, DENSE.dtype), partial(dstc.run, layer))  # type: ignore[arg-type]
        for layer in LAYERS
    } | {name: rivals(Gemm(*pair), partial(dstc.gemm, *pair)) for name, pair in products.items()}
