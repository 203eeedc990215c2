"""Running benches on a design that holds many mutants, to see which of those they catch."""

import json
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from dstc_model.config import Config
from dstc_model.errors import VerificationError
from dstc_verif import benches
from dstc_verif.benches.launch import launch
from dstc_verif.benches.suite import JOBS, MODULE_BENCH, MODULE_TESTS, TOP_BENCHES

from . import mutant_programs
from .faults import TOP, VERILATOR_FLAGS, Mutant, block_of

Killer = Callable[[Config, str, Mapping[int, Mutant], int], list[int]]
"""From the config, the Verilog, the mutants and the number of random jobs, to those killed."""
_AT_THE_PORTS = "accelerator", "registers", "master", "bursts"
_SOUND = 0
"""The number that selects no mutant."""
_TESTED_IN = {"counters": f"{TOP}_registers"}


def bench(module: str, prefix: str = "") -> Killer:
    """The cocotb tests of this bench whose names have this prefix."""
    return partial(_cocotb, f"{benches.__name__}.{module}", prefix)


def accelerator_benches(
    config: Config, verilog: str, mutants: Mapping[int, Mutant], jobs: int
) -> list[int]:
    """The quickest first: a block's own bench, the programs, and then the bench at the ports."""
    tops = {n: _TESTED_IN.get(fault.block, fault.module) for n, fault in mutants.items()}
    killed: list[int] = []
    for module in sorted(top for top in set(tops.values()) if block_of(top) in MODULE_TESTS):
        own = [n for n, top in tops.items() if top == module]
        prefix = MODULE_TESTS[block_of(module)]
        killed += _cocotb(MODULE_BENCH, prefix, config, verilog, own, jobs, module, "icarus")
    left = sorted(mutants.keys() - killed)
    killed += mutant_programs.killed(config, verilog, left, 2 * jobs, directed=jobs == JOBS)
    left = [n for n, fault in mutants.items() if n not in killed and fault.block in _AT_THE_PORTS]
    if jobs > JOBS and left:
        killed += _cocotb(TOP_BENCHES[config.top], "", config, verilog, left, jobs)
    return killed


def _cocotb(
    module: str,
    prefix: str,
    config: Config,
    verilog: str,
    mutants: Iterable[int],
    jobs: int,
    top: str = TOP,
    simulator: str = "verilator",
) -> list[int]:
    """The sound design comes last, to show that what a mutant leaves behind fails no test."""
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "killed.json")
        try:
            launch(
                f"{__package__}.mutant_bench",
                *(verilog, top, simulator, config),
                flags=VERILATOR_FLAGS if simulator == "verilator" else (),
                module=module,
                prefix=prefix,
                jobs=jobs,
                mutants=[*mutants, _SOUND],
                report=str(report),
            )
        except VerificationError:
            if not report.exists() or _SOUND in json.loads(report.read_text()):
                raise
        return list(json.loads(report.read_text()))
