"""The widths of the accelerator's datapaths, for the hardware and its timing model.

They follow the bus and the array, so that a small design carries no wide wires. No program or
format depends on them.
"""

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS

from .instructions import INSTRUCTION_BYTES
from .memory import LINE_BITS, block_bits


def segment_bits(config: Config) -> int:
    """A line moves through the accelerator in *segments*: whole by default, in four on an FPGA.

    A segment holds two beats of the bus, so that the loader can catch up with memory, and anything
    that is used at once: an instruction, a block's bitmaps, a piece, or one side of a beat of sums.
    """
    piece, sums = config.tile * config.dtype.bits, max(config.beat_shape) * SUM_BITS
    least = max(2 * config.bus, 8 * INSTRUCTION_BYTES, block_bits(config), piece, sums)
    return min(least, LINE_BITS)


def line_segments(config: Config) -> int:
    return LINE_BITS // segment_bits(config)


def segment_operands(config: Config) -> int:
    return segment_bits(config) // config.dtype.bits


def fetched_lines(config: Config) -> int:
    """Lines of the program that may wait for their issue. Half as many are asked for at once.

    They are at most 16 segments, which is the depth of an FPGA's smallest RAM.
    """
    return min(8, 16 // line_segments(config))


def store_lanes(config: Config) -> int:
    """The sums that a store finishes in a cycle, at most a row of a beat.

    There is one for every 8 multipliers, or for each sum in a beat of the bus if that gives more.
    """
    return min(config.cols, max(1, config.multipliers // 8, config.bus // SUM_BITS))


def writer_bits(config: Config) -> int:
    """That a store can write in a cycle: a sum from each lane, or at least a slab's header."""
    return max(store_lanes(config) * SUM_BITS, 128)
