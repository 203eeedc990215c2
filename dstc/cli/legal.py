from typing import Any

from dstc.legal import FORMS

from .options import Arguments, Commands, add_command, print_json


def register(commands: Commands) -> None:
    parser = add_command(
        commands,
        "legal",
        run,
        "show a loop nest's dependences, and check a new order of its loops",
        "dstc legal examples/nests/diagonal.py --apply 'interchange i j'",
    )
    parser.add_argument("nest", metavar="NEST.py", help="loops in plain Python; never executed")
    for flag, metavar, meaning in (
        ("--schedule", "TIME", "one statement's time, such as 'S0: j, i'; give one for each"),
        ("--apply", "STEP", f"a transformation; repeat to compose: {FORMS}"),
    ):
        parser.add_argument(flag, action="append", default=[], metavar=metavar, help=meaning)
    parser.add_argument(
        "--reorder-sums", action="store_true", help="let a reduction's updates change their order"
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="draw a nest of one or two loops (.png, .svg or .pdf)"
    )


def run(arguments: Arguments) -> int:
    from dstc.api.legal import legal
    from dstc_model.polyhedral import IllegalSchedule

    result = legal(
        arguments.nest,
        schedule=arguments.schedule,
        apply=arguments.apply,
        reorder_sums=arguments.reorder_sums,
        plot=arguments.plot,
    )
    if arguments.json:
        print_json(result)
    else:
        _section("statements", [f"{name}: {text}" for name, text in result["statements"].items()])
        _section("dependences", _table(result["dependences"]) or ["none"])
        if arguments.schedule or arguments.apply:
            _section("schedule", result["schedule"])
            _verdict(result)
    return 0 if result["legal"] else IllegalSchedule.exit_status


def _section(title: str, lines: list[str]) -> None:
    print(title, *lines, sep="\n  ")


def _table(dependences: list[dict[str, Any]]) -> list[str]:
    from tabulate import tabulate

    rows = [
        [
            each["kind"],
            f"{each['source']} {each['source_access']} -> {each['sink']} {each['sink_access']}",
            _distance(each["distance"]),
            "reduction" if each["reduction"] else "",
        ]
        for each in dependences
    ]
    return tabulate(rows, tablefmt="plain").splitlines()


def _distance(steps: list[int | None] | None) -> str:
    if steps is None:
        return "distance not found"
    entries = ", ".join("*" if step is None else str(step) for step in steps)
    return f"distance ({entries})" if steps else "no shared loop"


def _verdict(result: dict[str, Any]) -> None:
    if result["legal"]:
        print("legal for all sizes", result["code"] or "", sep="\n\n", end="")
        return
    print("illegal")
    for violation in result["violations"]:
        print(f"  {violation['message']}\n    all broken pairs: {violation['pairs']}")
    if all(each["reduction"] and not each["at_once"] for each in result["violations"]):
        print("These are a reduction's updates. If their order may change, try --reorder-sums.")
