from dstc.api.verilog import verilog

from .options import (
    Arguments,
    Commands,
    add_command,
    add_hardware_options,
    hardware_options,
    print_json,
)


def register(commands: Commands) -> None:
    summary = "write a design's Verilog, port table and test bench"
    parser = add_command(commands, "verilog", run, summary, "dstc verilog -o build/core --name npu")
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument("--name", default="dstc", metavar="PREFIX", help="of every module")
    add_hardware_options(parser)


def run(arguments: Arguments) -> int:
    files = verilog(arguments.output, arguments.name, **hardware_options(arguments))
    if arguments.json:
        print_json({"files": list(map(str, files))})
    else:
        print(*files, sep="\n")
    return 0
