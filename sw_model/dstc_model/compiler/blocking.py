"""The tile order that moves the fewest bytes, for a run that names no schedule."""

from math import prod

from dstc_model.config import Config
from dstc_model.isa.instructions import Pad
from dstc_model.isa.memory import LINE_BYTES, block_steps, capacity
from dstc_model.schedule.plan import Arrangement
from dstc_model.workloads import MAX_DIMENSION, Gemm, Matrix, Workload, density

from .k_parts import splitting_pays

HEADROOM = 0.9
"""Strips differ in size, and a ring loses a little at its end."""


def blocked_mapping(workload: Workload, config: Config) -> Arrangement:
    """As many strips of one operand as fit stay in their scratchpad, while the other passes by."""
    m, n, k = workload.mnk
    if splits_k(workload, config):
        return Arrangement("rows", (MAX_DIMENSION, 1))
    if isinstance(workload, Gemm):
        a, b, a_steps = workload.a, workload.b, k
    else:
        # Taps share their pixels, except across a stride.
        a, b = workload.x, workload.w
        a_steps = b.shape[1] * prod(map(min, workload.stride, b.shape[2:]))
    down, across = -(-m // config.tile), -(-n // config.tile)
    a_bytes, a_kept = _strips(config, a, a_steps, (Pad.A0, Pad.A1))
    b_bytes, b_kept = _strips(config, b, k, (Pad.B,))

    def traffic(kept: int, strips: int, size: float, other_strips: int, other_size: float) -> float:
        own = strips * size * (1 if kept else other_strips)
        return own + -(-strips // max(kept, 1)) * other_strips * other_size

    if traffic(a_kept, down, a_bytes, across, b_bytes) < traffic(
        b_kept, across, b_bytes, down, a_bytes
    ):
        return Arrangement("columns", (min(max(a_kept, 1), down), MAX_DIMENSION))
    return Arrangement("rows", (MAX_DIMENSION, min(max(b_kept, 1), across)))


def splits_k(workload: Workload, config: Config) -> bool:
    """Whether several tiles should go through each part of a strip of weights together."""
    m, n, k = workload.mnk
    a, b = (workload.a, workload.b) if isinstance(workload, Gemm) else (workload.x, workload.w)
    weights = density(b) * k * min(n, config.tile)
    return m > config.tile and splitting_pays(config, weights, k, density(a))


def _strips(config: Config, values: Matrix, steps: int, pads: tuple[Pad, ...]) -> tuple[float, int]:
    """The bytes of an average strip of so many steps, and how many such these scratchpads hold."""
    count = max(density(values) * steps * config.tile, 1)
    rows, value_bytes = min(steps / block_steps(config), count), count * config.dtype.bits / 8
    room = capacity(config, pads[0])
    kept = HEADROOM * len(pads) * min(room.rows / rows, room.lines * LINE_BYTES / value_bytes)
    return rows * block_steps(config) * config.tile / 8 + value_bytes, int(kept)
