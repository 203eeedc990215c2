"""Running a compiled model: its parts through a `Runner`, and the host's stages around them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dstc.files.arrays import check_array_destination
from dstc.files.output import StrPath
from dstc.frontends.onnx.graph import Values
from dstc.frontends.onnx.host import Host
from dstc.frontends.onnx.inputs import load_inputs
from dstc.networks.accuracy import run_samples, unrounded_alone
from dstc.networks.ledger import Ledger
from dstc.networks.result import NetworkRun, in_turn, write_output
from dstc.networks.samples import Samples
from dstc.networks.watch import RangeWatch
from dstc.running.options import RunOptions, SampleRequest, hardware_of
from dstc.running.runner import Runner
from dstc_model.compiler import Job
from dstc_model.config import Config
from dstc_model.errors import InputError
from dstc_model.workloads import Array

from .batches import batches, compiled_size, joined
from .folder import read_compiled
from .model import CompiledModel, RunNodes, run_stages

_FOR_A_FOLDER = {"backend", "latency", "energy_table", "progress", "wave", "emit", "trace"}


def run_compiled(
    folder: Path, given: Any, output: StrPath | None, options: RunOptions
) -> NetworkRun:
    (model, runner), ledger = _opened(folder, options), Ledger()
    host = model.host
    pending = batches(host.graph, load_inputs(given, ledger.notes))
    if output is not None:
        shapes = {each.name: each.shape for part in model.parts for each in part.outputs}
        check_array_destination(output, shapes.get(host.graph.outputs[0], (1, 1)), sparse=False)
    results, run_nodes = [], Host(host.graph, ledger.notes).run_each
    for inputs, images in pending:
        outputs = run_parts(model, inputs, runner, run_nodes, ledger, watch := RangeWatch())
        watch.check(folder, outputs, partial(unrounded_alone, model, inputs), drift=None)
        results.append((outputs, images))
    rows = len(ledger.layers) // len(results)
    layers = [in_turn(ledger.layers[row::rows]) for row in range(rows)]
    if results[1:]:
        ledger.notes.add(
            model.name, f"the figures are those of {len(results):,} runs of the program"
        )
    if images < (size := compiled_size(host.graph)):
        ledger.notes.add(
            model.name, f"the last batch was filled up to {size}, which the figures count"
        )
    outputs, notes = joined(host.graph, results), (*model.notes, *ledger.notes)
    run = NetworkRun(
        model.name, model.config, str(runner.backend), layers, notes, outputs, host.nodes
    )
    write_output(output, run, folder)
    return run


def run_compiled_samples(
    folder: Path, request: SampleRequest, output: StrPath | None, options: RunOptions
) -> NetworkRun:
    model, runner = _opened(folder, options)
    host = model.host

    def simulate(inputs: Values) -> NetworkRun:
        ledger, backend = Ledger(), str(runner.backend)
        run_nodes = Host(host.graph, ledger.notes).run_each
        outputs = run_parts(model, inputs, runner, run_nodes, ledger, RangeWatch())
        notes = *model.notes, *ledger.notes
        return NetworkRun(
            model.name, model.config, backend, ledger.layers, notes, outputs, host.nodes
        )

    samples = Samples(host.graph, request.samples, request.labels)
    progress = options.get("progress", False)
    return run_samples(model, simulate, samples, None, request.simulate, output, progress)


def run_parts(
    model: CompiledModel,
    inputs: Values,
    runner: Runner,
    run_nodes: RunNodes,
    ledger: Ledger,
    watch: RangeWatch,
) -> Values:
    """The model's outputs. Each operation's run goes into the ledger."""

    def run_part(number: int, samples: Sequence[Values]) -> dict[int, Array]:
        part, observe = model.parts[number], model.observer(watch, number, samples)
        job = Job(model.programs[number], part.input_sums(samples[0], model.config.dtype))
        name = model.name + f", part {number}" * (len(model.parts) > 1)
        outputs, runs = runner.run_graph(part.graph, job, name, observe)
        for run in runs:
            ledger.add(run, about=name)
        return outputs

    return run_stages(model.host, model.parts, [inputs], run_part, run_nodes)[0]


def _opened(folder: Path, options: RunOptions) -> tuple[CompiledModel, Runner]:
    model = read_compiled(folder)
    _check_options(folder, model.config, options)
    return model, Runner(model.config, **options)


def _check_options(folder: Path, config: Config, options: RunOptions) -> None:
    given: Any = {k: v for k, v in options.items() if v is not None and v is not False}
    hardware: Any = hardware_of(given)
    own = {"top": config.top, "dtype": config.dtype} if "preset" in hardware else config.options()
    if (asked := Config.of(**{**own, **hardware})) != config:
        key = next(key for key, value in vars(asked).items() if value != vars(config)[key])
        raise InputError(
            f"{folder}: was compiled for {config}, which differs in its {key}; "
            "leave the hardware options out, or compile the model again"
        )
    if unused := sorted(given.keys() - hardware.keys() - _FOR_A_FOLDER):
        flag = unused[0].replace("_", "-")
        raise InputError(f"{folder}: a compiled model takes no --{flag}; leave that option out")
