from dstc.api.tune import tune
from dstc.reports.tuning import ranking_table

from .gemm import add_conv_options
from .options import (
    Arguments,
    Commands,
    add_command,
    add_hardware_options,
    hardware_options,
    print_json,
)


def register(commands: Commands) -> None:
    summary = "find the fastest legal schedule of a product or convolution"
    parser = add_command(commands, "tune", run, summary, "dstc tune layer.npz -o schedule.json")
    parser.add_argument("a", metavar="LAYER|A|X", help="a layer file (.npz), or the first operand")
    parser.add_argument("b", metavar="B|W", nargs="?", help="with four axes, they are convolved")
    parser.add_argument("--c", metavar="C", help="the sums that a product starts from")
    add_conv_options(parser)
    parser.add_argument("--prune", metavar="2:4|SPARSITY", help="zero the smallest of B or W")
    parser.add_argument(
        "--weights-only", action="store_true", help="place nothing by a look at A or X"
    )
    parser.add_argument("-o", "--output", metavar="FILE.json", help="for --schedule-file")
    add_hardware_options(parser)


def run(arguments: Arguments) -> int:
    tuning = tune(
        arguments.a,
        arguments.b,
        arguments.c,
        bias=arguments.bias,
        stride=arguments.stride,
        padding=arguments.padding,
        dilation=arguments.dilation,
        groups=arguments.groups,
        output=arguments.output,
        weights_only=arguments.weights_only,
        prune=arguments.prune,
        progress=True,
        **hardware_options(arguments),
    )
    if arguments.json:
        print_json(tuning.to_json())
    else:
        print(ranking_table(tuning, arguments.output))
    return 0
