"""The `Circuits` of FP8 E5M2 operands. Their products lie among those of FP16."""

from .floats import FloatFormat
from .fp32 import add

__all__ = ["PRODUCT", "add", "multiply", "narrow"]

FORMAT = FloatFormat(exponent_bits=5, fraction_bits=2)
PRODUCT, multiply, narrow = FORMAT.product_layout(), FORMAT.multiply, FORMAT.narrow
