"""What is imported when, and the help of commands and functions."""

import inspect
import pkgutil
import pydoc
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import dstc
from dstc.api import options
from dstc.cli import build_parser
from dstc.running.options import RunOptions
from dstc_model.config import HardwareOptions
from dstc_model.config.engines import DENSE, ENGINES
from dstc_synth.area.fpga import FpgaFamily

HEAVY = {"numpy", "scipy", "numba", "islpy", "amaranth", "matplotlib"}
HARDWARE = {"amaranth", "dstc_hw", "dstc_verif"}
FUNCTIONS = [name for name in dstc.__all__ if name.islower()]


def loaded_by(code, folder=None):
    """The packages that a fresh interpreter holds after `code`."""
    command = [sys.executable, "-c", f"{code}\nimport sys; print(); print(*sys.modules)"]
    printed = subprocess.check_output(command, text=True, cwd=folder)
    return {name.split(".")[0] for name in printed.splitlines()[-1].split()}


def test_help_loads_no_heavy_library():
    code = """
import contextlib, dstc.cli
assert set(dstc.__all__) <= set(dir(dstc))
for command in [], ["gemm"], ["legal"], ["area"], ["sweep"]:
    with contextlib.suppress(SystemExit):
        dstc.cli.main([*command, "--help"])
"""
    assert not loaded_by(code) & HEAVY


def test_only_a_type_that_numpy_lacks_loads_ml_dtypes():
    code = "from dstc_model.config.operand_types import BF16, FP16; {}.operand"
    assert "ml_dtypes" in loaded_by(code.format("BF16")) - loaded_by(code.format("FP16"))


def test_the_models_and_the_tuner_load_no_hardware(tmp_path):
    np.savez(tmp_path / "layer.npz", a=np.eye(9), b=np.eye(9))
    np.save(tmp_path / "a.npy", np.eye(9))
    code = """
from dstc.cli import main
assert main("gemm a.npy a.npy --backend model".split()) == 0
assert main("run layer.npz --backend model --csv out.csv".split()) == 0
assert main("tune layer.npz".split()) == 0
assert main("tune layer.npz --top accelerator".split()) == 0
"""
    assert not loaded_by(code, tmp_path) & HARDWARE


def test_no_submodule_hides_a_public_name():
    """Python binds a submodule in its package when it is imported."""
    assert not {module.name for module in pkgutil.iter_modules(dstc.__path__)} & set(dstc.__all__)


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="gem"):
        _ = dstc.gem


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_functions_help_explains_every_argument(name):
    function = getattr(dstc, name)
    text = pydoc.plain(pydoc.render_doc(function))
    for parameter in inspect.signature(function).parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert re.search(rf"^ +{parameter.name}: \S", text, re.M), parameter.name


def test_the_signatures_hold_every_option():
    for function in dstc.gemm, dstc.conv, dstc.run:
        assert inspect.signature(function).parameters.keys() > RunOptions.__annotations__.keys()
    assert list(options.HARDWARE) == list(HardwareOptions.__annotations__)
    assert list(options.AREA["target"].choices) == list(FpgaFamily)
    assert "window: steps in flight (default: 10)" in dstc.gemm.__doc__


def test_a_signatures_defaults_change_nothing():
    call = inspect.signature(dstc.gemm).bind(np.eye(4), np.eye(4), preset="paper", backend="model")
    call.apply_defaults()
    assert dstc.gemm(*call.args, **call.kwargs).engine == "condensed"


@pytest.mark.parametrize(
    ("name", "count"),
    {"gemm": 2, "conv": 2, "tune": 2, "compare": 1, "sweep": 1, "verilog": 1, "area": 0}.items(),
)
def test_an_unknown_keyword_is_a_type_error(name, count):
    with pytest.raises(TypeError, match="windows"):
        getattr(dstc, name)(*["8x8x8"] * count, windows=4)


def test_the_parser_offers_an_engine_that_was_added_later():
    ENGINES.append(replace(DENSE, name="sixth"))
    try:
        assert build_parser().parse_args(["compare", "8x8x8", "--engine", "sixth"]).engine == [
            "sixth"
        ]
    finally:
        ENGINES.pop()
