"""What all plain-text reports share."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def plain_table(rows: Iterable[Sequence[str]]) -> str:
    cells = [list(map(printable, row)) for row in rows]
    return tabulate(cells, tablefmt="plain", disable_numparse=True)


def ruled_table(rows: Sequence[dict[str, str]], *words: str) -> str:
    """Figures go to the right, and the columns named as `words` to the left."""
    headings, cells = filled(rows)
    align = ["left" if heading in words else "right" for heading in headings]
    return tabulate(cells, headings, colalign=align or None, disable_numparse=True)


def filled(rows: Sequence[dict[str, str]]) -> tuple[list[str], list[list[str]]]:
    """Headings and cells, without the columns that no row fills."""
    headings = [key for key in (rows[0] if rows else ()) if any(row[key] for row in rows)]
    return headings, [[printable(row[key]) for key in headings] for row in rows]


def figure(value: float | None, style: str) -> str:
    return format(value, style) if value else ""


def times(ratio: float | None) -> str:
    return f"{ratio:,.2f}x" if ratio else ""


def share(value: float) -> str:
    """A share as a percentage, in which a small one does not round to zero."""
    return "<0.1%" if 0 < value < 0.001 else f"{value:.1%}"


def printable(text: str) -> str:
    """A name from a file must not move the cursor or break a row."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
