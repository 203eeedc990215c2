"""A dual-side sparse tensor core. The names here are the whole public Python interface."""

from dstc_model.bitmap import Bitmap, TwoLevelBitmap
from dstc_model.errors import DstcError, DstcWarning, InputError, ToolError, VerificationError

from .api.gemm import conv, gemm
from .api.legal import legal
from .api.result import Run
from .api.tools import tools
from .api.verilog import verilog

__all__ = [
    "Bitmap",
    "DstcError",
    "DstcWarning",
    "InputError",
    "Run",
    "ToolError",
    "TwoLevelBitmap",
    "VerificationError",
    "conv",
    "gemm",
    "legal",
    "tools",
    "verilog",
]
