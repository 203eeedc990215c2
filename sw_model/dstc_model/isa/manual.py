"""The manual's tables. `python -m dstc_model.isa.manual PAGE...` brings pages up to date."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from .instructions import FIELDS, KINDS, Field, mnemonic
from .registers import COUNTER_OFFSETS, COUNTERS, FAULTS, REGISTERS

_GENERATED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: str) -> str:
    """The page with each `<!-- generated: NAME -->` section written anew."""
    tables = {"instructions": _instructions, "registers": _registers, "faults": _faults}
    return _GENERATED.sub(lambda match: match[1] + tables[match[2]]() + match[3], page)


def _table(header: str, rows: Iterable[Iterable[object]]) -> str:
    first, *others = (f"| {' | '.join(map(str, cells))} |\n" for cells in [header.split(), *rows])
    return first + "|---" * len(header.split()) + "|\n" + "".join(others)


def _bits(field: Field) -> str:
    return f"{field.offset + field.width - 1}:" * (field.width > 1) + str(field.offset)


def _instructions() -> str:
    sections = []
    for opcode, kind in KINDS.items():
        sections.append(f"### {mnemonic(kind)} (opcode {opcode})\n\n{kind.__doc__}\n")
        if fields := [f"- `{f.name}` [{_bits(f)}]: {f.meaning}\n" for f in FIELDS[kind]]:
            sections.append("".join(fields))
    return "\n".join(sections)


def _registers() -> str:
    rows = []
    for name, (offset, access, meaning, fields) in REGISTERS.items():
        parts = "".join(f"<br>`{f.name}` [{_bits(f)}] {f.meaning}" for f in fields.values())
        rows.append((f"{offset:#04x}", name.upper(), access, meaning + parts))
    rows += [
        (f"{at:#04x}", name.upper(), "R", COUNTERS[name]) for name, at in COUNTER_OFFSETS.items()
    ]
    return _table("offset name access meaning", rows)


def _faults() -> str:
    return _table("code name cause", ((f.value, f.name, meaning) for f, meaning in FAULTS.items()))


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refreshed(path.read_text()))
