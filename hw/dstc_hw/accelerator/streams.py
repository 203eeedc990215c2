"""The payloads that pass between the accelerator's units."""

from collections.abc import Iterable

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.isa.instructions import FIELDS, SLOT_BITS, Field, Row
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS
from dstc_model.isa.registers import Launch

ADDRESS_BITS = 32
LINE_BITS = 8 * LINE_BYTES
LINE_SHIFT = exact_log2(LINE_BYTES)
LINE_ADDRESS_BITS = ADDRESS_BITS - LINE_SHIFT

SPAN = data.StructLayout({"address": LINE_ADDRESS_BITS, "lines": 17})
"""Consecutive lines of memory, at least one. Addresses between units count lines."""
READ_LINE = data.StructLayout({"data": LINE_BITS, "error": 1})
HEADER = data.StructLayout({"blocks": SLAB_BLOCKS, "count": 32})

LAUNCH = data.StructLayout(dict.fromkeys(Launch._fields, ADDRESS_BITS))
LOAD = data.StructLayout(
    {
        "c": 1,
        "filtered": 1,
        "pad": 2,
        "slot": SLOT_BITS,
        "address": LINE_ADDRESS_BITS,
        "row": 16,
        "line": 16,
    }
)
ROW = data.StructLayout({field.name: field.width for field in FIELDS[Row]})
BOUNDS = data.StructLayout({"low": SUM_BITS, "high": SUM_BITS})
STORE = data.StructLayout(
    {
        "sets_row": 1,
        "pools": 1,
        "encode": 1,
        "by_rows": 1,
        "shift": 5,
        "address": LINE_ADDRESS_BITS,
        "detail": data.UnionLayout({"bounds": BOUNDS, "row": ROW}),
    }
)
"""A ROW, a POOL, or either kind of store."""

READ_PORT = wiring.Signature(
    {"span": Out(stream.Signature(SPAN)), "line": In(stream.Signature(READ_LINE))}
)
WRITE_PORT = wiring.Signature(
    {"span": Out(stream.Signature(SPAN)), "line": Out(stream.Signature(LINE_BITS))}
)


def word_layout(width: int, fields: Iterable[Field]) -> data.FlexibleLayout:
    """Of an instruction or a register, as the model declares it."""
    return data.FlexibleLayout(width, {f.name: data.Field(f.width, f.offset) for f in fields})


def product_layout(config: Config) -> data.StructLayout:
    """An SPCONV. With `last` and an empty mask, it is the step that ends a tile."""
    return data.StructLayout(
        {
            "slots": data.ArrayLayout(SLOT_BITS, 3),
            "skip": 6,
            "shift": range(2 * config.tile),
            "mask": config.tile,
            "transpose": 1,
            "with_c": 1,
            "last": 1,
        }
    )
