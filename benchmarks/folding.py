"""Narrow and grouped work, folded on the RTL and unfolded on the models.

python -m benchmarks.folding [--part PART]... [MATRIX.mtx]...

The table is in docs/evidence/accelerator.md.
"""

import argparse
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import dstc

TOPS = "core", "accelerator"
MOBILENET_V2 = (  # expansion, channels, blocks and first stride, from table 2 of its paper
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


class Work(NamedTuple):
    name: str
    run: Callable[..., dstc.Run]
    least_bytes: float | None
    """The bitmaps and the non-zeros that make a product, or else D, which goes the other way."""


def values(shape: tuple[int, ...], density: float) -> Any:
    random = np.random.default_rng(shape)
    return (random.uniform(0.5, 1, shape) * (random.random(shape) < density)).astype(np.float16)


def product(m: int, n: int, k: int, a_density: float, b_density: float) -> Work:
    a, b = values((m, k), a_density), values((k, n), b_density)
    met = a.any(axis=0) & b.any(axis=1)
    nonzeros = np.count_nonzero(a[:, met]) + np.count_nonzero(b[met])
    least = max(2 * nonzeros + (a.size + b.size) / 8, 4 * m * n)
    return Work(f"{m}x{n}x{k} at {a_density}, {b_density}", partial(dstc.gemm, a, b), least)


def convolution(
    channels: int, side: int, filters: int, kernel: int, stride: int = 1, groups: int = 1
) -> Work:
    """Activations are at 0.5. So are weights, but for depthwise ones, which are dense."""
    depthwise = groups == channels
    x = values((1, channels, side, side), 0.5)
    w = values((filters, channels // groups, kernel, kernel), 1 if depthwise else 0.5)
    sums = filters * (-(-side // stride)) ** 2
    windows = sliding_window_view(
        np.pad(x[0], [(0, 0), *[(kernel // 2,) * 2] * 2]), w.shape[2:], (1, 2)
    )
    met = windows[:, ::stride, ::stride].any(axis=(1, 2)).reshape(groups, 1, -1)
    nonzeros = np.count_nonzero(x) + np.count_nonzero(
        w.reshape(groups, filters // groups, -1) * met
    )
    moved = 2 * nonzeros + (x.size + w.size) / 8, 4 * sums
    kind = (
        "depthwise" if depthwise else f"{filters} filters" + f" in {groups} groups" * (groups > 1)
    )
    name = f"{kernel}x{kernel}{f'/{stride}' * (stride > 1)}, {kind}, on {channels}x{side}x{side}"
    geometry: Any = {"stride": stride, "padding": kernel // 2, "groups": groups}
    return Work(name, partial(dstc.conv, x, w, **geometry), max(moved))


def decode_and_depthwise() -> Iterator[Work]:
    for densities in (1, 1), (0.5, 0.5), (0.1, 0.5):
        yield product(1, 576, 1536, *densities)
    yield convolution(192, 28, 192, 3, groups=192)


def other_shapes() -> Iterator[Work]:
    yield product(576, 1, 1536, 1, 1)
    yield product(576, 1, 1536, 0.5, 0.5)
    yield product(1, 1000, 512, 0.5, 0.25)
    yield product(1, 4096, 256, 0.5, 1)
    yield product(1, 128, 4096, 1, 0.5)
    yield product(2, 576, 1536, 0.5, 0.5)
    yield product(4, 576, 1536, 0.5, 0.5)
    yield product(576, 3, 1536, 0.5, 0.5)
    yield product(8, 576, 768, 0.5, 0.25)
    yield convolution(96, 28, 96, 5, groups=96)
    yield convolution(64, 28, 64, 7, groups=64)
    yield convolution(144, 56, 144, 3, stride=2, groups=144)
    yield convolution(960, 7, 960, 3, groups=960)
    yield convolution(128, 28, 128, 3, groups=32)
    yield convolution(32, 56, 3, 3)
    yield convolution(128, 2, 512, 3)


def mobilenet() -> Iterator[Work]:
    yield convolution(3, 224, 32, 3, stride=2)
    channels, side = 32, 112
    for expansion, filters, blocks, first_stride in MOBILENET_V2:
        for stride in first_stride, *[1] * (blocks - 1):
            wide = expansion * channels
            if expansion > 1:
                yield convolution(channels, side, wide, 1)
            yield convolution(wide, side, wide, 3, stride, groups=wide)
            channels, side = filters, side // stride
            yield convolution(wide, side, filters, 1)
    yield convolution(channels, side, 1280, 1)


def squared(path: Path) -> Work:
    return Work(f"`{path.stem}` squared", partial(dstc.gemm, path, path), None)


def bound(least_bytes: float, run: dstc.Run, plain: dstc.Run) -> float:
    """The slowest of a step a cycle, every multiplier busy, and the bus."""
    config, (m, n, k) = run.config, run.mnk or (0, 0, 0)
    steps = run.groups * -(-m // config.tile) * -(-n // config.tile) * k - plain.dropped_steps
    bus = least_bytes / (config.bus / 8) if run.traffic else 0
    return max(steps, run.useful_macs / config.multipliers, bus)


def table(works: Iterable[Work]) -> None:
    print("| work | core | over its bound | unfolded | accelerator | over its bound | unfolded |")
    print("|---|" + "--:|" * 6)
    for name, run, least_bytes in works:
        plain = {top: run(top=top, fold=False, backend="model") for top in TOPS}
        cells = [name]
        for top in TOPS:
            folded = run(top=top)
            over = least_bytes and folded.cycles / bound(least_bytes, folded, plain["core"])
            cells += [f"{folded.cycles:,}", f"{over:.2f}" if over else "", f"{plain[top].cycles:,}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def network() -> None:
    for options in {"fold": True, "backend": "rtl"}, {"fold": False, "backend": "model"}:
        runs = [work.run(**options) for work in mobilenet()]
        cycles, dense = sum(run.cycles for run in runs), sum(run.dense_cycles for run in runs)
        print(f"MobileNetV2 on the core, {options}: {cycles:,} cycles, {dense / cycles:.3f}x")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        "decode": lambda: table(chain(decode_and_depthwise(), map(squared, given.matrices))),
        "shapes": lambda: table(other_shapes()),
        "mobilenet": network,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("matrices", nargs="*", type=Path, help="each is squared, beside decode")
    parser.add_argument("--part", choices=parts, action="append")
    given = parser.parse_args()
    for part in given.part or parts:
        parts[part]()


if __name__ == "__main__":
    main()
