"""The parser, and the flags that it makes of declared options."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from typing import Any, NoReturn, TypeAlias

from dstc.api.options import SCHEDULING, Option, Options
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


def add_options(parser: Parser, options: Options) -> None:
    groups: dict[str | None, Any] = {None: parser}
    for name, option in options.items():
        if option.group not in groups:
            group = parser.add_argument_group(option.group)
            groups[option.group] = (
                group.add_mutually_exclusive_group() if name in SCHEDULING else group
            )
        if option.flags != ():
            _add_flag(groups[option.group].add_argument, name, option)


def _add_flag(add: Callable[..., object], name: str, option: Option) -> None:
    """What is not given stays None, and so is left to the function's own default."""
    dashed, text = name.replace("_", "-"), str(option)
    flags = option.flags or (f"--{dashed}",)
    if option.metavar or option.choices:
        add(
            *flags,
            action=("extend" if option.count else "append") if option.repeats else "store",
            nargs=option.count,
            type=str.lower if option.choices else option.parse,
            choices=option.choices and list(map(str, option.choices)),
            metavar=option.metavar,
            help=text,
            **{"required": True} if option.required else {},
        )
    elif flags == (name,):
        add(name, nargs=option.count, choices=[name], help=text)
    elif option.default:
        add(f"--no-{dashed}", dest=name, action="store_const", const=False, help=f"do not {text}")
    else:
        add(*flags, action="store_const", const=True, help=text)
    if name == "tune":
        text = "as --tune, but reorder only the filters, from the weights alone"
        add("--tune-weights", dest=name, action="store_const", const="weights", help=text)


def keywords(arguments: Arguments, options: Options) -> dict[str, Any]:
    """What was typed, as the command's function takes it."""
    given = {name: each for name in options if (each := vars(arguments).get(name)) is not None}
    if "progress" in options:
        given["progress"] = True
    if "trace" in given:
        given["trace"] = sys.stderr if arguments.json else sys.stdout
    for name in given.keys() & {"input", "samples"}:
        given[name] = _model_inputs(name, given[name])
    return given


def _model_inputs(option: str, given: list[str]) -> list[str] | dict[str, str]:
    named = dict(text.split("=", 1) for text in given if "=" in text and not os.path.lexists(text))
    if named and len(named) < len(given):
        raise InputError(f"--{option}: name each input once, as NAME=FILE, or name none of them")
    return named or given


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2, allow_nan=False))
