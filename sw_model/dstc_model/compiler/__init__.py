"""From a workload and a checked schedule to a program and a memory image for the accelerator."""

from dataclasses import replace

from dstc_model.errors import InputError
from dstc_model.schedule.plan import Plan
from dstc_model.workloads import Gemm, Workload

from .blocking import blocked_mapping
from .conv import Layer, compile_chain, compile_conv
from .folding import folded_mapping
from .gemm import compile_gemm
from .image import Job

__all__ = ["Job", "Layer", "blocked_mapping", "compile_chain", "compile_workload", "folded_mapping"]


def compile_workload(workload: Workload, plan: Plan) -> Job:
    work, flat = plan.on_hardware(workload)
    if flat.turns is not None:
        raise InputError("the accelerator takes k upwards only; use a schedule that does")
    if isinstance(work, Gemm):
        job = compile_gemm(work, flat, plan.fold)
    else:
        job = compile_conv(work, flat)
    return replace(job, unpack=lambda region: plan.restored(job.unpack(region)))
