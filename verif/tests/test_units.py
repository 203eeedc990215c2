"""The accelerator's units, each alone on its bench from `unit_benches/`."""

import gc
from pathlib import Path

import pytest

from dstc_hw.accelerator.dispatcher import Dispatcher
from dstc_hw.accelerator.feed.walker import Walker
from dstc_hw.accelerator.load.loader import Loader
from dstc_hw.accelerator.store.storer import Storer
from dstc_hw.top import FlatPorts
from dstc_model.config import Config, queues
from dstc_synth.export.verilog import export
from dstc_verif.benches.launch import launch

SMALL = {"top": "accelerator", "dtype": "int8", "array": "2x2", "tile": 8, "scratchpad": 32}
PATTERNS_OF_STALLS = 4


@pytest.mark.parametrize(
    ("unit", "pack"), [(Dispatcher, 1), (Loader, 1), (Walker, 1), (Walker, 2), (Storer, 1)]
)
def test_a_unit_passes_its_own_bench(unit, pack, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    config, bench = Config.of(**SMALL, pack=pack), f"unit_benches.{unit.__name__.lower()}"
    verilog = export(FlatPorts(unit(config)), "unit")
    assert len(launch(bench, verilog, "unit", "icarus", config)) == PATTERNS_OF_STALLS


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
