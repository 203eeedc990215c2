"""The names in a folder that `dstc compile` writes."""

from pathlib import Path

INDEX, IMAGE, OPERATIONS, HOST = "compiled.json", "image.bin", "operations.bin", "host.onnx"
RUNTIME = "dstc_runtime.h", "dstc_runtime.c"
GENERATED = "dstc_accelerator.h", "dstc_model.h", "dstc_model.c"
COMPILED_FILES = INDEX, IMAGE, OPERATIONS, HOST, *RUNTIME, *GENERATED


def is_compiled(folder: Path) -> bool:
    """Whether this is a compiled folder, even one that has lost its index."""
    return any((folder / name).is_file() for name in (INDEX, OPERATIONS))
