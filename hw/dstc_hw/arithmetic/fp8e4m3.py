"""The `Circuits` of FP8 E4M3 operands. Their products lie among those of FP16."""

from .floats import FloatFormat
from .fp32 import add

__all__ = ["PRODUCT", "add", "multiply", "narrow"]

FORMAT = FloatFormat(exponent_bits=4, fraction_bits=3, infinities=False)
PRODUCT, multiply, narrow = FORMAT.product_layout(), FORMAT.multiply, FORMAT.narrow
