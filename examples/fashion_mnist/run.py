"""Quantise, compile and run the models from train.py, for docs/evidence/accuracy.md.

python examples/fashion_mnist/run.py build/fashion_mnist

Validation images calibrate each model, and choose the one to ship. Only then are the test images
opened.
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

import dstc

MODELS = {
    "dense": "none",
    "two_four": "`2:4`",
    "plain": "`0.85`",
    "balanced_16": "`balanced:0.85:16`",
    "balanced_1": "`balanced:0.85:1`",
}
CALIBRATION, SIMULATED = 1000, 20
ALLOWED_LOSS = 0.005
"""On the validation images: half of the point that the test images may lose."""


def data(folder: Path, part: str) -> dict[str, Path]:
    return {"samples": folder / f"{part}_images.npy", "labels": folder / f"{part}_labels.npy"}


def choose(folder: Path) -> str:
    """Compile each model, and name the fastest that is accurate enough."""
    validation, runs = data(folder, "validation"), {}
    calibration = np.load(validation["samples"])[:CALIBRATION]
    for name in MODELS:
        dstc.compile(folder / f"{name}.onnx", folder / name, samples=calibration, dtype="uint8")
        runs[name] = dstc.run(folder / name, **validation, backend="model", progress=True)
    good = [name for name in runs if runs[name].accuracy >= runs["dense"].accuracy - ALLOWED_LOSS]
    return min(good, key=lambda name: runs[name].samples.mean_cycles)


def results(folder: Path, chosen: str) -> str:
    test, rows = data(folder, "test"), []
    for name, pruning in MODELS.items():
        given = dstc.run(folder / f"{name}.onnx", **test, backend="golden", simulate=1)
        run = dstc.run(folder / name, **test, simulate=SIMULATED, progress=True)
        rows.append(
            (
                pruning + ", chosen" * (name == chosen),
                f"{given.baseline_accuracy:.2%}",
                f"{run.accuracy:.2%}",
                f"{run.samples.out_of_range:,}",
                f"{run.samples.mean_cycles:,.0f}",
                f"{run.samples.worst_cycles:,}",
                f"{run.speedup:.2f}x",
            )
        )
    heads = "pruning", "FP32", "compiled", "out of range", "mean cycles", "worst", "its speedup"
    design = f"{run.config}; an ideal dense array takes {run.dense_cycles:,.0f} cycles"
    return f"{tabulate(rows, heads, 'github', disable_numparse=True)}\n\n{design}"


def without_fine_tuning(folder: Path) -> str:
    """The dense model's three inner layers, pruned in one shot."""
    model, rows = folder / "dense.onnx", []
    inner = [f"/conv{n}/Conv" for n in (2, 3, 4)]
    for pruning in "0.75", "balanced:0.75:16", "balanced:0.75:4", "balanced:0.75:1":
        options = {"top": "accelerator", "backend": "model", "prune": dict.fromkeys(inner, pruning)}
        run = dstc.run(model, **data(folder, "validation"), **options, progress=True)
        rows.append((f"`{pruning}`", f"{run.accuracy:.2%}", f"{run.samples.mean_cycles:,.0f}"))
    return tabulate(rows, ("pruning", "accuracy", "mean cycles"), "github", disable_numparse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="as given to train.py")
    folder = parser.parse_args().folder
    print("Without fine-tuning, on the validation images:", without_fine_tuning(folder), sep="\n\n")
    print(
        "\nFine-tuned, on the test images and the RTL:", results(folder, choose(folder)), sep="\n\n"
    )


if __name__ == "__main__":
    main()
