"""SCALE-Sim topology files: a table of layer sizes, for which operands are made up."""

import csv
import io
import re
from dataclasses import dataclass, replace
from itertools import zip_longest
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dstc.files.arrays import made_up_values
from dstc.files.output import StrPath
from dstc.files.reading import check_size, parsing
from dstc_model.config.operand_types import DType
from dstc_model.errors import InputError
from dstc_model.pruning import Structured, parse_pruning, prune
from dstc_model.workloads import MAX_DIMENSION, Array, Conv, Gemm, Workload, dimensions

MAX_TOPOLOGY_BYTES = 1 << 22
MAX_OPERAND_ELEMENTS = 1 << 30

_GEMM = ("M", "N", "K")
_CONV = (
    "IFMAP Height",
    "IFMAP Width",
    "Filter Height",
    "Filter Width",
    "Channels",
    "Num Filter",
    "Strides",
)
_NAME, _BATCH, _SPARSITY = "Layer name", "Batch Size", "Sparsity"
_SIZES = re.compile(r"\d\W++\d++\W++\d")
"""Three numbers in a row, as every layer has."""
_WORD = re.compile(r"(?!(?<=\d)[eE])[^\W\d_]")
"""A letter, other than an exponent's."""


@dataclass(frozen=True)
class TopologyRow:
    name: str
    line: int
    sizes: dict[str, int]
    """By the column's heading in SCALE-Sim."""
    pattern: Structured | None

    def outline(self) -> Workload:
        """The workload with operands that take no memory. Making it checks the sizes."""
        if _GEMM[0] in self.sizes:
            m, n, k = (self.sizes[column] for column in _GEMM)
            return Gemm(_blank(m, k), _blank(k, n))
        height, width, rows, columns, channels, filters, stride = map(self.sizes.__getitem__, _CONV)
        if rows > height or columns > width:
            raise InputError(
                f"the {rows}x{columns} filter overhangs the {height}x{width} input; "
                "count the padding in the input's size"
            )
        # Two rules of SCALE-Sim: a name with DP is depthwise, and the output's size is rounded up.
        groups = channels if "DP" in self.name else 1
        return Conv(
            _blank(self.sizes.get(_BATCH, 1), channels, height, width),
            _blank(filters * groups, channels // groups, rows, columns),
            stride=(stride, stride),
            padding=(0, 0, (rows - height) % stride, (columns - width) % stride),
            groups=groups,
        )

    def workload(self, density: tuple[float, float], dtype: DType, seed: int) -> Workload:
        random = np.random.default_rng(seed)

        def draw(shape: tuple[int, ...], share: float, kind: np.dtype[Any]) -> Array:
            values = np.empty(shape, kind)
            for part in np.array_split(values.reshape(-1), 1 + values.size // 2**20):
                part[:] = made_up_values(random, part.size) * (random.random(part.size) < share)
            return values

        made = self.outline()
        first, second = map(draw, (each.shape for each in made.operands), density, dtype.sides)
        made = Gemm(first, second) if isinstance(made, Gemm) else replace(made, x=first, w=second)
        return prune(made, self.pattern) if self.pattern else made


@dataclass(frozen=True)
class Topology:
    layers: list[TopologyRow]
    notes: list[str]
    """What the file holds that was passed over."""


def read_topology(path: StrPath) -> Topology:
    path = Path(path)
    with parsing(path, "a topology table in UTF-8", csv.Error):
        check_size(path, path.stat().st_size, MAX_TOPOLOGY_BYTES)
        text = path.read_text(encoding="utf-8-sig")
        rows = max(
            (_split(text, separator) for separator in ",\t;"),
            key=lambda rows: sum(len(cells) > len(_GEMM) for cells in rows.values()),
        )
    _check_quotes(path, rows)
    layers, notes = [], list[str]()
    header_line, columns = _find_header(path, rows, notes)
    known = (*((*_CONV, _BATCH) if set(columns) >= set(_CONV) else _GEMM), _NAME, _SPARSITY, "")
    if ignored := [column for column in columns if column not in known]:
        notes.append(f"ignored the column(s) {', '.join(ignored)}")
    remarked = []
    for line, cells in rows.items():
        if line <= header_line or cells == rows.get(header_line):
            continue
        if _is_remark(cells):
            notes.append(f"line {line}, {cells[0][:40]!r}, was not taken for a layer")
            continue
        if (bare := _without_remarks(cells, columns, known)) != cells:
            remarked.append(line)
        try:
            layers.append(_layer(line, bare, columns, known))
        except InputError as error:
            raise InputError(f"{path}: line {line}: {error}") from None
    if remarked:
        notes.append(f"ignored a remark on {len(remarked)} line(s), from line {remarked[0]}")
    if not layers:
        raise InputError(f"{path}: lists no layers; add one a line below the header")
    return Topology(layers, notes)


def _split(text: str, separator: str) -> dict[int, list[str]]:
    """The rows that hold something, by first line, without padding or trailing separators."""
    rows, line = {}, 1
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows[line] = cells
        line = reader.line_num + 1
    return rows


def _check_quotes(path: Path, rows: dict[int, list[str]]) -> None:
    """A quoted cell may run over several lines, but not over a layer's."""
    for line, cells in rows.items():
        if any(_SIZES.search(cell.partition("\n")[2]) for cell in cells):
            raise InputError(
                f'{path}: line {line} opens a quote (") that takes in the rows below; '
                "close it on that line, or remove it"
            )


def _find_header(path: Path, rows: dict[int, list[str]], notes: list[str]) -> tuple[int, list[str]]:
    """The header's line, or 0 if there is none, and what each column holds."""
    headings = {_key(heading): heading for heading in (*_GEMM, *_CONV, _NAME, _BATCH, _SPARSITY)}
    headings |= {"layer": _NAME, "name": _NAME, "batch": _BATCH}
    for line, cells in rows.items():
        columns = [headings.get(_key(cell), cell) for cell in cells]
        if by_position := _mended(columns):
            notes.append(
                f"line {line} repeats a heading, so its columns were read in SCALE-Sim's order"
            )
            columns = by_position
        if set(columns) >= set(_CONV) or set(columns) >= set(_GEMM):
            if twice := [each for each in headings.values() if columns.count(each) > 1]:
                raise InputError(f"{path}: line {line} has {twice[0]} twice; remove one column")
            if _NAME not in columns and columns[0] not in headings.values():
                columns[0] = _NAME
            return line, columns
    first = next((cells for cells in rows.values() if not _is_remark(cells)), [])
    for form in (_CONV, _GEMM):
        bare = _without_remarks(first, [_NAME, *form], form)
        if sum(cell.isdecimal() for cell in bare[1:]) == len(form):
            return 0, [_NAME, *form]
    raise InputError(
        f"{path}: has no header of a topology; start it with `Layer, {', '.join(_GEMM)}` "
        f"or `{_NAME}, {', '.join(_CONV)}`"
    )


def _mended(columns: list[str]) -> list[str] | None:
    """SCALE-Sim's header, if this is that but for headings that repeat in the place of others."""
    for form in (_CONV, _GEMM):
        found = dict(zip(form, columns[1:], strict=False))
        wrong = [due for due in form if found.get(due) != due]
        repeats = (due in found and found.get(found[due]) == found[due] for due in wrong)
        if wrong and all(repeats) and set(wrong).isdisjoint(columns):
            return [columns[0], *form, *columns[1 + len(form) :]]
    return None


def _without_remarks(cells: list[str], columns: list[str], known: tuple[str, ...]) -> list[str]:
    """From the last size on, a `#` ends the row, and words under no heading are dropped."""
    last = max(columns.index(size) for size in (*_CONV, *_GEMM) if size in known)
    kept = cells[:last]
    for cell, column in zip_longest(cells[last:], columns[last : len(cells)], fillvalue=""):
        holds_numbers = not column or (column in known and column != _NAME)
        value, ends, _ = cell.partition("#") if holds_numbers else (cell, "", "")
        kept.append("" if not column and _WORD.search(value) else value.strip())
        if ends:
            break
    return kept


def _is_remark(cells: list[str]) -> bool:
    """A comment, a title, or a spreadsheet's sum of the rows above."""
    title = len(cells) == 1 and not _SIZES.search(cells[0])
    return title or cells[0].startswith("#") or _key(cells[0]) == "total"


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower()).removesuffix("s")


def _layer(line: int, cells: list[str], columns: list[str], known: tuple[str, ...]) -> TopologyRow:
    row = dict.fromkeys(columns, "")
    for index, cell in enumerate(cells):
        if index < len(columns) and columns[index]:
            row[columns[index]] = cell
        elif ":" in cell and _SPARSITY not in row:
            row[_SPARSITY] = cell
        elif cell:
            raise InputError(
                f"{cell!r} stands in column {index + 1}, which has no heading; "
                f"remove it, or name the column {_SPARSITY} or {_BATCH}"
            )
    sizes = {
        column: _size(column, cell)
        for column, cell in row.items()
        if column in known and column not in (_NAME, _SPARSITY, "") and (cell or column != _BATCH)
    }
    pattern = parse_pruning(row[_SPARSITY]) if ":" in row.get(_SPARSITY, "") else None
    if row.get(_SPARSITY) and not isinstance(pattern, Structured):
        raise InputError(f"{_SPARSITY} is {row[_SPARSITY]!r}; write it as N:M, as in 2:4")
    assert isinstance(pattern, Structured | None)
    return TopologyRow(row.get(_NAME) or f"line {line}", line, sizes, pattern)


def _size(column: str, cell: str) -> int:
    # Spreadsheets write 64 as 64.0 or 6.4E+01, but 1.000 may be a thousand.
    plain = re.fullmatch(r"\+?\d+([.,]00?|(\.\d+)?[eE]\+?\d+)?", cell)
    size = float(cell.replace(",", ".")) if plain else 0.0
    if not (1 <= size <= MAX_DIMENSION and size.is_integer()):
        found = repr(cell[:40]) if cell else "missing"
        raise InputError(f"{column} is {found}; give a whole number from 1 to {MAX_DIMENSION}")
    return int(size)


def _blank(*shape: int) -> Array:
    if prod(shape) > MAX_OPERAND_ELEMENTS:
        raise InputError(
            f"an operand would be {dimensions(shape)}, past the limit of "
            f"{MAX_OPERAND_ELEMENTS} elements; split the layer"
        )
    return np.broadcast_to(np.int8(0), shape)
