import pytest

from dstc_model.config import Config
from dstc_model.config.engines import ENGINES, group_of
from dstc_model.errors import InputError


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"array": "3x8"}, "power of two"),
        ({"array": "1x1"}, "power of two"),
        ({"array": "eight"}, "rows x columns"),
        ({"tile": 8}, "from 16"),
        ({"tile": 48}, "power of two"),
        ({"tile": 128}, "to 64"),
        ({"tile": 32.5}, "whole number"),
        ({"window": 0}, "window 0"),
        ({"engine": "dense", "window": 4}, "no window"),
        ({"pack": 3}, "use 1, 2 or 4"),
        ({"banks": 16}, "a bank for each lane"),
        ({"engine": "condensed", "banks": 4}, "power of two from 8 to 32"),
        ({"engine": "condensed", "banks": 24}, "power of two from 8 to 32"),
        ({"engine": "condensed", "pack": 2}, "no window to pack"),
        ({"engine": "systolic"}, "decoupled"),
        ({"engine": "inner", "top": "accelerator"}, "cannot wrap"),
        ({"preset": "gpu"}, "paper"),
    ],
)
def test_impossible_designs_are_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        Config.of(**options)


def test_options_override_a_preset():
    assert Config.of(preset="paper") == Config.of(engine="condensed", array=(8, 16))
    assert Config.of(preset="paper", array="4X4").multipliers == 16
    assert Config.of(preset="fpga", engine="dense").window is None


@pytest.mark.parametrize("engine", ENGINES)
def test_options_round_trip(engine):
    config = Config.of(engine=engine, dtype="int8", array="2x4")
    assert Config.of(**config.options()) == config


def test_only_a_design_that_packs_says_so():
    assert Config.of(**Config.of(pack=4).options()).pack == 4
    assert str(Config.of(pack=2)).endswith("window 10, pack 2")
    assert "pack" not in Config.of(pack=1).options() and Config.of(engine="dense", pack=1).pack == 1


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_strided_rows_spread_evenly_over_the_groups(stride):
    groups = sorted(group_of(row, 8) for row in range(0, 32, stride))
    assert groups == sorted(list(range(8)) * (4 // stride))
