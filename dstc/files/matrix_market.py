"""Matrix Market files, parsed by SciPy after the checks that it leaves out."""

import bz2
import gzip
import io
import re
import warnings
from math import isinf
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

from dstc_model.errors import DstcWarning, InputError
from dstc_model.workloads import Matrix

from .reading import check_shape, check_size

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}
_HEADER = re.compile(rb"(?:[ \t]*+(?:%[^\n]*+)?\n)*+[^\n]*+\n")
_WHOLE = rb"[-+]?\d++"
_REAL = rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:inf(?:inity)?|nan))"
_VALUES = {"pattern": [], "integer": [_WHOLE], "unsigned-integer": [_WHOLE], "complex": [_REAL] * 2}
_EXTREME = re.compile(rb"(?<![\d.])(?:[\d.]{200,}+(?:[eE]\S++)?|[\d.]++[eE]-?\d{3,})")
"""Any number that a double might not hold."""


def read_matrix_market(path: Path) -> Matrix:
    text = _content(path).removeprefix(b"\xef\xbb\xbf") + b"\n"
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    if text[:100].lower().split()[1:2] == [b"vector"]:
        raise InputError(f"{path}: holds a vector object; save it as a matrix of one column")
    check_shape(path, (rows, columns))
    if symmetry != "general":
        if rows != columns:
            raise InputError(f"{path}: is {symmetry} but {rows}x{columns}; correct its header")
        if layout == "array":
            entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    numbers = ([_WHOLE, _WHOLE] if layout == "coordinate" else []) + _VALUES.get(field, [_REAL])
    _check_entries(path, text, numbers, entries, f"{layout} {field}")
    text = text.replace(b"+", b"")  # which SciPy does not take before a number
    _check_range(path, text)
    matrix: Matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    if symmetry != "general" and layout == "coordinate":
        _check_one_triangle(path, matrix, entries, symmetry)
    return matrix


def _content(path: Path) -> bytes:
    """A packed file is measured first, so that one past the limit takes no memory."""
    if not (unpacker := _UNPACKERS.get(path.suffix.lower())):
        return path.read_bytes()
    with unpacker(path) as file:
        while file.read(1 << 20):
            check_size(path, file.tell())
        file.seek(0)
        return bytes(file.read())


def _check_entries(path: Path, text: bytes, numbers: list[bytes], entries: int, kind: str) -> None:
    """SciPy drops whatever follows a number, so it would read `1,5` and `1D3` as 1."""
    start = _end(_HEADER, text, 0)
    entry = rb"[ \t]++".join(numbers)
    end = _end(re.compile(rb"(?:[ \t]*+(?:%b)?[ \t]*+\n)*+" % entry), text, start)
    if end < len(text):
        found = text[end : end + 60].partition(b"\n")[0].decode(errors="replace").strip()
        remedy = (
            "move comments above the line of sizes"
            if found.startswith("%")
            else f"write {len(numbers)} plain number(s) a line, with a point for decimals"
        )
        raise InputError(
            f"{path}: line {_line(text, end)}, {found!r}, is not an entry of this {kind} matrix; "
            f"{remedy}"
        )
    lines = io.BytesIO(text)
    lines.seek(start)
    if (held := sum(not line.isspace() for line in lines)) != entries:
        raise InputError(
            f"{path}: holds {held:,} entries where its header claims {entries:,}; "
            "check that the file is complete"
        )


def _check_range(path: Path, text: bytes) -> None:
    """SciPy would read `1e400` as Inf and `1e-400` as 0, without a word."""
    lost = None
    for number in _EXTREME.finditer(text, _end(_HEADER, text, 0)):
        if isinf(value := float(number[0])):
            raise InputError(f"{_quoted(path, number)} overflows a double; scale the values down")
        if not value and re.match(rb"[0.]*[1-9]", number[0]):
            lost = lost or number
    if lost:
        message = f"{_quoted(path, lost)} rounds to zero in a double; scale the values up"
        warnings.warn(message, DstcWarning, stacklevel=2)


def _check_one_triangle(path: Path, matrix: Any, entries: int, symmetry: str) -> None:
    """SciPy appends each entry's mirror image, which would add to one that the file lists."""
    row, column = (axis[:entries].astype(np.int64) for axis in matrix.coords)
    side = matrix.shape[0]
    twice = np.intersect1d((row * side + column)[row > column], (column * side + row)[row < column])
    if len(twice):
        i, j = (int(each) + 1 for each in divmod(twice[0], side))
        raise InputError(
            f"{path}: is {symmetry} but lists an entry twice, at {i} {j} and at {j} {i}; "
            "keep one triangle, or write `general` in its header"
        )
    if symmetry == "skew-symmetric" and matrix.data[:entries][row == column].any():
        raise InputError(f"{path}: is {symmetry} but has values on its diagonal; remove them")


def _quoted(path: Path, number: re.Match[bytes]) -> str:
    return f"{path}: line {_line(number.string, number.start())}: {number[0][:40].decode()}"


def _line(text: bytes, offset: int) -> int:
    return text.count(b"\n", 0, offset) + 1


def _end(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
