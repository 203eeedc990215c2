"""The user's cache: tools and builds, named by content and safe under concurrent runs."""

import hashlib
import io
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

Step = Callable[[Path], None]
"""Work on the files in a folder."""


def cache_root() -> Path:
    return Path(os.environ.get("DSTC_CACHE") or user_cache_path("dstc")).absolute()


def cached(kind: str, inputs: Iterable[str | Path], build: Step) -> Path:
    """The folder that `build` fills from `inputs`. It runs once, however many processes ask."""
    folder = cache_root() / kind / digest(*inputs)
    done = folder / ".done"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
            folder.mkdir()
            build(folder)
            done.touch()
    return folder


def digest(*inputs: str | Path) -> str:
    """A name for these texts and for what these files hold, wherever they lie."""
    whole = hashlib.sha256()
    for each in inputs:
        with each.open("rb") if isinstance(each, Path) else io.BytesIO(each.encode()) as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:24]


def source_files(module: str) -> list[Path]:
    """A module's file, or all the code of a package but its tests. Nothing is imported."""
    top, *inner = module.split(".")
    if loaded := getattr(sys.modules.get(module), "__file__", None):
        place = Path(loaded.removesuffix("__init__.py"))
    elif spec := find_spec(top):
        place = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])), *inner)
    else:
        raise ModuleNotFoundError(f"No module named {top!r}")
    if not place.is_dir():
        return [place.with_suffix(".py")]
    code = (file for file in place.rglob("*") if file.suffix in (".py", ".cpp", ".h"))
    return sorted(file for file in code if not file.is_relative_to(place / "tests"))
