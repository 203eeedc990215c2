"""The bit-exact reference's time over many small images, as a multiple of onnxruntime's.

python -m benchmarks.reference MODEL.onnx SAMPLES.npy

Both get one thread. onnxruntime runs the float model with all its optimisations, in batches of
100 unless the model fixes another. Our time is that of whole calls of `dstc.run(samples=...)`.
"""

import argparse
import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

import dstc
from dstc_model.workloads import Array

BATCH, CALIBRATION, TURN = 100, 1000, 2500


def seconds(ways: Mapping[str, Callable[[Array], object]], samples: Array) -> dict[str, float]:
    """The ways take turns, so that all meet the same load on the machine."""
    for run in ways.values():  # compile and warm up
        run(samples[:BATCH])
    totals = dict.fromkeys(ways, 0.0)
    for first, (way, run) in product(range(0, len(samples), TURN), ways.items()):
        start = time.process_time()
        run(samples[first : first + TURN])
        totals[way] += time.process_time() - start
    return totals


def in_onnxruntime(model: Path, samples: Array) -> None:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    session = ort.InferenceSession(model, options)
    (port,) = session.get_inputs()
    batch = port.shape[0] if isinstance(port.shape[0], int) else BATCH
    for start in range(0, len(samples), batch):
        session.run(None, {port.name: samples[start : start + batch]})


def in_dstc(path: Path, samples: Array) -> None:
    dstc.run(path, samples=samples, backend="golden", simulate=1)


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the reference beside onnxruntime.")
    parser.add_argument("model", type=Path)
    parser.add_argument("samples", type=Path)
    arguments = parser.parse_args()
    model, samples = arguments.model, np.load(arguments.samples)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with TemporaryDirectory() as folder:
        ways = {"onnxruntime": partial(in_onnxruntime, model)}
        for dtype in "uint8", "fp16":
            dstc.compile(model, Path(folder, dtype), samples=samples[:CALIBRATION], dtype=dtype)
            ways[f"compiled in {dtype}"] = partial(in_dstc, Path(folder, dtype))
        ways["layer by layer in fp16, with its baseline"] = partial(in_dstc, model)
        totals = seconds(ways, samples)
    rows = [(way, total / totals["onnxruntime"]) for way, total in totals.items()]
    print(tabulate(rows, (f"{len(samples):,} samples", "times onnxruntime's"), floatfmt=".1f"))


if __name__ == "__main__":
    main()
