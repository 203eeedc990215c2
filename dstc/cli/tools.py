from tabulate import tabulate

from dstc.api.tools import tools
from dstc_model.errors import ToolError

from .options import Arguments, Commands, add_command, print_json


def register(commands: Commands) -> None:
    parser = add_command(
        commands, "tools", run, "show or install Verilator, Icarus and Yosys", "dstc tools install"
    )
    parser.add_argument("action", nargs="?", choices=["install"], help="get them from conda-forge")


def run(arguments: Arguments) -> int:
    found = tools(install=arguments.action == "install")
    if arguments.json:
        print_json(found)
    else:
        rows = [[name, *facts.values()] for name, facts in found.items()]
        print(tabulate(rows, tablefmt="plain", disable_numparse=True))
    return ToolError.exit_status if any("problem" in facts for facts in found.values()) else 0
