"""`make results`: write docs/evidence/results.md and its plots, and print the headline table."""

import argparse
import re
import sys
from pathlib import Path

from dstc import DstcError
from dstc.files.output import write_folder
from dstc.running.options import BackendName
from dstc_synth.area.liberty import load_library
from dstc_synth.export.flavour import Flavour

from .engines import synthesise
from .page import make


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.results", description=__doc__)
    parser.add_argument("--liberty", type=Path, required=True, help="the cell library")
    parser.add_argument(
        "--backend", choices=list(map(str, BackendName)), default="rtl", help="model makes a draft"
    )
    parser.add_argument("--jobs", type=int, help="processes (default: one a core)")
    parser.add_argument("--output", type=Path, default=Path(__file__).parents[2] / "docs/evidence")
    options = parser.parse_args()
    load_library(options.liberty).check(Flavour.GATED)
    costs, versions = synthesise(options.liberty, options.jobs)
    text, pictures = make(costs, options.liberty.name, versions, options.backend, options.jobs)
    write_folder(options.output / "img", {**pictures})
    write_folder(options.output, {"results.md": text})
    print(re.findall(r"(?m)(?:^\|.*\n)+", text)[0], end="")


if __name__ == "__main__":
    try:
        main()
    except DstcError as error:
        sys.exit(str(error))
