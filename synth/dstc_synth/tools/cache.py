"""The user's cache: tools and builds, named by content and safe under concurrent runs."""

import hashlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("DSTC_CACHE") or user_cache_path("dstc")).absolute()


def cached(kind: str, inputs: list[str], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills from `inputs`. It runs once, however many processes ask."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:24]
    folder = cache_root() / kind / digest
    done = folder / ".done"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)  # what an interrupted build left
            folder.mkdir()
            build(folder)
            done.touch()
    return folder
