"""Running an ONNX model: its products on the core, the rest on the host."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dstc.files.arrays import check_array_destination, read_array, write_array
from dstc.files.output import StrPath
from dstc.running.options import RunOptions
from dstc.running.progress import progress_bar
from dstc.running.runner import Runner
from dstc_model.config.operand_types import DType
from dstc_model.errors import DstcWarning, InputError
from dstc_model.operands import as_operand, as_sums
from dstc_model.pruning import prune
from dstc_model.workloads import Array, Gemm, Workload

from .graph import Graph, hides_products
from .ledger import Ledger
from .lowering import OPERATORS, Product
from .offsets import shift_into_int8
from .result import Drift, HostNode, NetworkRun


def run_model(path: Path, given: Any, output: StrPath | None, options: RunOptions) -> NetworkRun:
    core = _Core(path, options)
    graph = Graph(path)
    inputs = graph.bind(_load_inputs(given, core.ledger))
    # The host goes first, so that a fault in the model shows before any long simulation.
    reference = graph.evaluate(inputs)[0][graph.outputs[0]]
    numeric = isinstance(reference, np.ndarray) and np.can_cast(reference.dtype, np.float64)
    if output is not None:
        if not numeric:
            raise InputError(f"{path}: its first output is not an array of numbers; leave out -o")
        check_array_destination(output, reference.shape, sparse=False)

    products = sum(node.op_type in OPERATORS for node in graph.nodes)
    with progress_bar(path.name, products, options.get("progress", False), "layers done") as bar:

        def offload(product: Product) -> Array | None:
            result = core.offload(product)
            bar.update()
            return result

        outputs, on_host = graph.evaluate(inputs, offload)

    host_nodes = []
    for node in on_host:
        other = f"the core does not take {node.op_type} nodes" if hides_products(node) else None
        if reason := core.obstacles.get(node.name, other):
            core.ledger.note(node.name, f"left on the host, as {reason}")
        host_nodes.append(HostNode(node.name, node.op_type, reason))
    if core.flushed:
        message = f"{path}: {core.flushed:,} value(s) of its operands round to zero in float16"
        warnings.warn(message, DstcWarning, stacklevel=3)
    first = outputs[graph.outputs[0]]
    if output is not None:
        write_array(output, first)
    layers = core.ledger.layers
    return NetworkRun(
        name=path.stem,
        config=layers[0].config if layers else core.asked.config,
        backend=str(core.asked.backend),
        layers=layers,
        notes=core.ledger.notes,
        outputs=outputs,
        host_nodes=host_nodes,
        drift=Drift.of(first, reference) if numeric and first.shape == reference.shape else None,
    )


class _Core:
    """Takes each product to a design of its own operand type, unless the options name one."""

    def __init__(self, path: Path, options: RunOptions) -> None:
        self.asked = Runner(**options)
        self.ledger = Ledger()
        self.obstacles: dict[str, str] = {}
        self.flushed = 0
        self._path = path
        self._options = options
        self._runners: dict[DType, Runner] = {}

    def offload(self, product: Product) -> Array | None:
        obstacle = product.obstacle
        if self._options.get("dtype") and product.dtype is not self.asked.config.dtype:
            obstacle = f"it needs the {product.dtype} core"
        if obstacle:
            self.obstacles[product.name] = obstacle
            return None
        try:
            return product.compute(partial(self._multiply, product))
        except InputError as error:
            raise InputError(f"{self._path}: node {product.name!r}: {error}") from None
        except ValueError as error:  # attributes that onnx's evaluator lets pass
            raise InputError(
                f"{self._path}: node {product.name!r} is malformed ({error}); export it again"
            ) from None

    def _multiply(self, product: Product, workload: Workload, part: str) -> Array:
        # Pruning comes first, while a weight of zero is still 0 and not a shifted value.
        if self.asked.pruning is not None:
            if product.has_weights:
                workload = prune(workload, self.asked.pruning)
            else:
                self.ledger.note(product.name, "not pruned, as it has no constant weights")
        correction = None
        if not product.dtype.floating:
            workload, correction = shift_into_int8(workload)
        exact = self._exact(workload, product.dtype)
        run = self._runner(product.dtype).run(exact, product.name + part)
        self.ledger.add(run)
        if correction is None:
            return np.asarray(run.output)
        note = "an operand was shifted into int8, which fills its zeros; the host corrects the sums"
        self.ledger.note(product.name, note)
        return np.asarray(run.output + correction)

    def _exact(self, workload: Workload, dtype: DType) -> Workload:
        *operands, sums = ("a", "b", "c") if isinstance(workload, Gemm) else ("x", "w", "bias")
        fields: dict[str, Any] = {}
        # Nearly every layer of a trained model has tiny weights; one warning counts them all.
        with warnings.catch_warnings(action="ignore", category=DstcWarning):
            for key in operands:
                given = getattr(workload, key)
                fields[key] = as_operand(given, dtype, key.upper())
                self.flushed += int(np.count_nonzero(given) - np.count_nonzero(fields[key]))
        if (given := getattr(workload, sums)) is not None:
            fields[sums] = as_sums(given, dtype, "the bias")
        return replace(workload, **fields)

    def _runner(self, dtype: DType) -> Runner:
        if dtype not in self._runners:
            options: RunOptions = {**self._options, "dtype": dtype, "prune": None}
            if self._runners and (wave := options.get("wave")):
                options["wave"] = Path(wave).with_stem(f"{Path(wave).stem}.{dtype}")
            self._runners[dtype] = Runner(**options)
        return self._runners[dtype]


def _load_inputs(given: Any, ledger: Ledger) -> dict[str, Array] | list[Array]:
    """`given` is one array or path, a list of them, or a dict of them by name."""

    def load(values: Any) -> Array:
        if isinstance(values, str | os.PathLike):
            file = read_array(values)
            if file.made_up:
                ledger.note(os.fsdecode(values), "holds only a pattern; its values were made up")
            values = file.values
        try:
            return np.asarray(values.toarray() if hasattr(values, "toarray") else values)
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"input: is not an array ({error}); give an array or a path") from None

    if isinstance(given, Mapping):
        return {name: load(values) for name, values in given.items()}
    if isinstance(given, list | tuple) and all(
        isinstance(each, str | os.PathLike | np.ndarray | np.generic) for each in given
    ):
        return [load(values) for values in given]
    return [] if given is None else [load(given)]
