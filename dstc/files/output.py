"""Writing results so that a failure never leaves half a file."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from dstc_model.errors import InputError

StrPath: TypeAlias = str | os.PathLike[str]


def check_writable(path: StrPath) -> None:
    """Refuse a destination now, rather than after a long run."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file")
    folder = Path(os.path.realpath(path)).parent if path.is_symlink() else path.parent
    if not folder.is_dir():
        raise InputError(f"{path}: the folder {folder} does not exist; create it first")
    if path.is_symlink() and Path(os.path.realpath(path)).is_symlink():
        raise InputError(f"{path}: is a loop of symbolic links; remove it")
    if not os.access(folder, os.W_OK) and (path.is_file() or not path.exists()):
        raise InputError(f"{path}: the folder is not writable; choose another")


def check_folder(folder: StrPath) -> None:
    """Refuse a folder that cannot be written. It need not exist yet."""
    nearest = next(each for each in (Path(folder), *Path(folder).parents) if each.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file; name a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: the folder is not writable; choose another")


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """A scratch file, with the same suffix, that takes the place of `path` if all goes well.

    It gets the permissions of the file that it replaces, and otherwise those of the umask.
    """
    check_writable(path)
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        yield target  # a device or a pipe cannot be replaced
        return
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    old = target.stat() if target.exists() else None
    try:
        if old:
            scratch.touch(0o600)  # the old file may be private
        yield scratch
        if old:
            _inherit(scratch, old)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def _inherit(path: Path, old: os.stat_result) -> None:
    with suppress(OSError):  # not every user may give a file away, nor every disk tell
        os.chown(path, -1, old.st_gid)
        os.chown(path, old.st_uid, -1)
    with suppress(PermissionError):
        path.chmod(old.st_mode & 0o777)


def make_folder(folder: StrPath) -> Path:
    check_folder(folder := Path(folder))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def write_folder(folder: StrPath, files: Mapping[str, str | bytes]) -> list[Path]:
    """Write finished files into a folder, which is made if need be."""
    folder = make_folder(folder)
    for name, content in files.items():
        with replacing(folder / name) as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    return [folder / name for name in files]
