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


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_strided_rows_spread_evenly_over_the_groups(stride):
    groups = sorted(group_of(row, 8) for row in range(0, 32, stride))
    assert groups == sorted(list(range(8)) * (4 // stride))
