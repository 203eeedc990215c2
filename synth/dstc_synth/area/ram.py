"""The area of a bit of RAM, which no cell library gives."""

from math import inf
from numbers import Real

from dstc_model.errors import InputError

from .liberty import Liberty, Library

FLIP_FLOPS_PER_BIT = 0.87
"""OpenRAM's sky130_sram_2kbyte_1rw1r_32x512_8 takes 17.4 um2 a bit, and dfxtp_1 takes 20.0."""


def check_ram_area(ram_area: float | None, liberty: Liberty) -> None:
    if ram_area is None:
        return
    if not (isinstance(ram_area, Real) and 0 <= ram_area < inf):
        raise InputError(f"--ram-area is {ram_area!r}; give the um2 of one bit, such as 17.4")
    if not liberty:
        raise InputError("--ram-area is in um2, which only a cell library gives; add --liberty")


def bit_area(library: Library, ram_area: float | None) -> float:
    """In the library's unit."""
    return FLIP_FLOPS_PER_BIT * library.flip_flop.area if ram_area is None else float(ram_area)


def ram_note(ram_area: float | None) -> str:
    if ram_area is not None:
        return f"a bit of RAM is counted as {ram_area:g} um2"
    return (
        f"a bit of RAM is counted as {FLIP_FLOPS_PER_BIT} of a flip-flop, as OpenRAM's is on "
        "sky130; --ram-area gives another size"
    )
