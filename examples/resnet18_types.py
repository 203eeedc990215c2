"""ResNet-18's output error in each operand type, by the bit-exact reference alone.

python examples/resnet18_types.py build/resnet18
"""

import argparse
from pathlib import Path

import numpy as np
from tabulate import tabulate

from dstc.frontends.models import load_model
from dstc.networks.compiled.building import checked_drift, compile_file
from dstc.networks.drift import Drift


def cells(drift: Drift) -> tuple[str, str]:
    return f"{drift.relative_error:.2%}", f"{drift.top_class} (float: {drift.float_top_class})"


def main() -> None:
    parser = argparse.ArgumentParser(description="Calibrate on chelsea, and then run coffee.")
    parser.add_argument("folder", type=Path, help="as given to resnet18.py")
    folder = parser.parse_args().folder
    graph, rows = load_model(folder / "model.onnx"), []
    coffee = dict.fromkeys(graph.inputs, np.load(folder / "coffee.npy"))
    for dtype in "fp16", "bf16", "fp8e4m3", "uint8":
        model, own = compile_file(graph.path, folder / "chelsea.npy", {"dtype": dtype}, None, False)
        rows.append((f"`{dtype}`", *cells(checked_drift(model, graph, coffee, False)), *cells(own)))
    heads = "`--dtype`", "error on `coffee`", "top class", "error on `chelsea`", "top class"
    print(tabulate(rows, heads, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
