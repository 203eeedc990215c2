"""Matrix Market files, parsed by SciPy after the checks that it leaves out."""

import bz2
import gzip
import io
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import scipy.io

from dstc_model.errors import InputError
from dstc_model.workloads import Matrix

from .reading import MAX_FILE_BYTES, check_shape, check_size

_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open}
_HEADER = re.compile(rb"(?:[ \t]*+(?:%[^\n]*+)?\r?\n)*+[^\n]*+\n")
_WHOLE = rb"-?\d++"
_REAL = rb"-?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:inf(?:inity)?|nan))"


def read_matrix_market(path: Path) -> Matrix:
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
        text = file.read(MAX_FILE_BYTES + 1)
    check_size(path, len(text))
    text = text.removeprefix(b"\xef\xbb\xbf") + b"\n"
    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    if text[:100].lower().split()[1:2] == [b"vector"]:
        raise InputError(f"{path}: holds a vector object; save it as a matrix of one column")
    check_shape(path, (rows, columns))
    if field == "complex":
        raise InputError(f"{path}: holds complex values; give real numbers")
    if symmetry != "general":
        if rows != columns:
            raise InputError(f"{path}: is {symmetry} but {rows}x{columns}; correct its header")
        if layout == "array":
            entries = rows * (rows - 1 if symmetry == "skew-symmetric" else rows + 1) // 2
    numbers = [_WHOLE, _WHOLE] if layout == "coordinate" else []
    if field != "pattern":
        numbers.append(_WHOLE if "integer" in field else _REAL)
    _check_entries(path, text, numbers, entries, f"{layout} {field}")
    matrix: Matrix = scipy.io.mmread(io.BytesIO(text), spmatrix=False)
    return matrix


def _check_entries(path: Path, text: bytes, numbers: list[bytes], entries: int, kind: str) -> None:
    """SciPy drops whatever follows a number, so it would read `1,5` and `1D3` as 1."""
    start = _end(_HEADER, text, 0)
    entry = rb"[ \t]++".join(numbers)
    end = _end(re.compile(rb"(?:[ \t]*+(?:%b)?[ \t\r]*+\n)*+" % entry), text, start)
    if end < len(text):
        line = text.count(b"\n", 0, end) + 1
        found = text[end : end + 60].partition(b"\n")[0].decode(errors="replace").strip()
        remedy = (
            "move comments above the line of sizes"
            if found.startswith("%")
            else f"write {len(numbers)} plain number(s) a line, with a point for decimals"
        )
        raise InputError(
            f"{path}: line {line}, {found!r}, is not an entry of this {kind} matrix; {remedy}"
        )
    lines = io.BytesIO(text)
    lines.seek(start)
    if (held := sum(not line.isspace() for line in lines)) != entries:
        raise InputError(
            f"{path}: holds {held:,} entries where its header claims {entries:,}; "
            "check that the file is complete"
        )


def _end(pattern: re.Pattern[bytes], text: bytes, start: int) -> int:
    match = pattern.match(text, start)
    return match.end() if match else start
