"""What the commands share: the parser, the common options, and JSON output."""

import argparse
import json
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias, cast

from dstc.running.options import BackendName, RunOptions
from dstc_model.config import HardwareOptions, Top
from dstc_model.config.design import DEFAULT_BUS, DEFAULT_SCRATCHPAD, PRESETS
from dstc_model.config.engines import DECOUPLED, ENGINES
from dstc_model.config.operand_types import DTYPES
from dstc_model.errors import InputError

Commands: TypeAlias = "argparse._SubParsersAction[Parser]"
Arguments: TypeAlias = argparse.Namespace


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def add_command(
    commands: Commands, name: str, run: Callable[[Arguments], int], summary: str, example: str
) -> Parser:
    """A command with `--json`, whose `run` returns the exit status."""
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=f"example:\n  {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,  # an abbreviation would break when a later release adds a flag
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object only")
    parser.set_defaults(run=run)
    return parser


def add_hardware_options(parser: Parser) -> None:
    group = parser.add_argument_group("hardware")
    for flag, choices, meaning in (
        ("--preset", PRESETS, "paper is condensed at 8x16; fpga fits an ECP5"),
        ("--engine", ENGINES, "default: decoupled"),
        ("--dtype", DTYPES, "operand type (default: fp16)"),
        ("--top", Top, "the bare core (default), or with memory ports and instructions"),
    ):
        group.add_argument(flag, type=str.lower, choices=list(map(str, choices)), help=meaning)
    group.add_argument("--array", metavar="RxC", help="multipliers (default: 8x8)")
    group.add_argument(
        "--tile", type=int, metavar="N", help="side of the output tile (default: 32; baselines: 16)"
    )
    group.add_argument(
        "--window", type=int, metavar="N", help=f"steps in flight (default: {DECOUPLED.window})"
    )
    for flag, unit, meaning in (
        ("--bus", "BITS", f"the accelerator's memory port (default: {DEFAULT_BUS})"),
        ("--scratchpad", "KIB", f"the accelerator's scratchpads (default: {DEFAULT_SCRATCHPAD})"),
    ):
        group.add_argument(flag, type=int, metavar=unit, help=meaning)


def add_run_options(parser: Parser) -> None:
    """The hardware options, and those of every command that runs a workload."""
    add_hardware_options(parser)
    group = parser.add_argument_group("running")
    group.add_argument(
        "--backend",
        type=str.lower,
        choices=list(map(str, BackendName)),
        help="the simulated Verilog (default), the cycle model, or the golden model alone",
    )
    group.add_argument("--prune", metavar="2:4|SPARSITY", help="zero the smallest of B or W")
    group.add_argument("--wave", metavar="FILE", help="write a waveform (.fst or .vcd)")
    group.add_argument(
        "--emit", metavar="DIR", help="save the accelerator's program, memory and expected output"
    )
    group.add_argument(
        "--trace", action="store_const", const=True, help="list what the accelerator's program does"
    )
    schedule = group.add_mutually_exclusive_group()
    schedule.add_argument("--schedule", metavar="TIME", help="of the loops, as in 'S0: j, i, k'")
    schedule.add_argument("--schedule-file", metavar="FILE", help="as saved by `dstc tune -o`")
    for flag, value, meaning in (
        ("--tune", True, "find the fastest legal schedule first, and run that"),
        ("--tune-weights", "weights", "the same, but place nothing by a look at A or X"),
    ):
        schedule.add_argument(flag, dest="tune", action="store_const", const=value, help=meaning)


def run_options(arguments: Arguments) -> RunOptions:
    given = _given(arguments, RunOptions) | {"progress": True}
    if "trace" in given:
        given["trace"] = sys.stderr if arguments.json else sys.stdout
    return cast(RunOptions, given)


def hardware_options(arguments: Arguments) -> HardwareOptions:
    return cast(HardwareOptions, _given(arguments, HardwareOptions))


def _given(arguments: Arguments, options: type) -> dict[str, Any]:
    values = {name: getattr(arguments, name, None) for name in options.__annotations__}
    return {name: value for name, value in values.items() if value is not None}


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
