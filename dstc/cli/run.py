import os

from dstc.api.run import run
from dstc.networks.result import NetworkRun
from dstc.reports.networks import network_table
from dstc.reports.tables import run_table
from dstc_model.errors import InputError

from .options import (
    Arguments,
    Commands,
    Parser,
    add_command,
    add_run_options,
    print_json,
    run_options,
)


def register(commands: Commands) -> None:
    summary = "run a layer, an ONNX model or a topology on the core"
    example = "dstc run model.onnx --input x.npy --prune 0.8"
    parser = add_command(commands, "run", run_file, summary, example)
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a layer (.npz), a model (.onnx) or a SCALE-Sim topology (.csv)",
    )
    parser.add_argument(
        "--input", action="append", metavar="[NAME=]X", help="a model's input, .npy or .pb; repeat"
    )
    parser.add_argument("-o", "--output", metavar="OUT", help="the result, or a model's first")
    parser.add_argument(
        "--density", metavar="A,B", help="of a topology's activations and weights (default: 1,1)"
    )
    add_report_options(parser)
    add_run_options(parser)


def add_report_options(parser: Parser) -> None:
    parser.add_argument("--report", metavar="OUT.html", help="write one self-contained page")
    parser.add_argument("--csv", metavar="OUT.csv", help="write a row for each layer")


def run_file(arguments: Arguments) -> int:
    result = run(
        arguments.file,
        arguments.input and model_inputs(arguments.input),
        output=arguments.output,
        density=arguments.density,
        report=arguments.report,
        csv=arguments.csv,
        **run_options(arguments),
    )
    if arguments.json:
        print_json(result.to_json())
    else:
        print(network_table(result) if isinstance(result, NetworkRun) else run_table(result))
    return 0


def model_inputs(given: list[str]) -> list[str] | dict[str, str]:
    named = dict(text.split("=", 1) for text in given if "=" in text and not os.path.lexists(text))
    if named and len(named) < len(given):
        raise InputError("--input: name each input once, as NAME=FILE, or name none of them")
    return named or given
