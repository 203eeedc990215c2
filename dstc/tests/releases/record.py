"""What a release offers and stores. `python record.py FOLDER`, run on a release, keeps both.

Each part of the offer is a set of one-line facts, which every later release must still hold.
Each stored file has what the release made of it beside it: NAME_output.npy and NAME_cycles.txt.
"""

import argparse
import dataclasses
import inspect
import io
import json
import re
import sys
import tempfile
import typing
from contextlib import chdir, redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import scipy.io
from ml_dtypes import bfloat16
from scipy.sparse import coo_array

import dstc
from dstc.cli import main
from dstc_model.config import HardwareOptions

CORE = {"array": "2x2", "tile": 8}
ACCELERATOR = CORE | {"top": "accelerator", "window": 4, "scratchpad": 8}
INTEGER_ACCELERATOR = ACCELERATOR | {"dtype": "uint8", "pack": 2, "bus": 64}


def python():
    for name in dstc.__all__:
        yield name
        thing = getattr(dstc, name)
        if inspect.isfunction(thing):
            yield from _arguments(name, thing)
        elif issubclass(thing, Exception):
            yield from (f"{name} is a {base.__name__}" for base in thing.__mro__[1:-2])
        else:
            members = [*dir(thing), *(field.name for field in dataclasses.fields(thing))]
            for member in (each for each in members if not each.startswith("_")):
                yield f"{name}.{member}"
                if callable(method := getattr(thing, member, None)):
                    yield from _arguments(f"{name}.{member}", method)


def _arguments(name, function):
    parameters = inspect.signature(function).parameters.values()
    needed = [p.name for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    yield f"{name} needs only ({', '.join(needed)})"
    for place, parameter in enumerate(parameters):
        if parameter.kind is parameter.VAR_KEYWORD:
            (options,) = typing.get_args(parameter.annotation) or (HardwareOptions,)
            yield from (f"{name} takes {key}" for key in options.__annotations__)
            continue
        yield f"{name} takes {parameter.name}"
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name} takes {parameter.name} in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{name} has {parameter.name}={parameter.default!r}"


def flags():
    parse = mock.patch.object(
        argparse.ArgumentParser, "parse_args", autospec=True, side_effect=KeyboardInterrupt
    )
    with parse as parsed:
        main([])
    parser = parsed.call_args.args[0]
    (commands,) = parser._subparsers._group_actions
    for name, command in {"dstc": parser, **commands.choices}.items():
        for place, action in enumerate(command._get_positional_actions()):
            yield from _takes(f"{name} argument {place}", action)
        for flag, action in command._option_string_actions.items():
            yield from _takes(f"{name} {flag}", action)
        yield f"{name} needs {sum(action.required for action in command._actions)} arguments"


def _takes(name, action):
    yield (takes := f"{name} takes {1 if action.nargs is None else action.nargs}")
    if isinstance(action, argparse._AppendAction):
        yield f"{takes}, and repeats"
    yield from (f"{name} may be {choice}" for choice in action.choices or ())


def json_keys():
    _write_inputs()
    core, model = "--array 2x2 --tile 8", "--backend model"
    accelerator = f"{core} --window 4 --scratchpad 8"
    tiny = "--array 2x2 --dtype int8"
    for command in (
        f"gemm a.npy a.npy {model}",
        f"gemm a.npy a.npy --top accelerator {accelerator}",
        f"conv x.npy x.npy {model}",
        f"run net.csv {model}",
        f"run net.onnx --input a.npy {model}",
        f"compile split.onnx -o compiled --input a.npy {accelerator}",
        "run compiled --input a.npy",
        "tune a.npy a.npy",
        f"compare 8x8x8 {model} --no-area",
        f"sweep 8x8x8 {model} --no-area --jobs 1",
        "legal nest.py --apply reverse_i",
        f"verilog -o out {core}",
        f"area {tiny} --engine dense",
        f"verify {tiny} --engine inner --simulator icarus --jobs 1",
        "tools",
    ):
        words = [word.replace("_", " ") for word in command.split()]
        with redirect_stdout(io.StringIO()) as printed:
            main([*words, "--json"])
        name = "run compiled" if words[:2] == ["run", "compiled"] else words[0]
        yield from _keys(name, json.loads(printed.getvalue()))


def _keys(path, value):
    if isinstance(value, list):
        for each in value:
            yield from _keys(f"{path}[]", each)
    elif isinstance(value, dict):
        for key, each in value.items():
            below = f"{path}.{'*' if path.endswith(('.blocks', '.passed')) else key}"
            yield below
            yield from _keys(below, each)


def _write_inputs():
    np.save("a.npy", np.eye(4, dtype=np.float32))
    np.save("x.npy", np.ones((1, 1, 2, 2)))
    Path("net.csv").write_text("Layer,M,N,K\ng,4,4,4\n")
    Path("nest.py").write_text("for i in range(1, N):\n    a[i] = a[i - 1]\n")
    square = "(float[4,4] x) => (float[4,4] z)"
    onnx.save(_model(square + "{ y = MatMul(x, x) z = Relu(y) }", {}), "net.onnx")
    weights = {"w": np.eye(4, dtype=np.float32)}
    onnx.save(_model(square + "{ y = MatMul(x, w) z = Abs(y) }", weights), "split.onnx")


def _model(graph, weights):
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in weights.items())
    return model


def hardware():
    """Both tops' ports, as the Verilog has them; the registers and encodings, as C has them."""
    for top, design in ("core", CORE), ("accelerator", ACCELERATOR):
        yield from (f"{top} has the file {path.name}" for path in dstc.verilog(top, **design))
        verilog = Path(top, f"dstc_{top}.v").read_text().replace("put wire ", "put ")
        module = re.search(rf"^module dstc_{top}\(.*?^endmodule", verilog, re.M | re.S)[0]
        ports = re.findall(r"^  ((?:input|output) [^,;\n]*)", module, re.M)
        yield from (f"{top} {port}" for port in ports)
        yield f"{top} has only {sum(port.startswith('input') for port in ports)} inputs"
    header = re.sub(r" */\*.*?\*/", "", Path("accelerator/dstc_accelerator.h").read_text())
    yield from re.findall(r"^#define (.* .*)", header, re.M)
    newest = int(re.search(r"DSTC_NEWEST_VALUE (0x\w+)u", header)[1], 16)
    yield from (f"DSTC_NEWEST_VALUE {n:#x}u" for n in range(1, newest))  # it may only rise
    for name, arguments, body in re.findall(r"instruction (\w+)(\(.*\)) {\n((?: .*\n)+)", header):
        yield name + arguments
        yield from (f"{name}: {line.strip()}" for line in body.splitlines() if "0" in line)


def runtime():
    """The C runtime's functions, and each struct's and enum's members in their places."""
    _write_inputs()
    dstc.compile("split.onnx", "compiled", **ACCELERATOR)
    header = re.sub(r"/\*.*?\*/", "", Path("compiled/dstc_runtime.h").read_text(), flags=re.S)
    header = " ".join(header.split())
    yield from re.findall(r"\w+ dstc_rt_\w+\(.*?\);", header)
    for kind, body, name in re.findall(r"typedef (struct|enum) {(.*?)} (\w+);", header):
        members = filter(None, map(str.strip, body.split(";" if kind == "struct" else ",")))
        yield from (f"{name} has {member} in place {n}" for n, member in enumerate(members))
    yield from re.findall(r"#define DSTC_MODEL_\w+", Path("compiled/dstc_model.h").read_text())


OFFER = python, flags, json_keys, hardware, runtime

RANDOM = np.random.default_rng(0)


def draw(*shape, dtype=np.float16, density=0.4):
    return (RANDOM.normal(size=shape) * (RANDOM.random(shape) < density)).astype(dtype)


def store_layers(folder):
    """Layer files of each version, schedules for them, and emitted jobs."""
    from dstc.files.layers import write_layer
    from dstc_model.workloads import Conv, Gemm

    product = Gemm(draw(20, 24), draw(24, 12), draw(20, 12, dtype=np.float32))
    geometry = (2, 1), (1, 0, 2, 1), (1, 2), 2
    convolution = Conv(draw(1, 4, 6, 7), draw(6, 2, 3, 2), draw(6, dtype=np.float32), *geometry)
    write_layer(folder / "gemm.npz", product)
    write_layer(folder / "conv.npz", convolution)
    write_layer(folder / "narrow.npz", Gemm(draw(64, 24, density=0.15), draw(24, 1, density=1)))
    labelled = Gemm(draw(9, 12, dtype=bfloat16), draw(12, 10, dtype=bfloat16))
    write_layer(folder / "labelled.npz", labelled, name="scores", has_weights=False)
    for path in folder.glob("*.npz"):
        dstc.run(path, output=folder / f"{path.stem}_output.npy", backend="model")

    assert dstc.tune(folder / "gemm.npz", output=folder / "schedule.json", **CORE).gain > 1
    version_2 = {"version": 2, "config": ACCELERATOR}
    folded = version_2 | {"mnk": [64, 1, 24], "fold": "columns", "parts": 2}
    (folder / "folded_schedule.json").write_text(json.dumps(folded) + "\n")
    for schedule, layer in SCHEDULED_LAYERS.items():
        path = folder / f"{schedule}.json"
        design = json.loads(path.read_text())["config"]
        run = dstc.run(folder / f"{layer}.npz", schedule_file=path, **design)
        (folder / f"{schedule}_cycles.txt").write_text(f"{run.cycles}\n")

    overlay = folder / "overlay.json"
    overlay.write_text(json.dumps(version_2 | {"mnk": [40, 40, 40], "overlay": True}) + "\n")
    scipy.io.mmwrite(
        graph := folder / "graph.mtx", coo_array(draw(40, 40, dtype=float, density=0.02))
    )
    run = dstc.gemm(graph, graph, schedule_file=overlay, **ACCELERATOR)
    np.save(folder / "overlay_output.npy", run.output.toarray())
    (folder / "overlay_cycles.txt").write_text(f"{run.cycles}\n")

    dstc.run(folder / "conv.npz", emit=folder / "job", **ACCELERATOR)
    a, b = (RANDOM.integers(0, 9, shape) for shape in [(20, 24), (24, 12)])
    dstc.gemm(a * 28, b - 4, emit=folder / "integer_job", **INTEGER_ACCELERATOR)
    assert "version=2" in (folder / "integer_job" / "program.s").read_text()


SCHEDULED_LAYERS = {"schedule": "gemm", "folded_schedule": "narrow"}

# Its host nodes, Abs and Neg, are exact on every processor. Abs splits it into two parts.
FLOAT_NETWORK = """(float[1,3,9,10] x) => (float[1,5] y) {
    a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, first, bias)
    b = Relu(a)
    c = Conv<group=10, pads=[1,1,1,1]>(b, depthwise)
    d = Abs(c)
    e = Conv(d, pointwise)
    f = Add(e, b)
    g = MaxPool<kernel_shape=[2,2]>(f)
    h = AveragePool<kernel_shape=[2,2], strides=[2,2]>(g)
    i = Flatten(h)
    j = Gemm(i, dense, offsets)
    y = Neg(j)
}"""
QUANTISED_NETWORK = FLOAT_NETWORK.replace("Abs", "Relu")


def store_compiled(folder):
    """A float and a quantised compiled folder, each with an input."""
    from dstc.tests.random_models import quantise

    shapes = {"first": (10, 3, 3, 3), "bias": (10,), "depthwise": (10, 1, 3, 3)}
    shapes |= {"pointwise": (10, 10, 1, 1), "dense": (40, 5), "offsets": (5,)}
    weights = {name: draw(*shape, dtype=np.float32, density=0.6) for name, shape in shapes.items()}
    x = draw(1, 3, 9, 10, dtype=np.float32, density=0.7)
    onnx.save(_model(FLOAT_NETWORK, weights), "float.onnx")
    quantise(_model(QUANTISED_NETWORK, weights), Path("quantised.onnx"), x, per_channel=True)
    for name, design, parts in ("float", ACCELERATOR, 2), ("quantised", INTEGER_ACCELERATOR, 1):
        facts = dstc.compile(f"{name}.onnx", folder / name, **design)
        assert len(facts["parts"]) == parts and facts["host_nodes"]
        np.save(folder / f"{name}_input.npy", x)
        run = dstc.run(folder / name, x, output=folder / f"{name}_output.npy")
        assert run.verified and len(np.unique(run.output)) == run.output.size
        (folder / f"{name}_cycles.txt").write_text(f"{run.cycles}\n")


def store_energy(folder):
    """The release's table, cut down to one core, and the energy that it gives a layer."""
    from dstc.files.energy import read_energy_table, table_text

    table = json.loads(table_text(read_energy_table()))
    table["cores"] = table["cores"][:1]
    (path := folder / "energy_table.json").write_text(json.dumps(table, indent=1) + "\n")
    run = dstc.run(folder / "gemm.npz", backend="model", energy_table=path)
    (folder / "gemm_energy.json").write_text(json.dumps(run.energy, indent=1) + "\n")


if __name__ == "__main__":
    kept = Path(sys.argv[1]).absolute()
    kept.mkdir()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for store in store_layers, store_compiled, store_energy:
            store(kept)
        for part in OFFER:
            facts = sorted(set(part()))
            (kept / f"{part.__name__}.txt").write_text("".join(f"{fact}\n" for fact in facts))
