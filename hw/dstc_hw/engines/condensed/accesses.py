"""What travels from the array to the banks: a block, and then each of its rows on its own."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from dstc_hw.arithmetic import circuits_of
from dstc_hw.logic import named
from dstc_model.config import Config


def places_layout(config: Config, lanes: int) -> data.StructLayout:
    """Where each row or column of the array stands in the tile, and whether it is in use."""
    positions = data.ArrayLayout(range(config.tile), lanes)
    return data.StructLayout({"positions": positions, "used": lanes})


def block_layout(config: Config) -> data.StructLayout:
    rows, cols = (places_layout(config, lanes) for lanes in (config.rows, config.cols))
    return data.StructLayout({"rows": rows, "cols": cols})


def access_layout(config: Config) -> data.StructLayout:
    """Some of the sums of one row of the tile."""
    cols = places_layout(config, config.cols)
    return data.StructLayout({"valid": 1, "row": range(config.tile), "cols": cols})


def products_layout(config: Config) -> data.ArrayLayout:
    """Those of one access."""
    return data.ArrayLayout(circuits_of(config.dtype).PRODUCT, config.cols)


def bank_of(m: Module, config: Config, row: Value) -> Signal:
    """`group_of`, in gates."""
    bits = exact_log2(config.bank_count)
    return named(m, (row ^ row[bits:])[:bits], "bank")


def one_hots(m: Module, places: Any) -> list[Signal]:
    """For each lane, a bitmap over the tile's side with its own position, if it is in use."""
    return [
        named(m, Mux(used, 1 << position, 0), "place")
        for used, position in zip(places.used, places.positions, strict=True)
    ]
