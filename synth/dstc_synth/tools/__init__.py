"""Finding, installing and running Verilator, Icarus Verilog and Yosys."""

from .finding import REQUIREMENTS, environment, find, install, missing
from .programs import run

__all__ = ["REQUIREMENTS", "environment", "find", "install", "missing", "run"]
