"""Each command calls the function of its name, and formats the result.

Reports are imported where they are used, so that `--help` loads no heavy library.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import dstc
from dstc.api import options
from dstc_model.config import Config

from .options import Arguments, Commands, add_command, add_options, keywords, print_json


class Answer(NamedTuple):
    """What a command prints with `--json` and without, and how it then ends."""

    facts: dict[str, Any]
    text: str
    status: int = 0
    complaint: str | None = None


Command: TypeAlias = Callable[..., Answer]


def register(commands: Commands) -> None:
    for command, declared, example in (
        (gemm, options.GEMM, "a.npy b.mtx -o d.npy"),
        (conv, options.CONV, "x.npy w.npy --stride 2 --padding 1 -o y.npy"),
        (run, options.RUN, "model.onnx --input x.npy --prune 0.8"),
        (compile, options.COMPILE, "model.onnx -o build/model --preset fpga --input x.npy"),
        (prune, options.PRUNE, "model.onnx --prune balanced:0.8 -o pruned.onnx"),
        (verilog, options.VERILOG, "-o build/core --name npu"),
        (area, options.AREA, "--liberty sky130hd_tt.lib.gz --clock-gating"),
        (legal, options.LEGAL, "examples/nests/diagonal.py --apply 'interchange i j'"),
        (tune, options.TUNE, "layer.npz -o schedule.json"),
        (compare, options.COMPARE, "examples/layers/*.npz --backend model --liberty cells.lib"),
        (sweep, options.SWEEP, "128x128x256 --window 4 8 --density 0.5,0.5 0.2,0.2 --plot f.png"),
        (verify, options.VERIFY, "--array 4x4 --window 6"),
        (tools, options.TOOLS, "install"),
    ):
        _add(commands, command, declared, example)


def _add(commands: Commands, command: Command, declared: options.Options, example: str) -> None:
    def perform(arguments: Arguments) -> int:
        answer = command(**keywords(arguments, declared))
        if arguments.json:
            print_json(answer.facts)
        elif answer.text:
            print(answer.text)
        if answer.complaint:
            error = dstc.DstcError(answer.complaint)
            error.exit_status = answer.status
            raise error
        return answer.status

    name, summary = command.__name__, command.__doc__ or ""
    add_options(add_command(commands, name, perform, summary, f"dstc {name} {example}"), declared)


def gemm(**given: Any) -> Answer:
    """run D = C + A*B on the core"""
    return _ran(dstc.gemm(**given))


def conv(**given: Any) -> Answer:
    """run a convolution on the core"""
    return _ran(dstc.conv(**given))


def run(**given: Any) -> Answer:
    """run a layer, a folder of layers, an ONNX or TFLite model or a topology on the core"""
    return _ran(dstc.run(**given))


def _ran(result: "dstc.Run | dstc.NetworkRun") -> Answer:
    from dstc.reports.networks import network_table
    from dstc.reports.tables import run_table

    text = run_table(result) if isinstance(result, dstc.Run) else network_table(result)
    return Answer(result.to_json(), text)


def compile(**given: Any) -> Answer:
    """compile an ONNX or TFLite model once for the accelerator, with a C runtime"""
    from dstc.reports.compiled import compilation_table

    facts = dstc.compile(**given)
    return Answer(facts, compilation_table(facts))


def prune(**given: Any) -> Answer:
    """write a pruned model, or choose each layer's sparsity for a budget of accuracy"""
    from dstc.reports.pruning import pruning_table

    facts = dstc.prune(**given)
    return Answer(facts, pruning_table(facts))


def verilog(**given: Any) -> Answer:
    """write a design's Verilog, with its test bench and constraints"""
    files = list(map(str, dstc.verilog(**given)))
    return Answer({"files": files}, "\n".join(files))


def area(**given: Any) -> Answer:
    """estimate area and timing, block by block"""
    from dstc.reports.area import area_table

    result = dstc.area(**given)
    return Answer(result, area_table(result))


def legal(**given: Any) -> Answer:
    """show a loop nest's dependences, and check a new order of its loops"""
    from dstc.reports.legality import legality_text

    result = dstc.legal(**given)
    text = legality_text(result, reordered="schedule" in given or "apply" in given)
    return Answer(result, text, 0 if result["legal"] else dstc.DstcError.exit_status)


def tune(**given: Any) -> Answer:
    """find the fastest legal schedule of a product or convolution"""
    from dstc.reports.tuning import ranking_table

    tuning = dstc.tune(**given)
    return Answer(tuning.to_json(), ranking_table(tuning, given.get("output")))


def compare(workloads: list[str], **given: Any) -> Answer:
    """run workloads on every engine, and compare speed and area"""
    return _studied(dstc.compare(*workloads, **given))


def sweep(workloads: list[str], **given: Any) -> Answer:
    """run every combination of designs, densities and workloads; run it again to resume"""
    return _studied(dstc.sweep(*workloads, **given))


def _studied(study: "dstc.Study") -> Answer:
    from dstc.reports.studies import study_table

    text = study_table(study) if any(point.run for point in study.points) else ""
    if not study.failures:
        return Answer(study.to_json(), text)
    worst = min(study.failures, key=lambda failure: failure.exit_status)  # a mismatch comes first
    others = f" (and {len(study.failures) - 1} more failed)" if study.failures[1:] else ""
    return Answer(study.to_json(), text, worst.exit_status, worst.message + others)


def verify(**given: Any) -> Answer:
    """run the cocotb benches on a design"""
    from dstc.reports.text import plain_table

    passed = dstc.verify(**given)
    config = Config.of(**{name: given.get(name) for name in options.HARDWARE})
    rows = [("pass", bench, test) for bench, tests in passed.items() for test in tests]
    text = f"{plain_table(rows)}\nall {len(rows)} tests passed on {config}"
    return Answer({"verified": True, "passed": passed, "config": config.options()}, text)


def tools(**given: Any) -> Answer:
    """show or install Verilator, Icarus and Yosys"""
    from dstc.reports.text import plain_table

    found = dstc.tools(install="install" in given)
    text = plain_table([[name, *facts.values()] for name, facts in found.items()])
    missing = any("problem" in facts for facts in found.values())
    return Answer(found, text, dstc.ToolError.exit_status if missing else 0)
