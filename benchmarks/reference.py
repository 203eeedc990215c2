"""The bit-exact reference's time over many small images, as a multiple of onnxruntime's.

python -m benchmarks.reference MODEL.onnx SAMPLES.npy

Both get one thread. onnxruntime runs the float model with all its optimisations, in the largest
batches that the model allows. Our time is that of a whole `dstc run --samples`.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tabulate import tabulate

import dstc
from dstc_model.workloads import Array

BATCH, CALIBRATION = 100, 1000


def seconds(run: Callable[[Array], object], samples: Array) -> float:
    run(samples[:BATCH])  # compile and warm up
    start = time.process_time()
    run(samples)
    return time.process_time() - start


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
    theirs = seconds(partial(in_onnxruntime, model), samples)
    with TemporaryDirectory() as folder:
        ways = {"layer by layer in fp16, and its baseline": model}
        for dtype in "fp16", "uint8":
            path = ways[f"compiled in {dtype}"] = Path(folder, dtype)
            dstc.compile(model, path, samples=samples[:CALIBRATION], dtype=dtype)
        rows = [(way, seconds(partial(in_dstc, p), samples) / theirs) for way, p in ways.items()]
    print(tabulate(rows, (f"{len(samples):,} samples", "times onnxruntime's"), floatfmt=".1f"))


if __name__ == "__main__":
    main()
