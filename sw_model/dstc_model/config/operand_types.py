"""One record for each operand type, with all in which they differ."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from math import inf
from typing import TYPE_CHECKING, Any

from .record import Record

if TYPE_CHECKING:
    import numpy as np

QUIET_NAN = 0x7FC00000


@dataclass(frozen=True, eq=False, repr=False)
class DType(Record):
    name: str
    _: KW_ONLY
    bits: int
    """Width of one operand."""
    variant: int
    """Tells apart the types of one width, in a program's TARGET and in the BUILD register."""
    numpy_types: tuple[str, str, str]
    """Of an operand, of a weight, and of a sum."""
    c_types: tuple[str, str, str]
    circuits: str
    """The module with its multiplier, its adder and the store's rounding."""
    corners: tuple[int, ...]
    """The bits of operands that the benches must try."""
    holds_both: "DType | None"
    """Where operands and weights differ in type: a type that can take either on either side."""

    @property
    def operand(self) -> "np.dtype[Any]":
        """Of A and X, and of what a STORE encodes."""
        return _numpy_type(self.numpy_types[0])

    @property
    def weight(self) -> "np.dtype[Any]":
        """Of B and W."""
        return _numpy_type(self.numpy_types[1])

    @property
    def sides(self) -> "tuple[np.dtype[Any], np.dtype[Any]]":
        return self.operand, self.weight

    @property
    def sum(self) -> "np.dtype[Any]":
        return _numpy_type(self.numpy_types[2])

    @property
    def exact(self) -> "np.dtype[Any]":
        """Holds any product. A total made in it, and stored as a sum, is as if rounded once."""
        return _numpy_type(f"{self.sum.kind}8")

    @property
    def nan(self) -> Any:
        """The sum that stands for every NaN."""
        return _numpy_type("uint32").type(QUIET_NAN).view(self.sum)

    @property
    def extremes(self) -> tuple[float, float]:
        """The least sum and the greatest."""
        return (-inf, inf) if self.floating else (-(1 << 31), (1 << 31) - 1)

    @property
    def floating(self) -> bool:
        """Whether sums round, so that their order matters."""
        return self.sum.kind == "f"


@cache
def _numpy_type(name: str) -> "np.dtype[Any]":
    import numpy as np

    if not hasattr(np, name):
        import ml_dtypes  # noqa: F401 (it teaches NumPy the small floats, and is slow to import)
    return np.dtype(name)


FP16 = DType(
    "fp16",
    bits=16,
    variant=0,
    numpy_types=("float16", "float16", "float32"),
    c_types=("uint16_t", "uint16_t", "float"),
    circuits="dstc_hw.arithmetic.fp16",
    corners=(0x0001, 0x03FF, 0x0400, 0x3C00, 0x3C01, 0x7BFF, 0x7C00, 0x7E00, 0x7C01, 0x0000),
    holds_both=None,
)
BF16 = DType(
    "bf16",
    bits=16,
    variant=1,
    numpy_types=("bfloat16", "bfloat16", "float32"),
    c_types=("uint16_t", "uint16_t", "float"),
    circuits="dstc_hw.arithmetic.bf16",
    corners=(0x0001, 0x007F, 0x0080, 0x3F80, 0x3F81, 0x7F7F, 0x7F80, 0x7FC0, 0x7F81, 0x0000),
    holds_both=None,
)
FP8E4M3 = DType(
    "fp8e4m3",
    bits=8,
    variant=2,
    numpy_types=("float8_e4m3fn", "float8_e4m3fn", "float32"),
    c_types=("uint8_t", "uint8_t", "float"),
    circuits="dstc_hw.arithmetic.fp8e4m3",
    corners=(0x01, 0x07, 0x08, 0x38, 0x39, 0x78, 0x7E, 0x7F, 0x00),
    holds_both=None,
)
FP8E5M2 = DType(
    "fp8e5m2",
    bits=8,
    variant=3,
    numpy_types=("float8_e5m2", "float8_e5m2", "float32"),
    c_types=("uint8_t", "uint8_t", "float"),
    circuits="dstc_hw.arithmetic.fp8e5m2",
    corners=(0x01, 0x03, 0x04, 0x3C, 0x3D, 0x7B, 0x7C, 0x7E, 0x7D, 0x00),
    holds_both=None,
)
INT8 = DType(
    "int8",
    bits=8,
    variant=0,
    numpy_types=("int8", "int8", "int32"),
    c_types=("int8_t", "int8_t", "int32_t"),
    circuits="dstc_hw.arithmetic.int8",
    corners=(0x80, 0x7F, 0xFF),
    holds_both=None,
)
UINT8 = DType(
    "uint8",
    bits=8,
    variant=1,
    numpy_types=("uint8", "int8", "int32"),
    c_types=("uint8_t", "int8_t", "int32_t"),
    circuits="dstc_hw.arithmetic.uint8",
    corners=(0x80, 0x7F, 0xFF),
    holds_both=replace(INT8, name="int9", bits=9, numpy_types=("int16", "int16", "int32")),
)

DTYPES = [FP16, BF16, FP8E4M3, FP8E5M2, INT8, UINT8]
