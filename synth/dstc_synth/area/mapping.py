"""MappedLogic one block's logic to cells."""

import re
from dataclasses import dataclass
from pathlib import Path

from dstc_synth import tools
from dstc_synth.tools.cache import cached
from dstc_synth.tools.programs import longest_path_ns, run_abc

from .liberty import Library

MAX_FANOUT = 10
_SIZE = f"topo; buffer -p -N {MAX_FANOUT}; upsize; dnsize"
SCRIPTS = {
    "fast": f"dch; map; {_SIZE}",
    "small": f"dc2; dch; amap -m; {_SIZE}",
    "decoded": f"amap -m; {_SIZE}",  # restructuring would undo the word lines
}


@dataclass(frozen=True)
class MappedLogic:
    script: str
    gates: str
    """BLIF `.gate` lines, with nets `{i[N]}` and `{o[N]}` at the edge and `{at}N` inside."""
    area: float
    delay_ns: float


def map_logic(logic: str, script: str, library: Library) -> MappedLogic:
    """Map BLIF with the script of that name."""
    if not logic:
        return MappedLogic(script, "", 0.0, 0.0)
    commands = ["read_blif logic.blif", "strash", SCRIPTS[script], "stime", "write_blif gates.blif"]

    def build(folder: Path) -> None:
        (folder / "logic.blif").write_text(logic)
        (folder / "abc.log").write_text(run_abc(library.enter(folder) + commands, folder))
        (folder / "logic.blif").unlink()

    inputs = [logic, *commands, library.folder.name, tools.find("yosys").version]
    folder = cached("mapping", inputs, build)
    gates = read_gates(folder / "gates.blif")
    cells = (library.cells.get(gate.split()[1]) for gate in gates)  # constants are not cells
    text = re.sub(r"=([io])(\d+)", r"={\1[\2]}", "\n".join(gates)).replace("=new_n", "={at}")
    return MappedLogic(
        script=script,
        gates=text,
        area=sum(cell.area for cell in cells if cell),
        delay_ns=longest_path_ns((folder / "abc.log").read_text()),
    )


def read_gates(path: Path) -> list[str]:
    """The `.gate` lines of a BLIF file."""
    lines = path.read_text().replace("\\\n", "").splitlines()
    return [" ".join(line.split()) for line in lines if line.startswith(".gate")]
