"""The accelerator's units, each alone on its bench from `unit_benches/`."""

import gc
from itertools import permutations
from pathlib import Path

import pytest

from dstc_hw.accelerator.dispatcher import Dispatcher
from dstc_hw.accelerator.feed.walker import Walker
from dstc_hw.accelerator.fetcher import Fetcher
from dstc_hw.accelerator.load.loader import Loader
from dstc_hw.accelerator.store.storer import Storer
from dstc_hw.accelerator.tile_buffers import CBuffer
from dstc_hw.top import FlatPorts
from dstc_model.config import Config, queues
from dstc_synth import tools
from dstc_synth.export.ports import ports_of
from dstc_synth.export.verilog import export
from dstc_verif.benches.launch import launch
from dstc_verif.signoff import MAP_BANKS

SMALL = {"top": "accelerator", "dtype": "int8", "array": "2x2", "tile": 8, "scratchpad": 32}
PATTERNS_OF_STALLS = 4


@pytest.mark.parametrize(
    ("unit", "options", "tests"),
    [
        (Dispatcher, {}, 1),
        (Loader, {}, 2),
        (Loader, {"bus": 64}, 2),
        (Walker, {}, 1),
        (Walker, {"pack": 2}, 1),
        (Storer, {}, 1),
        (Storer, {"bus": 32}, 1),
    ],
)
def test_a_unit_passes_its_own_bench(unit, options, tests, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    config, bench = Config.of(**SMALL, **options), f"unit_benches.{unit.__name__.lower()}"
    verilog = export(FlatPorts(unit(config)), "unit")
    assert len(launch(bench, verilog, "unit", "icarus", config)) == tests * PATTERNS_OF_STALLS


@pytest.mark.parametrize("unit", [Fetcher, Dispatcher, Loader, Walker, Storer, CBuffer])
def test_no_combinational_path_joins_two_streams_of_a_unit(unit, tmp_path):
    verilog = export(FlatPorts(unit(Config.of(**SMALL, bus=64))), "unit")
    (tmp_path / "unit.v").write_text(verilog)
    ports = ports_of(verilog, "unit")
    streams = [port.name.removesuffix("_valid") for port in ports if port.name.endswith("_valid")]
    cones = (f"tee -q -o {name} select -list i:{name}_* %coe* o:* %i" for name in streams)
    script = f"read_verilog unit.v; prep -flatten -top unit; {MAP_BANKS}; {'; '.join(cones)}"
    tools.run("yosys", ["-q", "-p", script], tmp_path)
    joined = {
        (source, sink)
        for source, sink in permutations(streams, 2)
        if f"unit/{sink}_" in (tmp_path / source).read_text()
    }
    assert len(streams) > 1
    # An instruction for two queues waits for room in both, which those say from a register.
    assert joined == set(permutations(["load", "product", "store"] * (unit is Dispatcher), 2))


@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
@pytest.mark.parametrize("pack", [1, 2])
def test_the_walker_refuses_stage_counts_that_are_not_its_own(pack, monkeypatch):
    declared = queues.walker_stages(pack)
    for name, count in declared._asdict().items():
        wrong = declared._replace(**{name: count + 1})
        monkeypatch.setattr(queues, "WalkerStages", lambda *_, wrong=wrong, **__: wrong)
        with pytest.raises(ValueError, match=f"{count} stages were built"):
            export(Walker(Config.of(**SMALL, pack=pack)), "unit")
        gc.collect()  # so that the half-built design's warnings come within this test
