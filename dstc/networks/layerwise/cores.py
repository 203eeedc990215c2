"""A model's products, each on a core of the operand type that suits it."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from dstc.frontends.onnx.products import NodeProduct
from dstc.networks.ledger import Ledger
from dstc.networks.watch import RangeWatch, Suffered
from dstc.running.options import RunOptions
from dstc.running.result import Run
from dstc.running.runner import Runner
from dstc_model.config import chosen_dtype
from dstc_model.config.operand_types import DTYPES, DType
from dstc_model.errors import Unsuitable
from dstc_model.golden.limits import Breach
from dstc_model.golden.reference import reference
from dstc_model.workloads import Array, Workload

from .jobs import (
    FittedWorkload,
    float_breaches,
    float_job,
    flushed,
    integer_job,
    misfits,
    outer_scales,
    possible_breaches,
    pruned,
    range_shift,
    unrounded_result,
)


class Cores:
    """If the options name an operand type, there is only that core."""

    def __init__(self, options: RunOptions, ledger: Ledger) -> None:
        self.asked = Runner(**options)
        self.flushed = Counter[DType]()
        """How many values rounded to zero."""
        self.watch = RangeWatch()
        self._types = [self.asked.config.dtype] if chosen_dtype(options) else DTYPES
        self._options = options
        self._ledger = ledger
        self._runners: dict[DType, Runner] = {}

    def compute(self, product: NodeProduct, name: str, has_weights: bool) -> Array:
        """The node's output. If this raises `Unsuitable`, nothing has run."""
        floating = product.scales is None
        if not (types := [each for each in self._types if each.floating == floating]):
            raise Unsuitable(f"it needs {'a floating-point' if floating else 'an integer'} core")
        lowered = product.lower()
        workloads = list(lowered.workloads.values())
        fit = self._float_jobs if floating else self._integer_jobs
        dtype, jobs = fit(product, workloads, types, name if has_weights else None)
        if self.asked.pruner.every is not None and not has_weights:
            self._ledger.notes.add(name, "not pruned, as it has no constant weights")
        names = [name + key for key in lowered.workloads]
        return lowered.assemble(self._results(dtype, jobs, names))

    def input_shift(self, x: Array) -> int:
        """The exponent of the power of two that a product's input is first scaled by."""
        types = [each for each in self._types if each.floating]
        return range_shift(x, _float_type(x, types)) if types and x.dtype.kind not in "iu" else 0

    def _results(self, dtype: DType, jobs: list[FittedWorkload], names: list[str]) -> list[Array]:
        parts = [(p.workload, n) for job, n in zip(jobs, names, strict=True) for p in job.parts]
        finished, results = self._run(dtype, parts), []
        for job, name in zip(jobs, names, strict=True):
            runs = list(islice(finished, len(job.parts)))
            self._ledger.add(job.layer(runs))
            results.append(job.result([run.output for run in runs]))
            if dtype.floating:
                self.watch.add(name, name, float_breaches(job.workload, dtype))
        return results

    def _float_jobs(
        self, product: NodeProduct, workloads: list[Workload], types: list[DType], layer: str | None
    ) -> tuple[DType, list[FittedWorkload]]:
        """Only a product with weights has a `layer` to prune."""
        dtype = _float_type(product.operands.first, types)
        if layer is not None:
            workloads = [self.asked.pruner(each, layer) for each in workloads]
        jobs = [float_job(each, dtype) for each in workloads]
        self.flushed[dtype] += sum(map(flushed, jobs))
        return dtype, jobs

    def _integer_jobs(
        self, product: NodeProduct, workloads: list[Workload], types: list[DType], layer: str | None
    ) -> tuple[DType, list[FittedWorkload]]:
        scales = [outer_scales(each) for each in product.lower_scales().workloads.values()]
        dtype = min(types, key=lambda each: sum(misfits(workload, each) for workload in workloads))
        if layer is not None:
            pairs = zip(workloads, scales, strict=True)
            workloads = [pruned(w, self.asked.pruner, layer, s) for w, s in pairs]
        return dtype, [integer_job(w, s, dtype) for w, s in zip(workloads, scales, strict=True)]

    def _run(self, dtype: DType, workloads: list[tuple[Workload, str]]) -> Iterator[Run]:
        if dtype not in self._runners:
            options: RunOptions = {**self._options, "dtype": dtype, "prune": None}
            # Each core numbers its own files, so the later ones need other names.
            if self._runners and (emit := options.get("emit")):
                options["emit"] = Path(emit, str(dtype))
            if self._runners and (wave := options.get("wave")):
                options["wave"] = Path(wave).with_stem(f"{Path(wave).stem}.{dtype}")
            self._runners[dtype] = Runner(**options)
        runner = self._runners[dtype]
        return runner.run_all(workloads) if workloads[1:] else iter([runner.run(*workloads[0])])


class ReferenceCores(Cores):
    """The same bits by the reference alone.

    If several samples are `stacked`, a line that underflows in one of them no longer shows, so the
    watch is told that any product may have one.
    """

    def __init__(self, options: RunOptions, watch: RangeWatch, stacked: bool) -> None:
        super().__init__(options, Ledger())
        self.watch, self._stacked = watch, stacked

    def _results(self, dtype: DType, jobs: list[FittedWorkload], names: list[str]) -> list[Array]:
        for job, name in zip(jobs, names, strict=True) if dtype.floating else ():
            found = possible_breaches if self._stacked else float_breaches
            self.watch.add(name, name, found(job.workload, dtype))
        return [_by_reference(job, dtype) for job in jobs]


class UnroundedCores(Cores):
    """For the watch: the same products by the reference, with FP32 for any float type."""

    def __init__(self, options: RunOptions, suffered: Suffered) -> None:
        super().__init__(options, Ledger())
        self._suffered = suffered

    def _results(self, dtype: DType, jobs: list[FittedWorkload], names: list[str]) -> list[Array]:
        return [
            unrounded_result(job.workload, dtype, (name, Breach.UNDERFLOW) in self._suffered)
            if dtype.floating
            else _by_reference(job, dtype)
            for job, name in zip(jobs, names, strict=True)
        ]


def _by_reference(job: FittedWorkload, dtype: DType) -> Array:
    return job.result([reference(part.workload, dtype).output for part in job.parts])


def _float_type(x: Array, types: list[DType]) -> DType:
    return next((each for each in types if each.operand == x.dtype), types[0])
