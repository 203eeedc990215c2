"""The answer of `dstc legal` as plain text."""

from typing import Any

from tabulate import tabulate


def legality_text(result: dict[str, Any], reordered: bool) -> str:
    sections = [
        _section("statements", [f"{name}: {text}" for name, text in result["statements"].items()]),
        _section("dependences", _table(result["dependences"]) or ["none"]),
    ]
    if reordered:
        sections += [_section("schedule", result["schedule"]), _verdict(result)]
    return "\n".join(sections)


def _section(title: str, lines: list[str]) -> str:
    return "\n  ".join([title, *lines])


def _table(dependences: list[dict[str, Any]]) -> list[str]:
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


def _verdict(result: dict[str, Any]) -> str:
    if result["legal"]:
        return f"legal for all sizes\n\n{result['code'] or ''}".rstrip()
    broken = result["violations"]
    text = _section(
        "illegal", [f"{v['message']}\n    all broken pairs: {v['pairs']}" for v in broken]
    )
    if all(each["reduction"] and not each["at_once"] for each in broken):
        text += "\nThese are a reduction's updates. If their order may change, try --reorder-sums."
    return text
