"""Finished tasks, kept in the cache under the content of all that decides their records."""

import json
from functools import cache
from pathlib import Path

from dstc.extras import require
from dstc.files.output import write_folder
from dstc.files.reading import parsing
from dstc_model.errors import InputError
from dstc_synth.tools.cache import cache_root, digest, source_files

from .tasks import Record, Task

VERSION = 1
_PACKAGES = "dstc", "dstc_hw", "dstc_model", "dstc_synth", "dstc_verif"


class RecordStore:
    """It reads each file once, so make a new one for each sweep."""

    def __init__(self) -> None:
        self._folder = cache_root() / "sweeps"
        self._digest = cache(lambda path: digest(path, *_weight_files(path)))
        self._code = digest(*(file for package in _PACKAGES for file in source_files(package)))

    def key(self, task: Task) -> str:
        if not all(isinstance(each, Path) for each in task.data):
            raise InputError("a sweep's workers read files; save the arrays and give their paths")
        return digest(repr((VERSION, task)), self._code, *map(self._digest, task.data))

    def load(self, task: Task) -> Record | None:
        """Its record, unless there is none or the file is damaged."""
        try:
            record: Record = json.loads((self._folder / f"{self.key(task)}.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return None
        return record if record.pop("digest", None) == digest(json.dumps(record)) else None

    def save(self, task: Task, record: Record) -> None:
        record = {"version": VERSION, **record}
        text = json.dumps({**record, "digest": digest(json.dumps(record))})
        write_folder(self._folder, {f"{self.key(task)}.json": text})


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
