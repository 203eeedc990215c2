import argparse

from dstc.api.gemm import conv, gemm
from dstc.reports.tables import run_table
from dstc.running.result import Run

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
    parser = add_command(
        commands, "gemm", run_gemm, "run D = C + A*B on the core", "dstc gemm a.npy b.mtx -o d.npy"
    )
    parser.add_argument("a", metavar="A", help=".npy, SciPy's .npz, .mtx (.gz, .bz2) or .smtx")
    parser.add_argument("b", metavar="B")
    parser.add_argument("--c", metavar="C", help="the sums to start from (default: +0)")
    parser.add_argument("-o", "--output", metavar="D", help=".npy, .npz or .mtx")
    add_run_options(parser)

    example = "dstc conv x.npy w.npy --stride 2 --padding 1 -o y.npy"
    parser = add_command(commands, "conv", run_conv, "run a convolution on the core", example)
    parser.add_argument("x", metavar="X", help="the input, NCHW")
    parser.add_argument("w", metavar="W", help="the filters, OIHW")
    add_conv_options(parser)
    parser.add_argument("-o", "--output", metavar="Y", help=".npy")
    add_run_options(parser)


def add_conv_options(parser: Parser) -> None:
    parser.add_argument("--bias", metavar="FILE", help="a value for each filter")
    parser.add_argument("--stride", type=_numbers, default=1, metavar="S[,S]")
    parser.add_argument(
        "--padding", type=_numbers, default=0, metavar="P[,P]", help="or top,left,bottom,right"
    )
    parser.add_argument("--dilation", type=_numbers, default=1, metavar="D[,D]")
    parser.add_argument("--groups", type=int, default=1, metavar="G")


def run_gemm(arguments: Arguments) -> int:
    matrices = arguments.a, arguments.b, arguments.c
    return _show(gemm(*matrices, output=arguments.output, **run_options(arguments)), arguments)


def run_conv(arguments: Arguments) -> int:
    run = conv(
        arguments.x,
        arguments.w,
        arguments.bias,
        stride=arguments.stride,
        padding=arguments.padding,
        dilation=arguments.dilation,
        groups=arguments.groups,
        output=arguments.output,
        **run_options(arguments),
    )
    return _show(run, arguments)


def _show(run: Run, arguments: Arguments) -> int:
    if arguments.json:
        print_json(run.to_json())
    else:
        print(run_table(run))
    return 0


def _numbers(text: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not whole numbers with commas") from None
