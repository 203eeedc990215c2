"""The number formats, and the product that passes from the multiplier to the adder."""

from amaranth import signed
from amaranth.lib import data

from dstc_model.config.operand_types import DType

FP16 = data.StructLayout({"fraction": 10, "exponent": 5, "sign": 1})
FP32 = data.StructLayout({"fraction": 23, "exponent": 8, "sign": 1})
FP16_BIAS = 15
FP32_BIAS = 127


def product_layout(dtype: DType) -> data.StructLayout:
    """An exact, non-zero product.

    A finite FP16 one is `significand * 2**(exponent - FP32_BIAS - 20)`, with its leading one in
    either of the top two bits. `special` marks an infinity or a NaN, and `nan` tells which.
    """
    if not dtype.floating:
        return data.StructLayout({"value": signed(16)})
    return data.StructLayout({"significand": 22, "exponent": 8, "sign": 1, "special": 1, "nan": 1})
