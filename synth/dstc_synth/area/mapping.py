"""Mapping one block's logic to cells."""

import re
from dataclasses import dataclass
from pathlib import Path

from dstc_synth.tools.programs import abc_arguments, run_cached

from .liberty import ABC_SETUP, Library

MAX_FANOUT = 10
_SIZE = f"topo; buffer -p -N {MAX_FANOUT}; upsize; dnsize"
SCRIPTS = {
    "fast": f"dch; map; {_SIZE}",
    "small": f"dc2; dch; amap -m; {_SIZE}",
    "decoded": f"amap -m; {_SIZE}",  # restructuring would undo the word lines
}


@dataclass(frozen=True)
class MappedLogic:
    gates: str
    """BLIF `.gate` lines, with nets `{i[N]}` and `{o[N]}` at the edge and `{at}N` inside."""
    area: float
    delay_ns: float


def map_logic(logic: str, script: str, library: Library) -> MappedLogic:
    """Map BLIF with the script of that name."""
    if not logic:
        return MappedLogic("", 0.0, 0.0)
    commands = f"read_blif logic.blif; strash; {SCRIPTS[script]}; stime; write_blif gates.blif"
    files = {"logic.blif": logic, **library.files}
    folder = run_cached("mapping", "yosys-abc", abc_arguments(ABC_SETUP, commands), files)
    gates = read_gates(folder / "gates.blif")
    cells = (library.cells.get(gate.split()[1]) for gate in gates)  # constants are not cells
    text = re.sub(r"=([io])(\d+)", r"={\1[\2]}", "\n".join(gates)).replace("=new_n", "={at}")
    area = sum(cell.area for cell in cells if cell)
    return MappedLogic(text, area, longest_path_ns(folder))


def longest_path_ns(folder: Path) -> float:
    """The delay that ABC's last `stime` printed."""
    return float(re.findall(r"Delay = *([\d.]+) ps", (folder / "log").read_text())[-1]) / 1000


def read_gates(path: Path) -> list[str]:
    """The `.gate` lines of a BLIF file."""
    lines = path.read_text().replace("\\\n", "").splitlines()
    return [" ".join(line.split()) for line in lines if line.startswith(".gate")]
