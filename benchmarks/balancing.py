"""How much faster balanced pruning is than plain, on the example convolutions' activations."""

from statistics import geometric_mean

import numpy as np
from tabulate import tabulate

import dstc
from benchmarks import LAYERS

SPARSITY, SPANS = 0.75, (16, 4, 1)


def main() -> None:
    gains = {}
    for file in LAYERS:
        if "w" in (layer := dict(np.load(file))):
            w = np.random.default_rng(0).normal(size=layer["w"].shape).astype(np.float16)
            stride, padding = layer["stride"].tolist(), layer["padding"].tolist()
            plain, *balanced = (
                dstc.conv(
                    layer["x"], w, stride=stride, padding=padding, prune=each, backend="model"
                )
                for each in (str(SPARSITY), *(f"balanced:{SPARSITY}:{span}" for span in SPANS))
            )
            gains[file.stem] = [plain.cycles / run.cycles for run in balanced]
    gains["geometric mean"] = [*map(geometric_mean, zip(*gains.values(), strict=True))]
    rows = [(name, *each) for name, each in gains.items()]
    print(tabulate(rows, ("layer", *(f"span {span}" for span in SPANS)), floatfmt=".3f"))


if __name__ == "__main__":
    main()
