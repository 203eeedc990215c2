"""What all readers share: the limit on size, and one line for a file that cannot be parsed."""

import json
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from math import prod
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from dstc_model.errors import InputError
from dstc_model.workloads import MAX_DIMENSION, Array, dimensions

from .output import StrPath

MAX_FILE_BYTES = 1 << 32
"""Of a file's content, unpacked."""

# How NumPy, SciPy and the decompressors report damage. A header that claims an absurd size fails
# to allocate; one that claims merely too much costs nothing, as the pages are never touched.
_DAMAGE = (
    ArithmeticError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TokenError,
    TypeError,
    ValueError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def parsing(
    path: Path, kind: str, *also: type[Exception], limit: int | None = MAX_FILE_BYTES
) -> Iterator[None]:
    """Turn a library's complaint about `path`, which should be `kind`, into an InputError."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}; give the path of {kind}")
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: is empty; give {kind}")
    check_size(path, size, limit or size)
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path}: permission denied; make the file readable") from None
    except MemoryError:
        raise InputError(f"{path}: does not fit in this machine's memory; split it") from None
    except damage as error:
        raise InputError(
            f"{path}: cannot be read as {kind} ({brief(error)}); "
            "check its format, and that it is complete"
        ) from None


def brief(error: Exception) -> str:
    """A library's message, cut to fit one line."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


@contextmanager
def naming(path: StrPath) -> Iterator[None]:
    """Put the file's name before what is found wrong with its content."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def read_json(path: Path, kind: str, limit: int, newest: int, remedy: str) -> dict[str, Any]:
    """An object whose "version" is from 1 to `newest`. `remedy` is for a file that has none."""
    with parsing(path, f"{kind} in JSON", limit=limit):
        stored = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    version = stored.get("version") if isinstance(stored, dict) else None
    if type(version) is not int or version < 1:
        raise InputError(f'{path}: has no whole number from 1 as "version"; {remedy}')
    check_version(path, version, newest)
    return dict(stored)


def check_version(path: StrPath, version: Any, newest: int) -> None:
    if version not in range(1, newest + 1):
        raise InputError(
            f"{path}: is of version {version}, and this dstc reads {newest}; upgrade dstc"
        )


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object."""
    if len(fields := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return fields


def check_size(path: Path, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path}: holds more than the limit of {limit:,} bytes; split it")


def check_shape(path: Path, shape: tuple[int, ...], least: int = 1) -> None:
    if not all(least <= side <= MAX_DIMENSION for side in shape):
        raise InputError(
            f"{path}: claims to be {dimensions(shape)}; give sides from 1 to {MAX_DIMENSION:,}"
        )


def read_numpy(path: Path, file: IO[bytes], size: int) -> Array:
    """An array in NumPy's format, of `size` bytes. Its header is checked before allocating."""
    npy = np.lib.format
    short = npy.read_magic(file) == (1, 0)
    shape, _, kind = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(file)
    if not kind.hasobject and prod(shape) * kind.itemsize > size:
        raise ValueError(f"it claims to be {dimensions(shape)} of {kind}, in {size:,} bytes")
    if len(shape) > 1:  # a sparse matrix's entries may be more
        check_shape(path, shape, least=0)
    file.seek(0)
    return npy.read_array(file)


def read_archive(path: Path, only: Collection[str] = ()) -> dict[str, Array]:
    """The arrays of a NumPy .npz file by name, or only some. Call it under `parsing`."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        arrays = {}
        for member in archive.infolist():
            name = member.filename.removesuffix(".npy")
            if not only or name.lower() in only:
                with archive.open(member) as file:
                    arrays[name] = read_numpy(path, file, member.file_size)
        return arrays
