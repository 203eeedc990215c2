"""The three forms in which a design is exported."""

from enum import Enum


class Flavour(Enum):
    """Each one's value is its flags."""

    PLAIN = ()
    """With initial values and plain memories, for FPGAs and simulators."""
    ASIC = ("--asic",)
    GATED = ("--asic", "--clock-gating")
