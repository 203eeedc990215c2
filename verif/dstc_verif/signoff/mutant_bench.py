"""Inside a simulator: runs another bench's tests on each mutant in turn, until one fails."""

import json
from importlib import import_module
from pathlib import Path
from typing import Any

import cocotb

from dstc_verif.benches.launch import settings

_extras = settings()[1]
_tests = [
    test
    for name, each in vars(import_module(_extras["module"])).items()
    if name.startswith(_extras["prefix"]) and hasattr(each, "generate_tests")
    for test in each.generate_tests()
]
_killed: set[int] = set()


# Each pair is a test of its own, so that cocotb stops the clock and the drivers in between.
@cocotb.test()
@cocotb.parametrize(mutant=_extras["mutants"], number=range(len(_tests)))
async def attempt(dut: Any, mutant: int, number: int) -> None:
    if mutant in _killed:
        return
    dut.mutant.value, test = mutant, _tests[number]
    _killed.add(mutant)  # a failure in another task, such as an AXI agent's, raises nothing here
    await test.func(dut, *test.args, **test.kwargs)
    _killed.remove(mutant)


@cocotb.test()
async def report(dut: Any) -> None:
    Path(_extras["report"]).write_text(json.dumps(sorted(_killed)))
