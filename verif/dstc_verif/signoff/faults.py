"""Seeded faults from Yosys's `mutate`: choosing them, building them in, proving one harmless."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from dstc_synth import tools

from . import MAP_BANKS
from .miter import Equivalence, same_outputs

TOP = "top"
VERILATOR_FLAGS = "-Wno-fatal", "--no-assert"
"""A fault may set two selects of a one-hot `case`, which must not end the simulator."""


@dataclass(frozen=True)
class Mutant:
    """One bit of one cell's port is stuck, inverted, or XORed with another, in every instance."""

    module: str
    command: str

    @property
    def block(self) -> str:
        return block_of(self.module)


def block_of(module: str) -> str:
    """Without its prefix and its parameters."""
    return re.sub(rf"^{TOP}_|__.*", "", module).replace("_", " ")


def _size(cells: Iterable[Any]) -> int:
    own = (cell["connections"].values() for cell in cells if cell["type"].startswith("$"))
    return sum(len(bits) for ports in own for bits in ports)


class FaultInjector:
    """Verilog whose top module is `TOP`, as word-level cells in `folder`."""

    def __init__(self, verilog: str, folder: Path) -> None:
        self._folder, self._verdict = folder, cache(self._prove)
        (folder / "design.v").write_text(verilog)
        script = f"read_verilog design.v; prep -top {TOP}; {MAP_BANKS}; opt -purge -mux_undef"
        script += "; setundef -zero; write_rtlil design.il; write_json design.json"
        tools.run("yosys", ["-q", "-p", script], folder)
        modules = re.findall(r"^module \\(\S+)$(.*?)^end$", self._read("design.il"), re.M | re.S)
        self._bodies = dict(modules)
        cells = json.loads(self._read("design.json"))["modules"]
        sizes = {name: _size(cells[name]["cells"].values()) for name, _ in modules}
        self.modules = {name: size for name, size in sizes.items() if size}
        """Those that hold any logic of their own, with the bits of all their cells' ports."""

    def faults(self, module: str, count: int, seed: int) -> list[Mutant]:
        """At most `count`. The clock is left alone."""
        self._yosys(f"mutate -list {2 * count} -seed {seed} -o faults.ys {module}/t:$*")
        lines = self._read("faults.ys").splitlines()
        commands = dict.fromkeys(re.sub(r" -(wire|wirebit|src) \S+", "", line) for line in lines)
        return [Mutant(module, each) for each in commands if "-port CLK" not in each][:count]

    def with_faults(self, faults: Sequence[Mutant]) -> str:
        """Verilog with one more input, `mutant`: 0 for no fault, and n for the nth."""
        width = len(faults).bit_length()
        commands = (f"{f.command} -ctrl mutant {width} {n}" for n, f in enumerate(faults, 1))
        self._yosys(*commands, "opt_clean -purge", "write_verilog -noattr mutants.v")
        return self._read("mutants.v")

    def harmless_in_block(self, fault: Mutant) -> bool:
        """Whether ABC proves that no sequence of inputs shows the fault at its module's outputs."""
        return self._verdict(fault, fault.module) is Equivalence.SAME

    def harmless_in_context(self, fault: Mutant) -> bool:
        """The same for a module around it. Where ABC runs out of time, no larger one is tried."""
        verdicts = (self._verdict(fault, s) for s in (fault.module, *self._around(fault.module)))
        return (
            next((v for v in verdicts if v is not Equivalence.DIFFERENT), None) is Equivalence.SAME
        )

    def _around(self, module: str) -> Iterator[str]:
        """Modules that hold every instance of `module`, from the inside outwards."""
        match [name for name, body in self._bodies.items() if f" cell \\{module} " in body]:
            case [parent]:
                if parent in self.modules:
                    yield parent
                yield from self._around(parent)
            case [_, *_]:
                yield TOP

    def _prove(self, fault: Mutant, scope: str) -> Equivalence:
        script = (
            f"{fault.command} -ctrl mutant 1 1",
            # Scratchpads become ports: they may answer anything, and must be asked the same.
            f"hierarchy -top {scope}; flatten; expose -evert t:$mem_v2",
            "techmap; dffunmap; setundef -zero -init; aigmap; opt_clean -purge",
            "write_aiger -zinit -ascii -symbols circuit.aag",
        )
        with tempfile.TemporaryDirectory(dir=self._folder) as own:  # proofs run side by side
            self._yosys(*script, inside=Path(own))
            circuit = Path(own, "circuit.aag").read_text()
        return same_outputs(circuit, switch="mutant")

    def _yosys(self, *commands: str, inside: Path | None = None) -> None:
        folder = inside or self._folder
        (folder / "script.ys").write_text("\n".join(commands))
        design = self._folder / "design.il"
        tools.run("yosys", ["-q", "-f", "rtlil", design, "-s", "script.ys"], folder)

    def _read(self, name: str) -> str:
        return (self._folder / name).read_text()
