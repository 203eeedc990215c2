"""The hardware's parameters: one frozen object feeds the models, the RTL and synthesis.

The command line reads these to build its help, so nothing here imports a heavy library.
"""

from .design import Config, HardwareOptions, Top, chosen_dtype
from .record import choose

__all__ = ["Config", "HardwareOptions", "Top", "choose", "chosen_dtype"]
