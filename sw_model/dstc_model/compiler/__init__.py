"""From a graph to a program for the accelerator: lowering, then allocation and linking."""

from .blocking import blocked_mapping
from .folding import folded_mapping
from .layers import Layer, compile_chain, compile_workload
from .linking import Job, Program, compile_graph

__all__ = [
    "Job",
    "Layer",
    "Program",
    "blocked_mapping",
    "compile_chain",
    "compile_graph",
    "compile_workload",
    "folded_mapping",
]
