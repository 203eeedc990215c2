"""Refusing, before anything runs, a command that would write over its own files or others'."""

import os
from collections.abc import Hashable, Iterator, Mapping
from glob import escape
from pathlib import Path
from typing import Any

from dstc_model.errors import InputError

from .compiled import COMPILED_FILES, HOST, INDEX, OPERATIONS
from .inputs import files_behind, is_path
from .output import StrPath

JOB_FILES = "job.json", "image.bin", "program.s", "expected.bin"
"""What `--emit` writes into its folder, and for a network's later layers into numbered ones."""
_FOLDERS = {
    "compiled": ("dstc compile", COMPILED_FILES, (INDEX, OPERATIONS, HOST)),
    "emit": ("--emit", JOB_FILES, ("job.json", "program.s", "expected.bin")),
}
"""Who fills a folder, with which files, and those that tell such a folder. It may have lost one."""


def check_apart(inputs: Any, **outputs: StrPath | None) -> None:
    """`inputs` holds paths among other things, at any depth. `outputs` go by their options."""
    named = {option: Path(path) for option, path in outputs.items() if path is not None}
    if not named:
        return
    uses = {
        _identity(file): f"{file}, an input of this command"
        for path in _paths(inputs)
        for file in files_behind(path)
        if file.exists()
    }
    for option, path in named.items():
        written = {_identity(file): file for file in _written(option, path)}
        option = "output" if option == "compiled" else option.replace("_", "-")
        for identity, file in written.items():
            if use := uses.get(identity):
                raise InputError(f"{file}: --{option} would replace {use}; give it another name")
        uses |= {key: f"{file}, which --{option} writes" for key, file in written.items()}
    for option in named.keys() & _FOLDERS.keys():
        _check_own(option, _written(option, named[option]))


def _check_own(option: str, written: list[Path]) -> None:
    """Refuse to replace files in a folder that this command did not fill."""
    maker, names, signs = _FOLDERS[option]
    for file in written:
        lost = [name for name in signs if not (file.parent / name).is_file()]
        if file.name in names and os.path.lexists(file) and len(lost) > 1:
            raise InputError(
                f"{file}: would be replaced, in a folder that {maker} did not make; "
                "name another folder, or move that file"
            )


def _paths(given: Any) -> Iterator[StrPath]:
    if is_path(given):
        yield given
    elif isinstance(given, Mapping | list | tuple):
        for each in given.values() if isinstance(given, Mapping) else given:
            yield from _paths(each)


def _written(option: str, path: Path) -> list[Path]:
    """The files that an output replaces, with any existing ones of a network's later layers."""
    if option == "wave":
        return [path, *path.parent.glob(f"{escape(path.stem)}.*{escape(path.suffix)}")]
    if option == "compiled":
        return [path / name for name in COMPILED_FILES]
    if option == "emit":
        folders = [path, *(each for each in path.glob("*") if each.name.isdecimal())]
        files = (folder / name for folder in folders for name in JOB_FILES)
        return [*folders, *path.parents, *files]
    return [path]


def _identity(path: Path) -> Hashable:
    """A key that all names and links of one file share, even if it does not exist yet."""
    try:
        status = path.stat()
    except OSError:
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
