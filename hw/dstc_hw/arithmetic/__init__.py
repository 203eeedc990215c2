"""The multiplier and the pipelined adder that every engine shares."""

from .adder import Adder
from .formats import product_layout
from .multiplier import Multiplier

__all__ = ["Adder", "Multiplier", "product_layout"]
