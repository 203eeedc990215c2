"""Writing results so that a failure never leaves half a file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from dstc_model.errors import InputError

StrPath: TypeAlias = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Refuse a destination now, rather than after a long run."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    if not path.parent.is_dir():
        raise InputError(f"{path}: the folder {path.parent} does not exist; create it first")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"{path}: the folder is not writable; choose another")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A scratch file, with the same suffix, that takes the place of `path` if all goes well."""
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        yield target  # a device or a pipe cannot be replaced
        return
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_folder(folder: StrPath, files: dict[str, str | bytes]) -> list[Path]:
    """Write finished files into a folder, which is made if need be."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; name a folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]
