"""The arithmetic that every engine shares, with one module for each operand type."""

from .units import Adder, Multiplier, added, circuits_of, for_either_side, multiplied

__all__ = ["Adder", "Multiplier", "added", "circuits_of", "for_either_side", "multiplied"]
