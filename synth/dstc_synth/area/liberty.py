"""Cell libraries in the Liberty format."""

import gzip
import math
import re
import zlib
from dataclasses import dataclass, field
from pathlib import Path

from dstc_model.errors import InputError, ToolError
from dstc_synth import tools
from dstc_synth.tools.cache import cached
from dstc_synth.tools.programs import Files, run_abc

from .generic_cells import generic_liberty

MAX_BYTES = 2**30
DONT_USE = ("*lpflow*", "*probe*")
"""sky130 does not mark its power-gating and probing cells as unfit for logic."""
LOAD_FF = 10
"""The load on a net that leaves the logic: for a port, or for flip-flops."""
BUFFER_LOAD_FF = 50

_READ = "read_lib " + "".join(f"-X {pattern} " for pattern in DONT_USE)
ABC_SETUP = _READ + "cells.lib; read_constr ports.constr"
"""The commands that load a library's `files` into ABC."""
_STATEMENT = re.compile(
    r'\b(cell|pin|ff|test_cell)\s*\(\s*"?([^"(),\s]*)'
    r'|\b(area|direction|clock_gating_integrated_cell)\s*:\s*"?([^";\s]*)'
)
_ABC_CELL = re.compile(r": (\S+) +\d+ +A = *(\S+) .* LD = *(\S+) ps +PD = *(\S+) ps +C = *(\S+) ff")


@dataclass
class Cell:
    name: str
    area: float = 0.0
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    flip_flop: bool = False
    clock_gate: bool = False


@dataclass(frozen=True)
class Library:
    """A checked library."""

    file: Path
    """Its copy in the cache."""
    cells: dict[str, Cell]
    inverter: Cell
    """The smallest. It stands in for whatever drives a block's inputs."""
    buffer: Cell
    """The best at driving many pins."""
    nand2: Cell
    """The smallest: one gate equivalent."""
    real: bool

    def check(self, clock_gating: bool) -> None:
        if clock_gating and not any(cell.clock_gate for cell in self.cells.values()):
            raise InputError("the library has no integrated clock gate; leave clock gating out")

    @property
    def files(self) -> Files:
        ports = f"set_driving_cell {self.inverter.name}\nset_load {LOAD_FF}\n"
        return {"cells.lib": self.file, "ports.constr": ports}


def load_library(path: Path | None) -> Library:
    """The library in a .lib or .lib.gz file, or else the generic one."""
    text = _read(path) if path else generic_liberty()
    cells = _parse(text, path)

    def survey(folder: Path) -> None:
        (folder / "cells.lib").write_text(text, "latin-1")
        try:
            classes = run_abc([_READ + "cells.lib", "print_lib"], folder)
        except ToolError as error:
            raise InputError(f"{path}: {error}; give a whole library, with delay tables") from None
        (folder / "classes.txt").write_text(classes)

    folder = cached("liberty", [text, _READ, tools.find("yosys").version], survey)
    classes = (folder / "classes.txt").read_text().split("\nClass ")

    def sizes(function: str, kind: str) -> dict[str, tuple[float, float]]:
        """The area, and the delay under a heavy load, of each cell with this function."""
        found = {
            name: (float(area), float(fixed) + float(slope) * BUFFER_LOAD_FF / (float(pin) or 1))
            for members in classes
            if members.partition("\n")[0].rstrip().endswith(f"F = {function}")
            for name, area, slope, fixed, pin in _ABC_CELL.findall(members)
            if name in cells and cells[name].area > 0 and math.isfinite(float(slope))
        }
        if not found:
            raise InputError(f"{path}: has no {kind} with an area and delays; give a whole library")
        return found

    inverters = sizes("(!a)", "inverter")
    buffers = sizes("(a)", "buffer")
    nands = sizes("!(b*a)", "two-input NAND")
    if not any(cell.flip_flop for cell in cells.values()):
        raise InputError(f"{path}: has no flip-flop; give a whole library")
    return Library(
        folder / "cells.lib",
        cells,
        inverter=cells[min(inverters, key=lambda name: (inverters[name][0], -inverters[name][1]))],
        buffer=cells[min(buffers, key=lambda name: buffers[name][0] * buffers[name][1] ** 2)],
        nand2=cells[min(nands, key=nands.__getitem__)],
        real=path is not None,
    )


def _read(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: {cause}; give a Liberty file, .lib or .lib.gz") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path}: holds over {MAX_BYTES >> 20} MiB; give a smaller library")
    text = content.removeprefix(b"\xef\xbb\xbf").decode("latin-1").replace("\r\n", "\n")
    return re.sub(r"/\*.*?(?:\*/|\Z)", " ", text, flags=re.DOTALL)


def _parse(text: str, path: Path | None) -> dict[str, Cell]:
    """Each cell's area, pins and kind. Functions and delays are left to Yosys and ABC."""
    if not re.search(r"^\s*library\s*\(", text, re.MULTILINE):
        raise InputError(f"{path}: has no `library` group; give a Liberty file, .lib or .lib.gz")
    if text.count("{") != text.count("}"):
        raise InputError(f"{path}: its braces do not pair, as if cut short; get a whole copy")
    cells: dict[str, Cell] = {}
    cell, pin = Cell(""), ""
    for match in _STATEMENT.finditer(text):
        match match[1] or match[3], match[2] or match[4]:
            case "cell", name:
                # Names go into the tools' scripts and netlists.
                if not re.fullmatch(r"[A-Za-z_]\w*", name or "", re.ASCII):
                    raise InputError(f"{path}: the cell name {name!r} is not plain; rename it")
                cell, pin = cells.setdefault(name, Cell(name)), ""
            case "test_cell", _:
                cell = Cell("")  # repeats the pins
            case "pin", name:
                pin = name
            case "direction", "input" if pin:
                cell.inputs.append(pin)
            case "direction", "output" if pin:
                cell.outputs.append(pin)
            case "ff", _:
                cell.flip_flop = True
            case "clock_gating_integrated_cell", _:
                cell.clock_gate = True
            case "area", number:
                if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", number or ""):
                    raise InputError(f"{path}: {cell.name}'s area {number!r} is no number; mend it")
                cell.area = float(number)
    return cells
