"""A whole network as one program, which serves every input of its shape."""

from .layouts import Layout
from .program import Port, Program, compile_network

__all__ = ["Layout", "Port", "Program", "compile_network"]
