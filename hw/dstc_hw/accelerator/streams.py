"""The payloads that pass between the accelerator's units."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_model.config import Config
from dstc_model.isa import instructions as isa
from dstc_model.isa.instructions import MAX_LOAD_LINES, SLOT_BITS, Field
from dstc_model.isa.memory import LINE_BYTES, SLAB_BLOCKS
from dstc_model.isa.registers import Fault, Launch
from dstc_model.isa.widths import line_segments, segment_bits

ADDRESS_BITS = 32
LINE_SHIFT = exact_log2(LINE_BYTES)
STORE_BYTES_BITS = 13
"""Enough to count the bytes of any store."""

SPAN = data.StructLayout({"address": ADDRESS_BITS - LINE_SHIFT, "lines": range(MAX_LOAD_LINES + 1)})
"""Consecutive lines of memory, at least one. On the way to the bus, addresses count lines."""
HEADER = data.StructLayout({"blocks": SLAB_BLOCKS, "count": 32})
LAUNCH = data.StructLayout(dict.fromkeys(Launch._fields, ADDRESS_BITS))
FAULT = range(len(Fault))


def _fields_of(kind: type[isa.Instruction], *names: str) -> dict[str, int]:
    """The widths of these fields, or of all."""
    return {f.name: f.width for f in isa.FIELDS[kind] if f.name in names or not names}


class Section(IntEnum):
    """What a read is for. A LOAD or a LOADIF goes through the first three."""

    HEADER = 0
    BITMAPS = 1
    VALUES = 2
    WHOLE = 3
    PLAIN = 4
    SUMS = 5


SLAB_FIELDS = {
    "section": range(len(Section)),
    "filtered": 1,
    **_fields_of(isa.LoadAll, "pad", "slot", "row", "line", "diagonal"),
}
BIAS = data.StructLayout(_fields_of(isa.LoadBias, "rows", "form"))
LOAD = data.StructLayout(
    {
        **SLAB_FIELDS,
        **BIAS.members,
        "length": SPAN["lines"].shape,
        **_fields_of(isa.LoadPlain, "address", "pitch"),
    }
)
"""Any load, by the `section` that it reads first. A vector is one `diagonal` row of a plain matrix.

`length` counts the lines of that first read, or the elements of a plain row.
"""


class StoreKind(IntEnum):
    WRITE = 0
    POOL = 1
    ROW = 2
    SCALES = 3
    TABLE = 4


FINISH = data.StructLayout(_fields_of(isa.Finish))
WRITE = data.StructLayout(
    {
        **_fields_of(isa.StorePlain),
        "slab": 1,
        "compact": 1,  # the slab leaves out its empty blocks
        **_fields_of(isa.Store, "shift"),  # of integer sums that `finish` does not scale
        "finish": FINISH,
    }
)
"""Any store, with all that is done to its sums. A POOL has only `rows`."""
SETTING = data.StructLayout(
    {
        **_fields_of(isa.Table, "first"),
        **_fields_of(isa.Row, "source", "zero"),
        "words": data.ArrayLayout(isa.WORD_BITS, isa.TABLE_WORDS),
    }
)
"""A ROW, SCALES or TABLE: the words for the entries from `first` on."""
STORE = data.StructLayout(
    {
        "kind": range(len(StoreKind)),
        "detail": data.UnionLayout({"write": WRITE, "setting": SETTING}),
    }
)


def segment_shift(config: Config) -> int:
    """The bits of an address that count the bytes within a segment."""
    return exact_log2(segment_bits(config) // 8)


def read_port(config: Config) -> wiring.Signature:
    """Each span is answered by all the segments of its lines, in order."""
    segment = data.StructLayout({"data": segment_bits(config), "error": 1})
    return wiring.Signature(
        {"span": Out(stream.Signature(SPAN)), "segment": In(stream.Signature(segment))}
    )


def segments_port(config: Config, **fields: Any) -> wiring.Signature:
    """From the loader to a user of what it has read. `number` counts the segments of a line.

    If a segment is taken with `rest_is_padding`, the next one is the first of the next line.
    """
    own = {"data": segment_bits(config), "error": 1, "number": range(line_segments(config))}
    segments = stream.Signature(data.StructLayout(own | fields))
    return wiring.Signature({"segment": Out(segments), "rest_is_padding": In(1)})


def written_layout(config: Config) -> data.StructLayout:
    """A segment, after which so many `more` are sure to follow at the next addresses.

    Addresses count segments. `last` marks the last one of a store.
    """
    bits, shift = segment_bits(config), segment_shift(config)
    place = {"address": ADDRESS_BITS - shift, "more": STORE_BYTES_BITS - shift, "last": 1}
    return data.StructLayout({**place, "data": bits, "strobes": bits // 8})


def write_port(config: Config) -> wiring.Signature:
    """`acknowledged` pulses when memory has answered the last write of a store."""
    segments = stream.Signature(written_layout(config))
    return wiring.Signature({"segment": Out(segments), "acknowledged": In(1)})


def word_layout(width: int, fields: Iterable[Field]) -> data.FlexibleLayout:
    """Of an instruction or a register, as the model declares it."""
    return data.FlexibleLayout(width, {f.name: data.Field(f.width, f.offset) for f in fields})


def product_layout(config: Config) -> data.StructLayout:
    """An SPGATHER. With `last` and an empty mask, it is the step that ends a tile."""
    return data.StructLayout(
        {
            "slots": data.ArrayLayout(SLOT_BITS, 3),
            "skip": 6,
            "shift": range(2 * config.tile),
            "mask": config.tile,
            "rows": config.tile,
            "transpose": 1,
            "with_c": 1,
            "last": 1,
        }
    )
