"""The compiled folder. Its index has a digest of each file that a run reads, and of itself."""

import io
import json
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dstc.files.compiled import HOST, IMAGE, INDEX, OPERATIONS
from dstc.files.output import write_folder
from dstc.files.reading import parsing
from dstc.frontends.onnx.graph import Graph
from dstc.networks.result import HostNode
from dstc_model.compiler.whole import Layout, Port, Program
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.isa.registers import Launch
from dstc_model.network import Geometry, Operation, Pooling, Scaling, Term
from dstc_model.workloads import Array

from .drafts import Coding
from .model import CompiledModel, Part, Tensor
from .sources import c_sources

VERSION = 1
_AGAIN = "copy the whole folder again, or compile the model again"


def write_compiled(folder: Path, model: CompiledModel) -> list[Path]:
    """The index comes last, so a folder that was cut short is refused."""
    arrays = _Arrays(bytearray())
    parts = [_part_json(part, arrays) for part in model.parts]
    stored = {IMAGE: model.image, OPERATIONS: bytes(arrays.data), HOST: _host_bytes(model.host)}
    index = {
        "version": VERSION,
        "name": model.name,
        "config": model.config.options(),
        "memory_bytes": model.memory_bytes,
        "notes": model.notes,
        "parts": parts,
        "stages": model.stages,
        "host_nodes": [asdict(node) for node in model.host_nodes],
        "files": {name: sha256(data).hexdigest() for name, data in stored.items()},
    }
    text = json.dumps(index | {"sha256": _digest(index)}, indent=1) + "\n"
    return write_folder(folder, {**stored, **c_sources(model), INDEX: text})


def read_compiled(folder: Path) -> CompiledModel:
    index = _read_index(folder / INDEX)
    stored = {
        name: _read(folder / name, index["files"][name]) for name in (IMAGE, OPERATIONS, HOST)
    }
    config, image = Config.of(**index["config"]), io.BytesIO(stored[IMAGE])
    parts = [_part(each, config, image, _Arrays(stored[OPERATIONS])) for each in index["parts"]]
    host, nodes = _host(folder, stored[HOST]), [HostNode(**each) for each in index["host_nodes"]]
    notes = tuple(index["notes"])
    return CompiledModel(index["name"], config, parts, host, index["stages"], nodes, notes)


def _read_index(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise InputError(f"{path}: is missing; {_AGAIN}")
    with parsing(path, "the index of a compiled model"):
        index = dict(json.loads(path.read_bytes()))
        digest, version = index.pop("sha256", None), index.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(f"{path}: is of version {version}, and this dstc reads {VERSION}; upgrade")
    if digest != _digest(index):
        raise InputError(f"{path}: was changed after `dstc compile` wrote it; {_AGAIN}")
    return index


def _digest(index: dict[str, Any]) -> str:
    return sha256(json.dumps(index, sort_keys=True).encode()).hexdigest()


def _read(path: Path, digest: str) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: is missing; {_AGAIN}")
    with parsing(path, "a part of a compiled model"):
        data = path.read_bytes()
    if sha256(data).hexdigest() != digest:
        raise InputError(f"{path}: is cut short, damaged or from another compilation; {_AGAIN}")
    return data


class _Arrays:
    """Arrays one after another, little-endian. The index has the place, type and shape of each."""

    def __init__(self, data: Any) -> None:
        self.data = data

    def put(self, values: Array | None) -> list[Any] | None:
        if values is None:
            return None
        self.data += values.tobytes()
        return [len(self.data) - values.nbytes, values.dtype.name, values.shape]

    def get(self, entry: list[Any] | None) -> Any:
        if entry is None:
            return None
        start, dtype, shape = entry
        return np.frombuffer(self.data, dtype, int(np.prod(shape)), start).reshape(shape).copy()


def _part_json(part: Part, arrays: _Arrays) -> dict[str, Any]:
    def tensor(each: Tensor) -> dict[str, Any]:
        address, layout = part.program.ports[each.operation]
        return each._asdict() | {"address": address, "layout": layout._asdict()}

    return {
        "registers": part.program.launch._asdict(),
        "image_bytes": len(part.program.image),
        "inputs": [*map(tensor, part.inputs)],
        "outputs": [*map(tensor, part.outputs)],
        "operations": [_operation_json(each, arrays) for each in part.network],
    }


def _part(stored: dict[str, Any], config: Config, image: io.BytesIO, arrays: _Arrays) -> Part:
    ports = {}

    def tensor(fields: dict[str, Any]) -> Tensor:
        address, layout = fields.pop("address"), Layout(*_tuples([*fields.pop("layout").values()]))
        ports[fields["operation"]] = Port(address, layout)
        coding = fields["coding"] and Coding(*fields["coding"])
        return Tensor(**fields)._replace(shape=tuple(fields["shape"]), coding=coding)

    inputs, outputs = ([*map(tensor, stored[side])] for side in ("inputs", "outputs"))
    launch = Launch(**stored["registers"])
    program = Program(config, image.read(stored["image_bytes"]), launch, ports)
    return Part(
        [_operation(each, arrays) for each in stored["operations"]], program, inputs, outputs
    )


def _operation_json(operation: Operation, arrays: _Arrays) -> dict[str, Any]:
    pooling, scaling = operation.pooling, operation.scaling
    return vars(operation) | {
        "bounds": arrays.put(operation.bounds),
        "terms": [vars(term) | {"w": arrays.put(term.w)} for term in operation.terms],
        "bias": arrays.put(operation.bias),
        "pooling": pooling and vars(pooling) | {"weights": arrays.put(pooling.weights)},
        "scaling": scaling and [*map(arrays.put, scaling)],
    }


def _operation(stored: dict[str, Any], arrays: _Arrays) -> Operation:
    def reading(fields: dict[str, Any], array: str) -> dict[str, Any]:
        geometry = Geometry(*_tuples(fields["geometry"]))
        return fields | {"geometry": geometry, array: arrays.get(fields[array])}

    pooling, scaling = stored["pooling"], stored["scaling"]
    return Operation(
        _tuples(stored["shape"]),
        arrays.get(stored["bounds"]),
        tuple(Term(**reading(term, "w")) for term in stored["terms"]),
        arrays.get(stored["bias"]),
        pooling and Pooling(**reading(pooling, "weights")),
        scaling and Scaling(*map(arrays.get, scaling)),
        stored["zero"],
    )


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value


def _host_bytes(host: Graph) -> bytes:
    inputs = [onnx.ValueInfoProto(name=name, type=kind) for name, kind in host.inputs.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in host.outputs]
    weights = [numpy_helper.from_array(values, name) for name, values in host.weights.items()]
    model = helper.make_model(
        helper.make_graph(host.nodes, "host", inputs, outputs, weights),
        opset_imports=[helper.make_opsetid(*each) for each in host.opsets.items()],
        functions=host.functions,
    )
    return bytes(model.SerializeToString())


def _host(folder: Path, data: bytes) -> Graph:
    model = onnx.load_from_string(data)
    return Graph(
        folder,
        nodes=list(model.graph.node),
        weights={each.name: numpy_helper.to_array(each) for each in model.graph.initializer},
        inputs={each.name: each.type for each in model.graph.input},
        outputs=[each.name for each in model.graph.output],
        opsets={each.domain: each.version for each in model.opset_import},
        functions=list(model.functions),
    )
