"""Finished tasks, kept in the cache under the content of all that decides their records."""

import hashlib
import json
from functools import cache
from pathlib import Path

import dstc
import dstc_hw
import dstc_model
import dstc_synth
import dstc_verif
from dstc.extras import require
from dstc.files.output import write_folder
from dstc.files.reading import parsing
from dstc_model.errors import InputError
from dstc_synth.tools.cache import cache_root

from .tasks import Record, Task

VERSION = 1


class Store:
    """It reads each file once, so make a new one for each sweep."""

    def __init__(self) -> None:
        self._folder = cache_root() / "sweeps"
        self._digest = cache(_digest)
        self._code = [self._digest(file) for file in _code()]

    def key(self, task: Task) -> str:
        if not all(isinstance(each, Path) for each in task.data):
            raise InputError("a sweep's workers read files; save the arrays and give their paths")
        facts = VERSION, task, [self._digest(path) for path in task.data], self._code
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]

    def load(self, task: Task) -> Record | None:
        try:
            record: Record = json.loads((self._folder / f"{self.key(task)}.json").read_bytes())
        except (FileNotFoundError, json.JSONDecodeError):  # as a power cut may leave it
            return None
        return record

    def save(self, task: Task, record: Record) -> None:
        text = json.dumps({"version": VERSION, **record})
        write_folder(self._folder, {f"{self.key(task)}.json": text})


def _code() -> list[Path]:
    folders = [
        Path(each.__path__[0]) for each in (dstc, dstc_hw, dstc_model, dstc_synth, dstc_verif)
    ]
    return [
        file
        for folder in folders
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".py", ".cpp", ".h") and "tests" not in file.relative_to(folder).parts
    ]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return digest + "".join(map(_digest, _weight_files(path)))


def _weight_files(path: Path) -> list[Path]:
    """An ONNX model may keep its weights in files beside it."""
    if path.suffix.lower() != ".onnx":
        return []
    require("onnx", f"{path}: an ONNX model")
    import onnx
    from google.protobuf.message import DecodeError

    with parsing(path, "an ONNX model", DecodeError):
        weights = onnx.load(path, "protobuf", load_external_data=False).graph.initializer
    names = {e.value for each in weights for e in each.external_data if e.key == "location"}
    files = (path.parent / name for name in sorted(names))
    return [file for file in files if file.is_file() and file.suffix.lower() != ".onnx"]
