"""The `Circuits` of FP16 operands, whose sums are FP32."""

from .floats import FloatFormat
from .fp32 import add

__all__ = ["PRODUCT", "add", "multiply", "narrow"]

FORMAT = FloatFormat(exponent_bits=5, fraction_bits=10)
multiply, narrow = FORMAT.multiply, FORMAT.narrow
PRODUCT = FORMAT.product_layout(shift=3)
"""A multiplier that also did all the shifting would set the clock."""
