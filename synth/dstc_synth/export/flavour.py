"""The four forms in which a design is exported."""

from enum import Enum


class Flavour(Enum):
    """Each one's value is its flags."""

    PLAIN = ()
    """With initial values and plain memories, for FPGAs and simulators."""
    ASIC = ("--asic",)
    GATED = ("--asic", "--clock-gating")
    LATCHED = ("--asic", "--clock-gating", "--latches")

    @classmethod
    def of(cls, asic: bool, clock_gating: bool, latches: bool) -> "Flavour":
        """Each flag implies those before it."""
        if latches or clock_gating:
            return cls.LATCHED if latches else cls.GATED
        return cls.ASIC if asic else cls.PLAIN

    @property
    def gated(self) -> bool:
        return self in (Flavour.GATED, Flavour.LATCHED)
