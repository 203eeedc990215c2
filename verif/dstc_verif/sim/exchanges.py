"""A job as the core's streams, with the answers of the golden model.

Only what goes in is encoded. What must come out follows from the job's own arrays.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding.batch import Batch, Packets, Timing
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import VerificationError
from dstc_model.golden.model import evaluate
from dstc_model.schedule.plan import Plan
from dstc_model.timing.core.cycles import timing
from dstc_model.workloads import Array, Gemm


class Exchange(NamedTuple):
    batch: Batch
    """A piece's unused slots hold its neighbours' values, as garbage."""
    d: Packets
    timing: Timing
    """When no stream stalls."""


def golden_sums(job: Gemm, config: Config) -> Array:
    return np.asarray(evaluate(job, Plan(job, config))).view(np.uint32)


def exchanges(job: Gemm, config: Config, *, drop_empty: bool = True) -> Iterator[Exchange]:
    """A tile drains the beats that C or a product touched, or else beat 0.

    Unless steps are to be dropped, an engine that takes zeros gets them, and they touch beats too.
    """
    with_product = np.asarray(job.a != 0) @ np.asarray(job.b != 0)
    with_c = False if job.c is None else np.asarray(job.c).view(np.uint32) != 0
    sums = _tiles(golden_sums(job, config), config.tile, config.tile)
    with_zeros = config.engine.uncompressed and not drop_empty
    touched = _tiles(with_product | with_c | with_zeros, config.tile, config.tile)
    owed = np.asarray(_tiles(with_product, config.tile, config.tile).any(axis=(2, 3)))
    work = WorkList(job, Plan(job, config))
    for part in work.parts(drop_empty=drop_empty and config.engine.sparse):
        where = tuple(part.tiles)
        blocks = _tiles(np.vstack(touched[where]), *config.beat_shape)
        drained = blocks.any(axis=(2, 3)).reshape(-1, config.beats)
        drained[:, 0] |= ~drained.any(axis=1)
        owed[where] = False
        d = Packets.of(sums[where], config, keep=drained)
        batch = part.batch if with_zeros else part.batch._replace(extents=None)
        yield Exchange(batch, d, timing(batch, config))
    if owed.any():
        raise VerificationError(f"no step was made for tile {np.argwhere(owed)[0]} of {config}")


def _tiles(matrix: Array, height: int, width: int) -> Array:
    """Blocks of this size, by their row and column. Those at the edges are filled with zeros."""
    whole = np.pad(matrix, ((0, -matrix.shape[0] % height), (0, -matrix.shape[1] % width)))
    return whole.reshape(len(whole) // height, height, -1, width).swapaxes(1, 2)
