"""A dual-side sparse tensor core. The names here are the whole public Python interface.

Each is imported when first used, so that a command loads only the libraries that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from dstc_model.errors import DstcError, DstcWarning, InputError, ToolError, VerificationError

if TYPE_CHECKING:
    from dstc_model.encoding.bitmap import Bitmap, TwoLevelBitmap

    from .api.area import area
    from .api.compare import compare
    from .api.compile import compile
    from .api.gemm import conv, gemm
    from .api.legal import legal
    from .api.prune import prune
    from .api.prune_module import prune_module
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
    "compile",
    "conv",
    "gemm",
    "legal",
    "prune",
    "prune_module",
    "record_layers",
    "run",
    "sweep",
    "tools",
    "tune",
    "verify",
    "verilog",
]

_HOMES = {
    "Bitmap": "dstc_model.encoding.bitmap",
    "TwoLevelBitmap": "dstc_model.encoding.bitmap",
    "NetworkRun": "dstc.networks.result",
    "Run": "dstc.running.result",
    "Study": "dstc.studies.result",
    "Tuning": "dstc.running.scheduling",
    "conv": "dstc.api.gemm",
}
"""Any other name has a module of its own in `api`."""


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'dstc' has no attribute {name!r}")
    return getattr(import_module(_HOMES.get(name, f"dstc.api.{name}")), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
