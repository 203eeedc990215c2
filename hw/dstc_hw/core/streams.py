"""The payloads and ports that every engine shares."""

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS


def piece_layout(config: Config) -> data.StructLayout:
    """A tile's share of one column of A or one row of B.

    The non-zeros are packed from slot 0 upwards; the slots after them may hold anything. A pack
    has the bitmaps of its steps one after another, and their values likewise.
    """
    values = data.ArrayLayout(config.dtype.bits, config.tile)
    return data.StructLayout({"bitmap": config.pack * config.tile, "values": values})


def step_layout(config: Config) -> data.StructLayout:
    """One k of an output tile, or a pack of them: see `encoding.packing`.

    `last` ends the tile. `with_c`, on a tile's first step, has its sums start from the next packet
    of the C stream instead of from +0. `two_four` promises `inner24` that the tile's B obeys 2:4.
    """
    piece = piece_layout(config)
    promise = {"two_four": 1} if config.engine.two_four else {}
    return data.StructLayout({"a": piece, "b": piece, "with_c": 1, "last": 1, **promise})


def beat_layout(config: Config) -> data.StructLayout:
    """One block of a tile's sums, row by row. `last` ends the tile's packet.

    Beats come in ascending `index`. One that is left out holds only +0, but no packet is empty.
    """
    rows, cols = config.beat_shape
    sums = data.ArrayLayout(SUM_BITS, rows * cols)
    return data.StructLayout({"index": range(config.beats), "sums": sums, "last": 1})


def core_signature(config: Config) -> wiring.Signature:
    """`idle` is high when no tile is in the core; `active`, in each cycle that starts products."""
    return wiring.Signature(
        {
            "step": In(stream.Signature(step_layout(config))),
            "c": In(stream.Signature(beat_layout(config))),
            "d": Out(stream.Signature(beat_layout(config))),
            "idle": Out(1),
            "active": Out(1),
        }
    )


def sums_signature(depth: int, words: int = 1) -> wiring.Signature:
    """How C gets into an accumulation buffer and D out of it, while no product is in flight.

    It acts as a RAM: `read_sums` answers the `read_index` of the cycle before.
    """
    sums = data.ArrayLayout(SUM_BITS, words)
    return wiring.Signature(
        {
            "read_index": Out(range(depth)),
            "read_sums": In(sums),
            "write": Out(1),
            "write_index": Out(range(depth)),
            "write_sums": Out(sums),
        }
    )


def beats_signature(config: Config) -> wiring.Signature:
    """A whole tile's sums, a beat at a time."""
    rows, cols = config.beat_shape
    return sums_signature(config.beats, rows * cols)
