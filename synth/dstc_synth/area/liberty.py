"""Cell libraries in the Liberty format."""

import gzip
import math
import os
import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from dstc_model.errors import InputError, ToolError
from dstc_synth import tools
from dstc_synth.export.flavour import Flavour
from dstc_synth.tools.cache import cached
from dstc_synth.tools.programs import Files, run_abc

from .generic_cells import generic_liberty
from .joining import joined

Liberty: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
"""A library's file, or its files."""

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
    r'|\b(area|direction|data_in|clock_gat\w+)\s*:\s*"?([^";\s]*)'
)
_ROLE = re.compile(r"clock_gate_(clock|enable|test|out)_pin")
_ABC_CELL = re.compile(r": (\S+) +\d+ +A = *(\S+) .* LD = *(\S+) ps +PD = *(\S+) ps +C = *(\S+) ff")


@dataclass
class Cell:
    name: str
    area: float = 0.0
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    flip_flop: bool = False
    latch_input: str = ""
    """If it holds a latch, that one's data pin."""
    clock_gate: bool = False
    """It passes the rising edges of a clock that rests low."""
    roles: dict[str, str] = field(default_factory=dict)
    """A clock gate's pins: `clock`, `enable`, `out` and perhaps `test`."""

    @property
    def latch(self) -> bool:
        return self.latch_input in self.inputs and not self.clock_gate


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
    paths: tuple[Path, ...]
    """The user's files. The generic library has none."""

    @property
    def real(self) -> bool:
        return bool(self.paths)

    @property
    def flip_flop(self) -> Cell:
        """The smallest."""
        return min((c for c in self.cells.values() if c.flip_flop), key=lambda cell: cell.area)

    def check(self, flavour: Flavour) -> None:
        """Raise unless it has the cells that this form of the Verilog needs."""
        if flavour.gated:
            self.clock_gate()
        if flavour is Flavour.LATCHED and not any(cell.latch for cell in self.cells.values()):
            raise InputError("the library has no latch; leave --latches out")

    def clock_gate(self) -> Cell:
        """The smallest, of those with a test pin if there are any.

        `dont_use` only keeps synthesis from inferring a cell, and the design names this one itself.
        """
        gates = [
            cell
            for cell in self.cells.values()
            if cell.clock_gate and cell.roles.keys() >= {"clock", "enable", "out"}
        ]
        if not gates:
            raise InputError(
                "the library has no integrated clock gate for rising edges; leave clock gating out"
            )
        return min(gates, key=lambda cell: ("test" not in cell.roles, cell.area))

    @property
    def files(self) -> Files:
        ports = f"set_driving_cell {self.inverter.name}\nset_load {LOAD_FF}\n"
        return {"cells.lib": self.file, "ports.constr": ports}


def library_paths(given: Liberty) -> tuple[Path, ...]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return tuple(map(Path, several or ()))


def load_library(given: Liberty) -> Library:
    """The library in one or more .lib or .lib.gz files, or else the generic one."""
    texts = {file: read_liberty(file) for file in library_paths(given)} or {
        Path(): generic_liberty()
    }
    path = " with ".join(map(str, texts))
    cells: dict[str, Cell] = {}
    for file, part in texts.items():
        more = _parse(part, file)
        if twice := cells.keys() & more.keys():
            raise InputError(
                f"{file}: {min(twice)} is in an earlier file too; give one corner only"
            )
        cells |= more
    text = joined(texts)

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
        paths=library_paths(given),
    )


def read_liberty(path: Path) -> str:
    """Its text, without comments."""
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


def _parse(text: str, path: Path) -> dict[str, Cell]:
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
                if not re.fullmatch(r"[\w\[\]:]*", name or "", re.ASCII):
                    raise InputError(f"{path}: the pin name {name!r} is not plain; rename it")
                pin = name
            case "direction", "input" if pin:
                cell.inputs.append(pin)
            case "direction", "output" if pin:
                cell.outputs.append(pin)
            case "ff", _:
                cell.flip_flop = True
            case "data_in", name:
                cell.latch_input = str(name).strip("()")
            case "clock_gating_integrated_cell", kind:
                cell.clock_gate = str(kind).startswith("latch_posedge")
            case attribute, "true" if role := _ROLE.fullmatch(attribute):
                cell.roles[role[1]] = pin
            case "area", number:
                if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,2})?", number or ""):
                    raise InputError(f"{path}: {cell.name}'s area {number!r} is no number; mend it")
                cell.area = float(number)
    return cells
