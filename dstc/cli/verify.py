from dstc.api.verify import SIMULATORS, verify
from dstc.reports.tables import plain_table
from dstc_model.config import Config

from .options import (
    Arguments,
    Commands,
    add_command,
    add_hardware_options,
    hardware_options,
    print_json,
)


def register(commands: Commands) -> None:
    summary = "run the cocotb benches on a design"
    parser = add_command(commands, "verify", run, summary, "dstc verify --array 4x4 --window 6")
    parser.add_argument(
        "--simulator", type=str.lower, choices=SIMULATORS, help="default: verilator"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of the stimulus (default: 1)")
    parser.add_argument("--jobs", type=int, metavar="N", help="random jobs in a test (default: 4)")
    add_hardware_options(parser)


def run(arguments: Arguments) -> int:
    hardware = hardware_options(arguments)
    given = {name: getattr(arguments, name) for name in ("simulator", "seed", "jobs")}
    passed = verify(**{name: each for name, each in given.items() if each is not None}, **hardware)
    config = Config.of(**hardware)
    if arguments.json:
        print_json({"verified": True, "passed": passed, "config": config.options()})
    else:
        rows = [("pass", bench, test) for bench, tests in passed.items() for test in tests]
        print(f"{plain_table(rows)}\nall {len(rows)} tests passed on {config}")
    return 0
