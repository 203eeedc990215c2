"""What a release offers and stores. `python record.py FOLDER`, run on a release, keeps both.

Each part of the offer is a set of one-line facts, which every later release must still hold.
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

import dstc
from dstc.cli import main
from dstc_model.config import HardwareOptions

CORE = {"array": "2x2", "tile": 8}
ACCELERATOR = CORE | {"top": "accelerator", "window": 4, "scratchpad": 8}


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
    tiny = "--array 2x2 --dtype int8"
    for command in (
        f"gemm a.npy a.npy {model}",
        f"gemm a.npy a.npy {core} --top accelerator --window 4 --scratchpad 8",
        f"conv x.npy x.npy {model}",
        f"run net.csv {model}",
        f"run net.onnx --input a.npy {model}",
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
        yield from _keys(words[0], json.loads(printed.getvalue()))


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
    import onnx

    np.save("a.npy", np.eye(4, dtype=np.float32))
    np.save("x.npy", np.ones((1, 1, 2, 2)))
    Path("net.csv").write_text("Layer,M,N,K\ng,4,4,4\n")
    Path("nest.py").write_text("for i in range(1, N):\n    a[i] = a[i - 1]\n")
    text = "g (float[4,4] x) => (float[4,4] z) { y = MatMul(x, x) z = Relu(y) }"
    onnx.save(
        onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {text}'), "net.onnx"
    )


def hardware():
    """Both tops' ports, as the Verilog has them; the registers and encodings, as C has them."""
    for top, design in ("core", CORE), ("accelerator", ACCELERATOR):
        yield from (f"{top} has the file {path.name}" for path in dstc.verilog(top, **design))
        verilog = Path(top, f"dstc_{top}.v").read_text()
        module = re.search(rf"^module dstc_{top}\(.*?^endmodule", verilog, re.M | re.S)[0]
        ports = re.findall(r"^  ((?:input|output) [^,;\n]*)", module, re.M)
        yield from (f"{top} {port}" for port in ports)
        yield f"{top} has only {sum(port.startswith('input') for port in ports)} inputs"
    header = re.sub(r" */\*.*?\*/", "", Path("accelerator/dstc_accelerator.h").read_text())
    yield from re.findall(r"^#define (.* .*)", header, re.M)
    for name, arguments, body in re.findall(r"instruction (\w+)(\(.*\)) {\n((?: .*\n)+)", header):
        yield name + arguments
        yield from (f"{name}: {line.strip()}" for line in body.splitlines() if "0" in line)


OFFER = python, flags, json_keys, hardware


def store(folder):
    """Layer files with their outputs, a schedule with its cycles, and an emitted job."""
    from dstc.files.layers import write_layer
    from dstc_model.workloads import Conv, Gemm

    random = np.random.default_rng(0)

    def draw(*shape, dtype=np.float16):
        return (random.normal(size=shape) * (random.random(shape) < 0.4)).astype(dtype)

    product = Gemm(draw(20, 24), draw(24, 12), draw(20, 12, dtype=np.float32))
    geometry = (2, 1), (1, 0, 2, 1), (1, 2), 2
    convolution = Conv(draw(1, 4, 6, 7), draw(6, 2, 3, 2), draw(6, dtype=np.float32), *geometry)
    for name, workload in ("gemm", product), ("conv", convolution):
        write_layer(folder / f"{name}.npz", workload)
        dstc.run(folder / f"{name}.npz", output=folder / f"{name}_output.npy", backend="model")
    tuning = dstc.tune(folder / "gemm.npz", output=folder / "schedule.json", **CORE)
    assert tuning.gain > 1
    (folder / "schedule_cycles.txt").write_text(f"{tuning.cycles}\n")
    dstc.run(folder / "conv.npz", emit=folder / "job", **ACCELERATOR)


if __name__ == "__main__":
    kept = Path(sys.argv[1]).absolute()
    kept.mkdir()
    store(kept)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for part in OFFER:
            facts = sorted(set(part()))
            (kept / f"{part.__name__}.txt").write_text("".join(f"{fact}\n" for fact in facts))
