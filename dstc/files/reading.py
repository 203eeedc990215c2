"""What all readers share: the limit on size, and one line for a file that cannot be parsed."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np

from dstc_model.errors import InputError
from dstc_model.workloads import MAX_DIMENSION, Array, dimensions

MAX_FILE_BYTES = 1 << 32
"""Of a file's content, unpacked."""

# How NumPy, SciPy and the decompressors report damage. A header that claims an absurd size fails
# to allocate; one that claims merely too much costs nothing, as the pages are never touched.
_DAMAGE = (
    ArithmeticError,
    EOFError,
    LookupError,
    MemoryError,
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
def parsing(path: Path, kind: str, *also: type[Exception]) -> Iterator[None]:
    """Turn a library's complaint about `path`, which should be `kind`, into an InputError."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "no such file"
        raise InputError(f"{path}: {cause}; give the path of {kind}")
    if not (size := path.stat().st_size):
        raise InputError(f"{path}: is empty; give {kind}")
    check_size(path, size)
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *also)
    try:
        yield
    except InputError:
        raise
    except PermissionError:
        raise InputError(f"{path}: permission denied; make the file readable") from None
    except damage as error:
        raise InputError(
            f"{path}: cannot be read as {kind} ({brief(error)}); "
            "check its format, and that it is complete"
        ) from None


def brief(error: Exception) -> str:
    """A library's message, cut to fit one line."""
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__


def check_size(path: Path, size: int, limit: int = MAX_FILE_BYTES) -> None:
    if size > limit:
        raise InputError(f"{path}: holds more than the limit of {limit:,} bytes; split it")


def check_shape(path: Path, shape: tuple[int, ...]) -> None:
    if not all(1 <= side <= MAX_DIMENSION for side in shape):
        raise InputError(
            f"{path}: claims to be {dimensions(shape)}; give sides from 1 to {MAX_DIMENSION:,}"
        )


def read_archive(path: Path) -> dict[str, Array]:
    """The arrays of a NumPy .npz file, by name. Call it under `parsing`."""
    with zipfile.ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()))
        arrays = {}
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = np.lib.format.read_array(member)
        return arrays
