"""The files that an argument stands for."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeGuard

from dstc.extras import require

from .compiled import COMPILED_FILES, is_compiled
from .layers import layer_files
from .output import StrPath
from .reading import parsing
from .safetensors import located, tensor_name


def is_path(given: Any) -> TypeGuard[StrPath]:
    return isinstance(given, str | os.PathLike)


def files_behind(given: StrPath) -> list[Path]:
    """Every file that is read when a user names this one."""
    if tensor := tensor_name(given):
        return list(dict.fromkeys([tensor.file, located(*tensor).file]))
    if (path := Path(given)).is_dir():
        return [path / name for name in COMPILED_FILES] if is_compiled(path) else layer_files(path)
    return [path, *_weight_files(path)] if path.suffix.lower() == ".onnx" else [path]


def _weight_files(path: Path) -> list[Path]:
    """An ONNX model may keep any tensor, even a subgraph's constant, in a file beside it."""
    require("onnx", f"{path}: an ONNX model")
    import onnx
    from google.protobuf.message import DecodeError, Message

    def locations(part: Any) -> Iterator[str]:
        if isinstance(part, onnx.TensorProto):
            yield from (entry.value for entry in part.external_data if entry.key == "location")
            return
        for field, value in part.ListFields():
            if field.message_type:
                for each in [value] if isinstance(value, Message) else value:
                    yield from locations(each)

    with parsing(path, "an ONNX model", DecodeError):
        model = onnx.load(path, "protobuf", load_external_data=False)
        files = (path.parent / name for name in sorted(set(locations(model))))
        return [file for file in files if file.is_file()]
