"""The `Circuits` of FP16 operands, whose sums are FP32."""

from .floats import FloatFormat
from .fp32 import add, relu

__all__ = ["PRODUCT", "add", "multiply", "narrow", "relu"]

FORMAT = FloatFormat(exponent_bits=5, fraction_bits=10)
PRODUCT, multiply, narrow = FORMAT.product_layout(), FORMAT.multiply, FORMAT.narrow
