"""Building a design for cocotb, and running a bench on it."""

import json
import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch
from xml.etree import ElementTree

from cocotb_tools.runner import get_runner

from dstc_model.config import Config
from dstc_model.errors import ToolError, VerificationError
from dstc_synth import tools
from dstc_synth.tools.cache import cached
from dstc_verif.sim.verilate import shared_modules

SIMULATORS = {"icarus": "iverilog", "verilator": "verilator"}
"""cocotb's name for each, and ours."""

_SETTINGS = "DSTC_BENCH"
# By default cocotb rewrites the assertions of every module, which breaks Numba.
_OWN_ASSERTIONS = {"COCOTB_REWRITE_ASSERTION_FILES": "*/dstc_verif/*.py"}
# A bench's time goes into Python, so the model is compiled as one file and not optimised.
_QUICK_BUILD = {"MAKEFLAGS": "OPT_FAST=-O0 VM_PARALLEL_BUILDS=0"}


def launch(
    bench: str,
    verilog: str,
    top: str,
    simulator: str,
    config: Config,
    *,
    only: str | None = None,
    seed: int = 1,
    flags: Sequence[str] = (),
    **extras: Any,
) -> list[str]:
    """Run the cocotb tests in module `bench`, or those matching `only`, and return their names.

    Raises unless at least one ran and all passed. The bench gets the rest from `settings`.
    """
    with _environment(simulator), tempfile.TemporaryDirectory() as scratch:
        build = _build(verilog, top, simulator, flags)
        results, log = Path(scratch, "results.xml"), Path(scratch, "log.txt")
        given = {"config": config.options(), "seed": seed, **extras}
        # The results say what happened; cocotb itself does not always raise.
        with suppress(SystemExit, RuntimeError):
            get_runner(simulator).test(
                test_module=bench,
                hdl_toplevel=top,
                hdl_toplevel_lang="verilog",
                test_filter=only,
                seed=seed,
                extra_env={_SETTINGS: json.dumps(given), **_OWN_ASSERTIONS},
                build_dir=build,
                test_dir=scratch,
                results_xml=str(results),
                log_file=log,
            )
        return _passed(results, log, f"{bench.rpartition('.')[2]} on {simulator} ({config})")


def settings() -> tuple[Config, dict[str, Any]]:
    """Inside a bench: the config, and `seed` with any extras that `launch` was given."""
    given = json.loads(os.environ[_SETTINGS])
    return Config.of(**given.pop("config")), given


def _build(verilog: str, top: str, simulator: str, flags: Sequence[str]) -> Path:
    arguments = list(flags)
    if simulator == "verilator":
        arguments += ["--no-public-flat-rw", "public.vlt", "-fno-dfg", "-Wno-lint"]

    def build(folder: Path) -> None:
        (folder / "top.v").write_text(verilog)
        only_the_ports = f'public_flat_rw -module "{top}" -port "*"\n'
        (folder / "public.vlt").write_text(shared_modules(verilog) + only_the_ports)
        try:
            get_runner(simulator).build(
                sources=[folder / "top.v"],
                hdl_toplevel=top,
                build_dir=folder,
                build_args=arguments,
                timescale=("1ns", "1ps"),
                log_file=folder / "build.log",
            )
        except (SystemExit, RuntimeError) as error:
            raise ToolError(f"{simulator} could not build {top}; see {folder}/build.log") from error

    tool = tools.find(SIMULATORS[simulator])
    # The simulator is linked against this copy of cocotb, so its place is part of the content.
    cocotb = version("cocotb"), get_runner.__code__.co_filename
    return cached("benches", [verilog, top, *arguments, str(tool), *cocotb], build)


@contextmanager
def _environment(simulator: str) -> Iterator[None]:
    """cocotb's runner takes its tools, and whether it is under pytest, from our own variables."""
    variables: Mapping[str, str] = tools.environment(SIMULATORS[simulator]) | _QUICK_BUILD
    with patch.dict(os.environ, variables):
        os.environ.pop("PYTEST_CURRENT_TEST", None)
        yield


def _passed(results: Path, log: Path, what: str) -> list[str]:
    cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    names = [case.attrib["name"] for case in cases]
    bad = ("failure", "error", "skipped")
    failed = [case.attrib["name"] for case in cases if any(each.tag in bad for each in case)]
    if failed or not cases:
        error = VerificationError(f"{what}: {', '.join(failed) or 'the whole bench'} failed")
        error.add_note(log.read_text(errors="replace")[-6000:] if log.exists() else "")
        raise error
    return names
