"""From a workload and a checked schedule to a program and a memory image for the accelerator."""

from dstc_model.errors import InputError
from dstc_model.golden.plan import Plan
from dstc_model.workloads import Gemm, Workload

from .blocking import blocked_mapping
from .conv import Layer, compile_chain, compile_conv
from .gemm import compile_gemm
from .image import Job

__all__ = ["Job", "Layer", "blocked_mapping", "compile_chain", "compile_workload"]


def compile_workload(workload: Workload, plan: Plan) -> Job:
    plan.check_followable(workload)
    if plan.turns is not None:
        raise InputError("the accelerator takes k upwards only; use a schedule that does")
    if isinstance(workload, Gemm):
        return compile_gemm(workload, plan)
    return compile_conv(workload, plan)
