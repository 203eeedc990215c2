"""The core as a block on a bus: scratchpads, instructions, im2col and AXI."""

from .accelerator import Accelerator

__all__ = ["Accelerator"]
