"""Seeded faults from Yosys's `mutate`: choosing them, building them in, proving one harmless."""

import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dstc_model.errors import ToolError
from dstc_synth import tools
from dstc_synth.tools.programs import run_abc

from . import MAP_BANKS

TOP = "top"
PROOF_SECONDS = 8
"""Of processor time. A fault that needs more stays unproved."""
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


class Design:
    """Verilog whose top module is `TOP`, as word-level cells in `folder`."""

    def __init__(self, verilog: str, folder: Path) -> None:
        self._folder = folder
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
        return self._same_outputs(fault, fault.module)

    def harmless_in_context(self, fault: Mutant) -> bool:
        """The same for any module around it, which is slower to prove."""
        return any(self._same_outputs(fault, scope) for scope in self._around(fault.module))

    def _around(self, module: str) -> Iterator[str]:
        """Modules that hold every instance of `module`, from the inside outwards."""
        match [name for name, body in self._bodies.items() if f" cell \\{module} " in body]:
            case [parent]:
                if parent in self.modules:
                    yield parent
                yield from self._around(parent)
            case [_, *_]:
                yield TOP

    def _same_outputs(self, fault: Mutant, scope: str) -> bool:
        def copy(name: str, change: str) -> str:
            # Scratchpads become ports: they may answer anything, and must be asked the same.
            flat = f"hierarchy -top {scope}; flatten; expose -evert t:$mem_v2; rename -top {name}"
            return f"design -load design; {change}; {flat}; design -stash {name}"

        script = (
            *("design -save design", copy("good", "check"), copy("bad", fault.command)),
            *(f"design -copy-from {name} {name}" for name in ("good", "bad")),
            "miter -equiv -flatten good bad miter; hierarchy -top miter",
            "techmap; dffunmap; setundef -zero -init; aigmap; opt_clean",
            "write_aiger -zinit miter.aig",
        )
        with tempfile.TemporaryDirectory(dir=self._folder) as own:  # proofs run side by side
            try:  # Yosys refuses a few miters, and ABC's own limit covers only its last engine
                self._yosys(*script, inside=Path(own))
                log = run_abc(["read miter.aig", "dprove -j -V 0"], Path(own), PROOF_SECONDS)
            except ToolError:
                return False
        # ABC words its verdict in one way with flip-flops, and in another without.
        return bool(re.search(r"^(Networks are equivalent|UNSATISFIABLE)", log, re.M))

    def _yosys(self, *commands: str, inside: Path | None = None) -> None:
        folder = inside or self._folder
        (folder / "script.ys").write_text("\n".join(commands))
        design = self._folder / "design.il"
        tools.run("yosys", ["-q", "-f", "rtlil", design, "-s", "script.ys"], folder)

    def _read(self, name: str) -> str:
        return (self._folder / name).read_text()
