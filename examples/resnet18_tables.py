"""Run the exported ResNet-18, unpruned and pruned, and rewrite docs/evidence/networks.md.

python examples/resnet18_tables.py build/resnet18
"""

import argparse
import re
from pathlib import Path

from tabulate import tabulate

import dstc
from dstc_model.workloads import dimensions

PAGE = Path(__file__).parents[1] / "docs" / "evidence" / "networks.md"
START, END = "<!-- written by examples/resnet18_tables.py -->", "<!-- end -->"
PRUNINGS = (None, "0.5", "2:4", "0.8")


def totals(runs: list[dstc.NetworkRun]) -> str:
    rows = [
        (
            pruning or "none",
            f"{run.cycles:,}",
            f"{run.speedup:.2f}x",
            f"{run.utilization:.1%}",
            f"{run.dropped_steps:,}",
            f"{run.drift.relative_error:.3%}",
            f"{run.drift.top_class} (float: {run.drift.float_top_class})",
        )
        for pruning, run in zip(PRUNINGS, runs, strict=True)
    ]
    figures = ("cycles", "speedup", "utilisation", "dropped steps", "output error", "top class")
    return tabulate(rows, ("`--prune`", *figures), "github", disable_numparse=True)


def by_layer(plain: dstc.NetworkRun, pruned: dstc.NetworkRun) -> str:
    def figures(run: dstc.Run) -> tuple[str, ...]:
        ratios = f"{run.speedup:.2f}x", f"{run.utilization:.0%}"
        return f"{run.densities[0]:.2f}", f"{run.cycles:,}", *ratios, f"{run.dropped_steps:,}"

    rows = [
        (module(first.name), dimensions(first.mnk), *figures(first), *figures(second))
        for first, second in zip(plain.layers, pruned.layers, strict=True)
    ]
    heads = ("input density", "cycles", "speedup", "utilisation", "dropped steps")
    headers = ("layer", "M x N x K", *heads, *(f"{head} at {PRUNINGS[-1]}" for head in heads))
    return tabulate(rows, headers, "github", disable_numparse=True)


def module(node: str) -> str:
    """`layer1.0.conv2` for `/layer1/layer1.0/conv2/Conv`."""
    parts = node.split("/")[1:-1]
    return ".".join(parts[1:3] or parts)


def main() -> None:
    parser = argparse.ArgumentParser(description="Rewrite docs/evidence/networks.md's tables.")
    parser.add_argument("folder", type=Path, help="as given to resnet18.py")
    folder = parser.parse_args().folder
    runs = [
        dstc.run(folder / "model.onnx", folder / "chelsea.npy", backend="model", prune=pruning)
        for pruning in PRUNINGS
    ]
    design = f"The design is `{runs[0].config}`, and the cycles are the cycle model's."
    block = "\n\n".join([START, design, totals(runs), by_layer(runs[0], runs[-1]), END])
    PAGE.write_text(re.sub(f"(?s){START}.*?{END}", lambda _: block, PAGE.read_text()))


if __name__ == "__main__":
    main()
