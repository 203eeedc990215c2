"""Which benches a configuration has, and the design that each runs on."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from amaranth.lib import wiring

from dstc_hw.core.decoder import Decoder, Locator
from dstc_hw.engines.decoupled.dealer import Dealer
from dstc_hw.top import FlatPorts
from dstc_model.config import Config, Top
from dstc_synth.export.verilog import export, module_name, top_verilog

from .fixtures import ArrayFixture, BufferFixture, LaneMergerFixture
from .launch import launch
from .observed import ObservedMultiplyAdd

JOBS = 4
"""How much random stimulus a bench adds to its directed cases."""


@dataclass(frozen=True)
class BlockBench:
    design: Callable[[Config], wiring.Component]
    module: str
    test: str


BLOCKS = {
    "multiply-add": BlockBench(ObservedMultiplyAdd, "multiply_add", "multiply_"),
    "decoder": BlockBench(Decoder, "decoder", "decoder_"),
    "dealer": BlockBench(Dealer, "decoder", "dealer_"),
    "locator": BlockBench(Locator, "decoder", "locator_"),
    "array": BlockBench(ArrayFixture, "datapath", "array_"),
    "lane merger": BlockBench(LaneMergerFixture, "datapath", "lane_"),
    "accumulation buffer": BlockBench(BufferFixture, "datapath", "buffer_"),
}
TOP_BENCHES = {Top.CORE: f"{__package__}.core", Top.ACCELERATOR: "dstc_verif.accelerator.bench"}
MODULE_BENCH = "dstc_verif.accelerator.block_bench"
MODULE_TESTS = {"queue": "queue_", "registers": "registers_"}
"""Its tests for these blocks of the accelerator. They force signals, and so need Icarus."""


def run_block(
    name: str, config: Config, simulator: str, seed: int = 1, *, jobs: int = JOBS, **extras: Any
) -> list[str]:
    bench = BLOCKS[name]
    verilog = export(FlatPorts(bench.design(config)), "block")
    module, only = f"{__package__}.{bench.module}", rf"\.{bench.test}"
    return launch(
        module, verilog, "block", simulator, config, only=only, seed=seed, jobs=jobs, **extras
    )


def run_top(
    config: Config,
    simulator: str,
    seed: int = 1,
    *,
    jobs: int = JOBS,
    verilog: str | None = None,
    **extras: Any,
) -> list[str]:
    """On a core, `jobs` random jobs run under each pattern of stalls.

    `verilog` replaces the design.
    """
    design = verilog or top_verilog(config), module_name(config)
    return launch(
        TOP_BENCHES[config.top], *design, simulator, config, seed=seed, jobs=jobs, **extras
    )


def run_all(config: Config, simulator: str, seed: int, jobs: int) -> dict[str, list[str]]:
    """Every bench that the design has, from the smallest block up, with the tests that passed."""
    core = config.core
    replaced = {"decoder": "dealer"} if config.pack > 1 else {}
    blocks = (replaced.get(name, name) for name in config.engine.blocks)
    passed = {name: run_block(name, core, simulator, seed, jobs=jobs) for name in blocks}
    passed["core"] = run_top(core, simulator, seed, jobs=jobs)
    if config.top is Top.ACCELERATOR:
        passed["accelerator"] = run_top(config, simulator, seed)
    return passed
