"""One record for each operand type, with all in which they differ."""

from dataclasses import KW_ONLY, dataclass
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
    numpy_types: tuple[str, str]
    """Of an operand, and of a sum."""
    c_types: tuple[str, str]
    circuits: str
    """The module with its multiplier, its adder and the store's rounding."""
    corners: tuple[int, ...]
    """The bits of operands that the benches must try."""

    @property
    def operand(self) -> "np.dtype[Any]":
        return _numpy_type(self.numpy_types[0])

    @property
    def sum(self) -> "np.dtype[Any]":
        return _numpy_type(self.numpy_types[1])

    @property
    def exact(self) -> "np.dtype[Any]":
        """Holds any product. A total made in it, and stored as a sum, is as if rounded once."""
        return _numpy_type(f"{self.sum.kind}8")

    @property
    def nan(self) -> Any:
        """The sum that stands for every NaN."""
        return _numpy_type("uint32").type(QUIET_NAN).view(self.sum)

    @property
    def floating(self) -> bool:
        """Whether sums round, so that their order matters."""
        return self.sum.kind == "f"


def _numpy_type(name: str) -> "np.dtype[Any]":
    import numpy as np

    return np.dtype(name)


FP16 = DType(
    "fp16",
    bits=16,
    variant=0,
    numpy_types=("float16", "float32"),
    c_types=("uint16_t", "float"),
    circuits="dstc_hw.arithmetic.fp16",
    corners=(0x0001, 0x03FF, 0x0400, 0x3C00, 0x3C01, 0x7BFF, 0x7C00, 0x7E00, 0x7C01, 0x0000),
)
INT8 = DType(
    "int8",
    bits=8,
    variant=0,
    numpy_types=("int8", "int32"),
    c_types=("int8_t", "int32_t"),
    circuits="dstc_hw.arithmetic.int8",
    corners=(0x80, 0x7F, 0xFF),
)

DTYPES = [FP16, INT8]
