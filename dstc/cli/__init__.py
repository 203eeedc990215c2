"""The command line. It parses a command, and prints what `dstc.api` returns."""

import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version

from dstc_model.errors import DstcError, DstcWarning

from . import commands
from .options import Parser


def build_parser() -> Parser:
    parser = Parser(prog="dstc", description="A dual-side sparse tensor core.")
    parser.add_argument("--version", action="version", version=f"dstc {version('dstc')}")
    parsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.register(parsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' names, in an ASCII locale
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", DstcWarning)
            warnings.showwarning = lambda message, *_, **__: _say(f"warning: {message}")
            arguments = build_parser().parse_args(argv)
            status: int = arguments.run(arguments)
            sys.stdout.flush()
            return status
    except DstcError as error:
        _say(str(error))
        return error.exit_status
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _say(f"{error.filename or 'file'}: {error.strerror or error}; check the path and the disk")
        return 2
    except MemoryError:
        _say("the job does not fit in this machine's memory; split it")
        return 2
    except KeyboardInterrupt:
        return 130


def _say(message: str) -> None:
    print("dstc:", " ".join(message.splitlines()), file=sys.stderr)
