"""What `--prune` takes: one pruning for all layers, or a JSON file with one for each."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.pruning import FilterLanes, Pruner, Pruning, parse_pruning

from .output import StrPath, replacing
from .reading import naming, read_json

VERSION = 1
MAX_BYTES = 1 << 24
_FORM = 'write {"version": 1, "layers": {"conv1": 0.5, "conv2": "balanced:0.8"}}'


def is_pruning_file(given: Any) -> bool:
    return isinstance(given, str | Path) and str(given).lower().endswith(".json")


def read_pruner(given: Any, config: Config, compiled: bool = False) -> Pruner:
    """`given` is None, a pruning, a file, or a dict like the file's "layers"."""
    lanes = FilterLanes.of(config, compiled)
    if isinstance(given, Mapping):
        return Pruner(lanes, layers=_by_layer("prune", given), file="prune")
    if not is_pruning_file(given):
        return Pruner(lanes, None if given is None else parse_pruning(given))
    stored = read_json(Path(given), "a pruning file", MAX_BYTES, VERSION, _FORM)
    if stored.keys() != {"version", "layers"} or not isinstance(stored["layers"], dict):
        raise InputError(f"{given}: is not a table of layers; {_FORM}")
    return Pruner(lanes, layers=_by_layer(given, stored["layers"]), file=str(given))


def write_prunings(path: StrPath, layers: Mapping[str, str]) -> None:
    with replacing(path) as scratch:
        scratch.write_text(json.dumps({"version": VERSION, "layers": layers}, indent=2) + "\n")


def _by_layer(source: StrPath, layers: Mapping[str, Any]) -> dict[str, Pruning]:
    parsed = {}
    for name, pruning in layers.items():
        with naming(f"{source}: layer {str(name)[:80]!r}"):
            parsed[str(name)] = parse_pruning(pruning)
    return parsed
