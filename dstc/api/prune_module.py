"""The masks of `--prune`, put on a PyTorch model so that it can be fine-tuned."""

from typing import Any, Unpack

from dstc.extras import require
from dstc.files.prunings import read_pruner
from dstc.running.options import PruneOption
from dstc_model.config import Config, HardwareOptions, Top
from dstc_model.errors import InputError
from dstc_model.pruning import kept_weights

from .options import PRUNE_MODULE, documented


@documented(PRUNE_MODULE)
def prune_module(
    model: Any, prune: PruneOption, **hardware: Unpack[HardwareOptions]
) -> dict[str, Any]:
    """Prune an `nn.Module`'s linear layers and convolutions in place, with `torch.nn.utils.prune`.

    Returns each pruned module's mask by its name. Training keeps the pruned weights zero, until
    `torch.nn.utils.prune.remove(module, "weight")` makes them ordinary weights again.
    The hardware options name the design whose lanes a balanced pruning is for.
    """
    require("torch", "prune_module")
    import torch
    from torch.nn.utils.prune import custom_from_mask

    if not isinstance(model, torch.nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"model: is a {type(model).__name__}; give an nn.Module, not scripted")
    config = Config.of(**hardware)
    pruner = read_pruner(prune, config, compiled=config.top is Top.ACCELERATOR)
    kinds = torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d
    modules = {name: each for name, each in model.named_modules() if isinstance(each, kinds)}
    if not modules:
        raise InputError("model: has no Linear, Conv1d or Conv2d; export it for `dstc prune`")
    # A file from `dstc prune` has the names of the exported nodes.
    names = {_node_name(name, op): name for name in modules for op in ("Conv", "Gemm", "MatMul")}
    pruner.check_layers([*modules, *names])
    chosen = {names.get(name, name): pruning for name, pruning in pruner.layers.items()}
    masks = {}
    for name, module in modules.items():
        if (pruning := chosen.get(name, pruner.every)) is not None:
            weight = _current_weight(module).detach()
            groups = getattr(module, "groups", 1)
            kept = kept_weights(weight.float().cpu().numpy(), pruning, pruner.lanes, groups)
            custom_from_mask(module, "weight", torch.from_numpy(kept.copy()).to(weight.device))
            masks[name] = module.weight_mask
    return masks


def _current_weight(module: Any) -> Any:
    """A pruned module's `weight` is from its last forward pass, before the optimiser's step."""
    if hasattr(module, "weight_mask"):
        return module.weight_orig * module.weight_mask
    return module.weight


def _node_name(module: str, operator: str) -> str:
    """As `torch.onnx.export` has it: `/layer1/layer1.0/conv2/Conv` for `layer1.0.conv2`."""
    scopes: list[str] = []
    for part in module.split(".") if module else ():
        scopes.append(f"{scopes[-1]}.{part}" if part.isdecimal() and scopes else part)
    return "/".join(("", *scopes, operator))
