"""The user's cache: tools and builds, named by content and safe under concurrent runs."""

import hashlib
import io
import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from dstc_model.errors import ToolError

_MANIFEST = ".done"

Step = Callable[[Path], None]
"""Work on the files in a folder."""


def chosen_root() -> Path:
    return Path(os.environ.get("DSTC_CACHE") or user_cache_path("dstc")).resolve()


def cache_root() -> Path:
    """The chosen folder, unless that is the default and the home is read-only."""
    root = chosen_root()
    return root if os.environ.get("DSTC_CACHE") or _writable(root) else spare_root()


def spare_root() -> Path:
    """A private folder for what the cache cannot hold, being read-only or having a space."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/var/tmp", "/tmp")):
        folder = Path(parent).resolve() / f"dstc-{os.getuid()}"
        usable = not has_space(folder) and _writable(folder, mode=0o700)
        if usable and folder.lstat().st_uid == os.getuid():
            return folder
    raise ToolError("found no folder to build in; set DSTC_CACHE to a writable one with no space")


def has_space(path: Path) -> bool:
    """Make, Icarus and conda's compiler all split such a path."""
    return any(map(str.isspace, str(path)))


def cached(kind: str, inputs: Iterable[str | Path], build: Step) -> Path:
    """The folder that `build` fills from `inputs`. It runs once, however many processes ask.

    It runs again if any file is no longer as it left it.
    """
    folder = cache_root() / kind / digest(*inputs)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not _intact(folder):
            site = spare_root() / digest(str(folder)) if has_space(folder) else folder
            for each in folder, site:
                shutil.rmtree(each, ignore_errors=True)
            site.mkdir()
            build(site)
            if site != folder:
                shutil.move(site, folder)
            files = (file for file in folder.rglob("*") if file.is_file())
            digests = {str(file.relative_to(folder)): digest(file) for file in files}
            (folder / _MANIFEST).write_text(json.dumps(digests))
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


def _intact(folder: Path) -> bool:
    try:
        digests = json.loads((folder / _MANIFEST).read_text())
        return all(digest(folder / name) == digests[name] for name in digests)
    except (OSError, ValueError):
        return False


def _writable(folder: Path, mode: int = 0o777) -> bool:
    with suppress(OSError):
        folder.mkdir(mode, parents=True, exist_ok=True)
    return os.access(folder, os.W_OK | os.X_OK)
