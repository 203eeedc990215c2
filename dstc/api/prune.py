"""`dstc prune`."""

from numbers import Real
from pathlib import Path
from typing import Any, Unpack

from dstc.extras import require
from dstc.files.clashes import check_apart
from dstc.files.output import StrPath, check_writable
from dstc.networks.kinds import MODEL, kind_of, without_tensors
from dstc.running.options import PruneOption, sample_request
from dstc_model.config import HardwareOptions
from dstc_model.errors import InputError

from .options import PRUNE, documented


@documented(PRUNE)
def prune(
    model: StrPath,
    prune: PruneOption,
    output: StrPath | None = None,
    *,
    budget: float | None = None,
    save_layers: StrPath | None = None,
    input: Any = None,
    samples: Any = None,
    labels: Any = None,
    simulate: int | None = None,
    progress: bool = False,
    **hardware: Unpack[HardwareOptions],
) -> dict[str, Any]:
    """Prune a model's layers, and write it as ONNX. The result is what `--json` prints.

    With `samples` and `labels`, it also has the accuracy and the cycles on this design.
    """
    if kind_of(model) != MODEL:
        raise InputError(f"{model}: is no model; give an .onnx or a .tflite file")
    require("onnx", f"{model}: a model")
    from dstc.networks.pruning import ModelPruning

    request = sample_request(samples, labels, simulate)
    if labels is None and (request or budget is not None):
        raise InputError("the accuracy needs --samples and --labels; give both")
    if input is not None and not request:
        raise InputError("--input calibrates for the accuracy; add --samples and --labels")
    if budget is not None and not (isinstance(budget, Real) and 0 <= budget < 1):
        raise InputError(f"budget is {budget!r}; give a share below 1, such as 0.01 for one point")
    for path, suffix in (output, ".onnx"), (save_layers, ".json"):
        if path is not None:
            if Path(path).suffix.lower() != suffix:
                raise InputError(f"{path}: unknown kind of file; end the name in {suffix}")
            check_writable(path)
    if output is not None and Path(model).suffix.lower() != ".onnx":
        raise InputError(f"{model}: only an ONNX model can be written; use --save-layers")
    check_apart((model, prune, input, samples, labels), output=output, save_layers=save_layers)

    pruning = ModelPruning(Path(model), prune, hardware, writing=output is not None)
    if request:
        pruning.measure(without_tensors(input), request, budget, progress)
    pruning.write(output, save_layers)
    files = [str(path) for path in (output, save_layers) if path is not None]
    return pruning.to_json() | {"files": files}
