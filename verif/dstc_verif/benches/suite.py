"""Which benches a configuration has, and the design that each runs on."""

from collections.abc import Callable
from dataclasses import dataclass

from amaranth.lib import wiring

from dstc_hw.decoder import Decoder, Locator
from dstc_hw.top import FlatPorts
from dstc_model.config import Config, Engine
from dstc_synth.verilog import export, module_name, top_verilog

from .fixtures import ArrayFixture, LaneMergerFixture, ScatterMergerFixture
from .launch import launch


@dataclass(frozen=True)
class BlockBench:
    design: Callable[[Config], wiring.Component]
    module: str
    test: str
    engines: frozenset[Engine]


_CONDENSED = frozenset({Engine.CONDENSED})

BLOCKS = {
    "decoder": BlockBench(Decoder, "decoder", "decoder_", frozenset(Engine) - _CONDENSED),
    "locator": BlockBench(Locator, "decoder", "locator_", _CONDENSED),
    "array": BlockBench(ArrayFixture, "datapath", "array_", _CONDENSED | {Engine.DENSE}),
    "lane merger": BlockBench(
        LaneMergerFixture, "datapath", "lane_", frozenset({Engine.DECOUPLED, Engine.DENSE})
    ),
    "scatter merger": BlockBench(ScatterMergerFixture, "datapath", "scatter_", _CONDENSED),
}


def run_block(name: str, config: Config, simulator: str, seed: int = 1) -> list[str]:
    bench = BLOCKS[name]
    verilog = export(FlatPorts(bench.design(config)), "block")
    module, only = f"{__package__}.{bench.module}", rf"\.{bench.test}"
    return launch(module, verilog, "block", simulator, config, only=only, seed=seed)


def run_core(
    config: Config,
    simulator: str,
    seed: int = 1,
    *,
    jobs: int = 4,
    only: str | None = None,
    verilog: str | None = None,
) -> list[str]:
    """`jobs` random jobs run under each pattern of stalls. `verilog` replaces the design."""
    design = verilog or top_verilog(config), module_name(config)
    return launch(
        f"{__package__}.core", *design, simulator, config, only=only, seed=seed, jobs=jobs
    )
