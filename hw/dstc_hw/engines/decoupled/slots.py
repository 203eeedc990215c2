"""What a slot of the window holds: on each side, as many entries for a group as it has members.

Without packing, a slot is a decoded step: entry n of a group belongs to member n, and a tag is one
bit of the bitmap. With packing, a group's non-zeros fill its entries from the first, in the order
of their steps, so each must say whose it is.
"""

from amaranth.lib import data

from dstc_model.config import Config
from dstc_model.config.engines import group_of


def tag_layout(config: Config) -> data.StructLayout:
    return data.StructLayout({"used": 1, "step": range(config.pack)})


def entry_layout(config: Config, members: int) -> data.StructLayout:
    member = range(members) if config.pack > 1 else 0
    return data.StructLayout({"value": config.dtype.bits, "member": member})


def slot_layout(config: Config) -> data.StructLayout:
    """A group's entries stand at the `positions` of its members."""
    sides = {
        side: data.StructLayout(
            {
                "tags": data.ArrayLayout(tag_layout(config), config.tile),
                "entries": data.ArrayLayout(entry_layout(config, config.tile // n), config.tile),
            }
        )
        for side, n in (("a", config.rows), ("b", config.cols))
    }
    return data.StructLayout({**sides, "with_c": 1, "last": 1})


def positions(config: Config, group: int, groups: int) -> list[int]:
    """The rows or columns of the tile that are the members of a group."""
    return [n for n in range(config.tile) if group_of(n, groups, config.engine.lanes) == group]
