"""Seeded random configurations: each must elaborate, lint and match the models."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np

from dstc_model.config import Config, Top
from dstc_model.config.design import MAX_ACCELERATOR_TILE, MAX_SIDE, MAX_TILE, MAX_WINDOW, PACKS
from dstc_model.config.engines import ENGINES, Lanes
from dstc_model.config.operand_types import DTYPES
from dstc_synth import tools
from dstc_synth.export.flavour import Flavour
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.sim import jobs
from dstc_verif.sim.compiled import CompiledCore

from . import Table, named
from .soak import run_checked, soak_accelerator

COUNT, ACCELERATORS = 2 * len(DTYPES), 3
PACKING = 2
ACCELERATOR_CYCLES = 200_000
MAX_MULTIPLIERS = 32
MAX_PACKED_TILE = 16
"""Larger designs are legal, but take minutes each to build."""


def sign_off() -> Table:
    return [
        *map(check, islice(configs(seed=1), COUNT), cycle(Flavour)),
        *map(check, islice(packing(configs(seed=3)), PACKING)),
        *map(check_accelerator, islice(accelerators(seed=2), ACCELERATORS)),
        *map(check_accelerator, islice(packing(accelerators(seed=4)), len(PACKS[1:]))),
    ]


def configs(seed: int) -> Iterator[Config]:
    """The engines in turn, the types in turn, and the rest at random."""
    random = np.random.default_rng(seed)
    sizes = [1 << n for n in range(1, MAX_TILE.bit_length())]
    for dtype, engine in zip(cycle(DTYPES), cycle(ENGINES)):
        largest = MAX_PACKED_TILE if engine.lanes is Lanes.PACKED else MAX_TILE
        shapes = [
            (rows, cols, tile)
            for rows, cols, tile in product(sizes, repeat=3)
            if max(rows, cols) <= min(MAX_SIDE, tile // 2)
            and rows * cols <= MAX_MULTIPLIERS
            and tile <= largest
        ]
        rows, cols, tile = shapes[random.integers(len(shapes))]
        window = int(random.integers(2, MAX_WINDOW + 1)) if engine.window else None
        banked = engine.lanes is Lanes.PACKED
        banks = int(random.choice([n for n in sizes if rows <= n <= tile])) if banked else None
        yield Config(engine, dtype, rows, cols, tile, window, Top.CORE, banks=banks)


def packing(designs: Iterator[Config]) -> Iterator[Config]:
    """Those with a window, with each size of pack in turn."""
    with_window = (design for design in designs if design.window)
    return (replace(design, pack=pack) for design, pack in zip(with_window, cycle(PACKS[1:])))


def accelerators(seed: int) -> Iterator[Config]:
    """Those of `configs` that it can wrap, with a random bus and scratchpad."""
    random = np.random.default_rng(seed)
    for core in configs(seed):
        if core.engine.sparse and core.tile <= MAX_ACCELERATOR_TILE:
            bus, scratchpad = 32 << int(random.integers(5)), int(random.integers(16, 100))
            yield replace(core, top=Top.ACCELERATOR, bus=bus, scratchpad=scratchpad)


def check_accelerator(config: Config) -> dict[str, str]:
    lint(top_verilog(config), module_name(config))
    elapsed, _, written, _ = soak_accelerator(config, ACCELERATOR_CYCLES)
    design = f"{config}, bus {config.bus}, {config.scratchpad} KiB"
    return {"design": design, "cycles": f"{elapsed:,}", "bytes compared": f"{written:,}"}


def check(config: Config, flavour: Flavour = Flavour.PLAIN) -> dict[str, str]:
    verilog = top_verilog(config, flavour=flavour)
    lint(verilog, module_name(config))
    random = np.random.default_rng(1)
    gemms = [*jobs.directed_gemms(random, config).values()]
    gemms += [jobs.random_gemm(random, config) for _ in range(6)]
    with CompiledCore(config, verilog=verilog) as core:
        runs = [
            run_checked(core, config, job, stall_percent, number)
            for stall_percent, (number, job) in product((0, 30), enumerate(gemms))
        ]
    elapsed, sums = np.sum(runs, axis=0)
    return {
        "design": named(config, flavour),
        "cycles": f"{elapsed:,}",
        "sums compared": f"{sums:,}",
    }


def lint(verilog: str, top: str) -> None:
    """Raises on any warning."""
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "design.v").write_text(verilog)
        tools.run("verilator", ["--lint-only", "-Wall", "--top", top, "design.v"], Path(scratch))
