"""The compiled folder. Its index has a digest of each file that a run reads, and of itself."""

import io
import json
from hashlib import sha256
from pathlib import Path
from typing import Any

import onnx
from onnx import helper, numpy_helper

from dstc.files.compiled import HOST, IMAGE, INDEX, OPERATIONS
from dstc.files.output import write_folder
from dstc.files.reading import parsing
from dstc.frontends.onnx.graph import OnnxGraph
from dstc.frontends.onnx.splitting import HostProgram
from dstc.frontends.parts import HostNode, ModelPart, Tensor
from dstc_model.compiler import Program
from dstc_model.compiler.buffers import PlainBuffer, SumTiles
from dstc_model.compiler.layout import Layout
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.graph.operations import GRAPH, Graph
from dstc_model.graph.schema import INTEGERS, PLAIN, optional, record
from dstc_model.graph.views import Coding
from dstc_model.isa.registers import Launch

from .model import CompiledModel
from .sources import c_sources
from .version_1 import migrated_part

VERSION = 2
_CODING = record(Coding, dict.fromkeys(("scale", "zero", "dtype"), PLAIN))
_TENSOR = record(
    Tensor,
    dict.fromkeys(("name", "dtype", "operation"), PLAIN)
    | {"shape": INTEGERS, "axes": INTEGERS, "coding": optional(_CODING)},
)
_HOST_NODE = record(HostNode, dict.fromkeys(("name", "operator", "reason", "macs"), PLAIN))
_PORT = "address", "by_pixel", "rounded"
_SIDES = "inputs", "outputs"
_AGAIN = "copy the whole folder again, or compile the model again"


def write_compiled(folder: Path, model: CompiledModel) -> list[Path]:
    """The index comes last, so a folder that was cut short is refused."""
    arrays = bytearray()
    parts = [_part_json(*each, arrays) for each in zip(model.parts, model.programs, strict=True)]
    stored = {IMAGE: model.image, OPERATIONS: bytes(arrays), HOST: _host_bytes(model.host.graph)}
    index = {
        "version": VERSION,
        "name": model.name,
        "config": model.config.options(),
        "memory_bytes": model.memory_bytes,
        "notes": model.notes,
        "parts": parts,
        "stages": model.host.stages,
        "host_nodes": [_HOST_NODE.write(node, arrays) for node in model.host.nodes],
        "files": {name: sha256(data).hexdigest() for name, data in stored.items()},
    }
    text = json.dumps(index | {"sha256": _digest(index)}, indent=1) + "\n"
    return write_folder(folder, {**stored, **c_sources(model), INDEX: text})


def read_compiled(folder: Path) -> CompiledModel:
    index = _read_index(folder / INDEX)
    stored = {
        name: _read(folder / name, index["files"][name]) for name in (IMAGE, OPERATIONS, HOST)
    }
    config, whole_image = Config.of(**index["config"]), io.BytesIO(stored[IMAGE])
    parts, programs = [], []
    for part in index["parts"]:
        image = whole_image.read(part["image_bytes"])
        if index["version"] == 1:
            part = migrated_part(part, image, stored[OPERATIONS])
        parts.append(_part(part, stored[OPERATIONS]))
        programs.append(_program(part, parts[-1].graph, config, image))
    nodes = [_HOST_NODE.read(each, b"") for each in index["host_nodes"]]
    host = HostProgram(_host(folder, stored[HOST]), index["stages"], nodes)
    return CompiledModel(index["name"], config, parts, programs, host, tuple(index["notes"]))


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
    data = b""  # a model with no weights has no arrays
    if path.stat().st_size:
        with parsing(path, "a part of a compiled model"):
            data = path.read_bytes()
    if sha256(data).hexdigest() != digest:
        raise InputError(f"{path}: is cut short, damaged or from another compilation; {_AGAIN}")
    return data


def _part_json(part: ModelPart, program: Program, arrays: bytearray) -> dict[str, Any]:
    def tensor(each: Tensor, port: Any) -> dict[str, Any]:
        return {**_TENSOR.write(each, arrays), **{key: getattr(port, key) for key in _PORT}}

    return {
        "registers": program.launch._asdict(),
        "image_bytes": len(program.image),
        "inputs": [tensor(each, program.inputs[each.operation]) for each in part.inputs],
        "outputs": [tensor(each, program.outputs[each.operation]) for each in part.outputs],
        "graph": GRAPH.write(part.graph, arrays),
        "starts": [*program.starts.items()],
    }


def _part(stored: dict[str, Any], arrays: bytes) -> ModelPart:
    inputs, outputs = (
        [_TENSOR.read(Tensor._field_defaults | each, arrays) for each in stored[s]] for s in _SIDES
    )
    return ModelPart(GRAPH.read(stored["graph"], arrays), inputs, outputs)


def _program(stored: dict[str, Any], graph: Graph, config: Config, image: bytes) -> Program:
    def port(tensor: dict[str, Any]) -> PlainBuffer | SumTiles:
        if "tiles" in tensor:
            return SumTiles(config, Layout.of(**tensor["tiles"]), address=tensor["address"])
        operation, own = graph[tensor["operation"]], {key: tensor[key] for key in _PORT}
        layout = Layout.of(operation.shape, config.tile)
        return PlainBuffer(config, layout, bounds=operation.bounds, **own)

    inputs, outputs = ({each["operation"]: port(each) for each in stored[s]} for s in _SIDES)
    launch = Launch(**stored["registers"])
    return Program(config, image, launch, inputs, outputs, dict(stored["starts"]))


def _host_bytes(host: OnnxGraph) -> bytes:
    inputs = [onnx.ValueInfoProto(name=name, type=kind) for name, kind in host.inputs.items()]
    outputs = [onnx.ValueInfoProto(name=name) for name in host.outputs]
    weights = [numpy_helper.from_array(values, name) for name, values in host.weights.items()]
    model = helper.make_model(
        helper.make_graph(host.nodes, "host", inputs, outputs, weights),
        opset_imports=[helper.make_opsetid(*each) for each in host.opsets.items()],
        functions=host.functions,
    )
    return bytes(model.SerializeToString())


def _host(folder: Path, data: bytes) -> OnnxGraph:
    model = onnx.load_from_string(data)
    return OnnxGraph(
        folder,
        nodes=list(model.graph.node),
        weights={each.name: numpy_helper.to_array(each) for each in model.graph.initializer},
        inputs={each.name: each.type for each in model.graph.input},
        outputs=[each.name for each in model.graph.output],
        opsets={each.domain: each.version for each in model.opset_import},
        functions=list(model.functions),
    )
