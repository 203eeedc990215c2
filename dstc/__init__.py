"""A dual-side sparse tensor core. The names here are the whole public Python interface."""

from dstc_model.encoding.bitmap import Bitmap, TwoLevelBitmap
from dstc_model.errors import DstcError, DstcWarning, InputError, ToolError, VerificationError

from .api.area import area
from .api.compare import compare
from .api.gemm import conv, gemm
from .api.legal import legal
from .api.record_layers import record_layers
from .api.run import run
from .api.sweep import sweep
from .api.tools import tools
from .api.tune import tune
from .api.verify import verify
from .api.verilog import verilog
from .networks.result import NetworkRun
from .running.result import Run
from .running.scheduling import Tuning
from .studies.result import Study

__all__ = [
    "Bitmap",
    "DstcError",
    "DstcWarning",
    "InputError",
    "NetworkRun",
    "Run",
    "Study",
    "ToolError",
    "Tuning",
    "TwoLevelBitmap",
    "VerificationError",
    "area",
    "compare",
    "conv",
    "gemm",
    "legal",
    "record_layers",
    "run",
    "sweep",
    "tools",
    "tune",
    "verify",
    "verilog",
]
