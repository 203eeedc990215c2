from collections.abc import Container
from typing import Any

from dstc.api.compare import compare
from dstc.reports.studies import study_table
from dstc.running.options import BackendName
from dstc.studies.result import Study

from .options import (
    Arguments,
    Commands,
    Parser,
    add_command,
    add_hardware_options,
    hardware_options,
    print_json,
)
from .run import add_report_options, model_inputs

SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}


def register(commands: Commands) -> None:
    summary = "run workloads on every engine, and set speed beside area"
    example = "dstc compare examples/layers/*.npz --backend model --liberty cells.lib"
    parser = add_command(commands, "compare", run_compare, summary, example)
    add_design_options(parser, several=["engine"], engine="default: all")
    add_study_options(parser)


def add_design_options(parser: Parser, several: Container[str], **helps: str) -> None:
    """The hardware options, of which `several` take lists."""
    single = Parser(add_help=False)
    add_hardware_options(single)
    group = parser.add_argument_group("hardware")
    for option in single._actions:
        same = {key: getattr(option, key) for key in ("type", "choices", "metavar")}
        same["help"] = helps.get(option.dest, option.help)
        group.add_argument(
            *option.option_strings, **same, **SEVERAL if option.dest in several else {}
        )


def add_study_options(parser: Parser, **several: Any) -> None:
    parser.add_argument(
        "workloads",
        nargs="+",
        metavar="WORKLOAD",
        help="a layer (.npz), model (.onnx), topology (.csv), matrices A B, or sizes MxNxK",
    )
    group = parser.add_argument_group("running")
    group.add_argument("--backend", type=str.lower, choices=list(map(str, BackendName)))
    group.add_argument("--input", action="append", metavar="[NAME=]X", help="a model's; repeat")
    group.add_argument("--density", metavar="A,B", help="of a topology or MxNxK", **several)
    group.add_argument(
        "--prune", metavar="2:4|SPARSITY", help="zero the smallest of B or W", **several
    )
    group = parser.add_argument_group("area")
    group.add_argument("--liberty", metavar="FILE", help="a cell library, for mm2 and the clock")
    group.add_argument("--clock-gating", action="store_true", help="as for `dstc area`")
    group.add_argument("--no-area", dest="area", action="store_false", help="synthesise nothing")
    add_report_options(parser)


def study_options(arguments: Arguments) -> dict[str, Any]:
    names = "density", "prune", "backend", "area", "liberty", "clock_gating", "report", "csv"
    return {
        **{name: getattr(arguments, name) for name in names},
        **hardware_options(arguments),
        "input": arguments.input and model_inputs(arguments.input),
        "progress": True,
    }


def show(study: Study, arguments: Arguments) -> None:
    if arguments.json:
        print_json(study.to_json())
    else:
        print(study_table(study))


def run_compare(arguments: Arguments) -> int:
    show(compare(*arguments.workloads, **study_options(arguments)), arguments)
    return 0
