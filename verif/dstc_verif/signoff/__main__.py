"""`python -m dstc_verif.signoff [PART...]` runs the parts and writes their tables into the page."""

import argparse
import json
import re
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import grimp
from tabulate import tabulate

from dstc_model.errors import DstcError
from dstc_synth import tools
from dstc_synth.tools.cache import cached
from dstc_verif.benches.suite import MODULE_BENCH, TOP_BENCHES

from . import Table

PARTS = {
    "arithmetic": "dstc_verif.arithmetic",
    "proofs": "dstc_verif.formal",
    **{
        name: f"dstc_verif.signoff.{name}"
        for name in ("coverage", "mutants", "netlist", "generator", "soak")
    },
}
"""The module whose `sign_off` runs each."""

_PACKAGES = "dstc_verif", "dstc_synth", "dstc_hw", "dstc_model"
_BENCHES = (
    "dstc_verif.benches",
    *TOP_BENCHES.values(),
    MODULE_BENCH,
    "dstc_verif.signoff.mutant_bench",
)
"""A simulator imports these by name."""


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m dstc_verif.signoff")
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--page", type=Path, default=Path("docs/evidence/signoff.md"))
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.parts) - PARTS.keys():
        parser.error(f"unknown part {min(unknown)!r}; use any of {', '.join(PARTS)}")
    if not arguments.page.is_file():
        parser.error(f"{arguments.page} does not exist; run this from the repository's root")
    status = 0
    for part in arguments.parts or PARTS:
        start = time.monotonic()
        try:
            text = tabulate(result(PARTS[part]), "keys", "github", disable_numparse=True)
        except DstcError as error:
            text, status = f"**Failed:** {error}", error.exit_status
            print(*getattr(error, "__notes__", ()), file=sys.stderr)
        write_section(arguments.page, part, text)
        print(f"{part}, in {time.monotonic() - start:.0f} s:\n{text}\n", flush=True)
    return status


def result(module: str) -> Table:
    """A pass is kept until a source or a tool changes. A failure is never kept."""

    def build(folder: Path) -> None:
        (folder / "table.json").write_text(json.dumps(import_module(module).sign_off()))

    versions = (tools.find(name).version for name in tools.REQUIREMENTS)
    folder = cached("signoff", [module, *versions, *sources(module)], build)
    table: Table = json.loads((folder / "table.json").read_text())
    return table


def sources(module: str) -> list[Path]:
    """All that `module` imports, however indirectly, and the C++ and templates beside it."""
    graph = grimp.build_graph(*_PACKAGES, cache_dir=None)

    def with_imports(name: str) -> set[str]:
        own = {name, *graph.find_descendants(name)}
        return own | graph.find_upstream_modules(name, as_package=True)

    named_by_records = "dstc_hw", "dstc_model.timing"
    names = with_imports(module).union(*map(with_imports, named_by_records))
    if "dstc_verif.benches.launch" in names:
        names = names.union(*map(with_imports, _BENCHES))
    files = {Path(spec.origin) for spec in map(find_spec, names) if spec and spec.origin}
    beside = {each for file in files for each in file.parent.glob("*.*") if each.suffix != ".py"}
    return sorted(files | beside)


def write_section(page: Path, part: str, text: str) -> None:
    section = rf"(<!-- {part} -->\n).*?(<!-- /{part} -->)"
    new, count = re.subn(section, lambda m: f"{m[1]}{text}\n{m[2]}", page.read_text(), flags=re.S)
    assert count == 1, f"{page} has no place for {part}"
    page.write_text(new)


if __name__ == "__main__":
    sys.exit(main())
