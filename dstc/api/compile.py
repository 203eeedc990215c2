"""`dstc compile`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, Unpack

from dstc.extras import require
from dstc.files.clashes import check_apart
from dstc.files.output import StrPath, check_folder
from dstc.networks.kinds import without_tensors
from dstc.running.options import PruneOption
from dstc_model.config import HardwareOptions

from .options import COMPILE, documented


@documented(COMPILE)
def compile(
    model: StrPath,
    output: StrPath,
    input: Any = None,
    *,
    samples: Any = None,
    prune: PruneOption | None = None,
    tune_weights: bool = False,
    progress: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, Any]:
    """Compile a model for the accelerator into a folder, which `run` takes with any input.

    `model` is an ONNX or a TFLite file, and `input` and `samples` are as for `run`. The result is
    what `--json` prints.
    """
    require("onnx", f"{model}: a model")
    from dstc.networks.compiled.building import compile_file
    from dstc.networks.compiled.folder import write_compiled

    check_folder(output)
    check_apart((model, input, samples, prune), compiled=output)
    given = without_tensors(input)
    compiled, drift = compile_file(
        Path(model), given, hardware, prune, tune_weights, samples, progress
    )
    files = write_compiled(Path(output), compiled)
    return {
        "name": compiled.name,
        "config": compiled.config.options(),
        "memory_bytes": compiled.memory_bytes,
        "parts": [compiled.summary(number) for number in range(len(compiled.parts))],
        "host_nodes": [asdict(node) for node in compiled.host.nodes],
        "drift": drift and asdict(drift),
        "notes": list(compiled.notes),
        "files": list(map(str, files)),
    }
