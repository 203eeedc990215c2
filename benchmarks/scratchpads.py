"""The accelerator's speedup on single layers, for each size of scratchpad.

python -m benchmarks.scratchpads [--backend model] [KIB]...
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import dstc
from benchmarks.folding import values

LAYERS = Path(__file__).parents[1] / "examples" / "layers"
RESNET_50 = (  # channels, side, filters, kernel and stride
    (256, 56, 64, 1, 1),
    (128, 56, 128, 3, 2),
    (128, 28, 512, 1, 1),
    (512, 28, 1024, 1, 2),
    (1024, 14, 256, 1, 1),
    (512, 14, 512, 3, 2),
    (512, 7, 2048, 1, 1),
)
ACTIVATIONS, WEIGHTS = 0.4, 0.15
"""The densities of those layers."""


def strided_and_pointwise() -> list[Callable[..., dstc.Run]]:
    return [
        partial(
            dstc.conv,
            values((1, channels, side, side), ACTIVATIONS),
            values((filters, channels, kernel, kernel), WEIGHTS),
            stride=stride,
            padding=kernel // 2,
        )
        for channels, side, filters, kernel, stride in RESNET_50
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[256, 64, 32])
    parser.add_argument("--backend", default="rtl")
    arguments = parser.parse_args()
    eight: list[Callable[..., Any]] = [partial(dstc.run, p) for p in LAYERS.glob("*.npz")]
    print("| KiB | the eight layers | strided and 1x1 layers |\n|--:|--:|--:|")
    for size in arguments.sizes:
        options = {"top": "accelerator", "scratchpad": size, "backend": arguments.backend}
        means = (
            geometric_mean(run(**options).speedup or 0 for run in runs)
            for runs in (eight, strided_and_pointwise())
        )
        print(f"| {size} | {' | '.join(f'{each:.2f}x' for each in means)} |", flush=True)


if __name__ == "__main__":
    main()
