"""The accelerator's model beside its RTL, as the table of docs/evidence/accelerator.md.

python -m benchmarks.accelerator_model [--bus BITS]... [--latency CYCLES]... [--shapes] [--pack N]
"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import chain, product
from statistics import mean
from time import process_time
from typing import Any, NamedTuple

import dstc
from benchmarks import LAYERS

from .folding import decode_and_depthwise, other_shapes
from .folding import product as made_up


class Pair(NamedTuple):
    """Of the model's run and the RTL's. Each is a whole run, from the operands to the check."""

    cycles: tuple[int, ...]
    seconds: tuple[float, ...]

    @property
    def error(self) -> float:
        return self.cycles[0] / self.cycles[1] - 1


def both(run: Callable[..., Any], **options: Any) -> Pair:
    cycles, seconds = [], []
    for backend in "model", "rtl":
        start = process_time()
        cycles.append(run(top="accelerator", backend=backend, **options).cycles)
        seconds.append(process_time() - start)
    return Pair(tuple(cycles), tuple(seconds))


def summary(pairs: list[Pair]) -> str:
    errors = [abs(pair.error) for pair in pairs]
    model, rtl = map(sum, zip(*(pair.seconds for pair in pairs), strict=True))
    least = min(pair.seconds[1] / pair.seconds[0] for pair in pairs)
    return f"{mean(errors):.2%} | {max(errors):.2%} | {rtl / model:.0f}x | {least:.0f}x |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bus", type=int, action="append")
    parser.add_argument("--latency", type=int, action="append")
    parser.add_argument("--pack", type=int)
    parser.add_argument("--shapes", action="store_true", help="the other narrow shapes instead")
    given = parser.parse_args()
    layers = {} if given.shapes else {path.stem: partial(dstc.run, path) for path in LAYERS}
    narrow = other_shapes() if given.shapes else decode_and_depthwise()
    works: dict[str, Callable[..., Any]] = {**layers, **{each.name: each.run for each in narrow}}

    measured: dict[tuple[int, int], list[Pair]] = {}
    for bus, latency in product(given.bus or (64, 256), given.latency or (10, 40, 200)):
        options = {"bus": bus, "latency": latency, "pack": given.pack}
        both(made_up(1, 64, 64, 1, 1).run, **options)  # so that no build is timed
        for name, run in works.items():
            measured.setdefault((bus, latency), []).append(pair := both(run, **options))
            print(f"{name}, {bus=}, {latency=}: {pair.error:+.2%}, {pair}", flush=True)
    print("| bus | latency | mean error | worst | speed | least |\n|--:|--:|--:|--:|--:|--:|")
    for (bus, latency), pairs in measured.items():
        print(f"| {bus} | {latency} | {summary(pairs)}")
    print(f"| all | all | {summary(list(chain(*measured.values())))}")


if __name__ == "__main__":
    main()
