"""The files that `--report`, `--csv` and `--plot` ask for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dstc.files.output import StrPath, check_writable, replacing
from dstc.studies.result import Study
from dstc_model.errors import InputError

from .spreadsheet import spreadsheet

_SUFFIXES = {"report": (".html", ".htm"), "csv": (".csv",), "plot": (".png", ".svg", ".pdf")}


@dataclass(frozen=True)
class Destinations:
    """The paths of a command's reports, which are checked before the run starts."""

    inputs: Sequence[object]
    """A topology is a .csv file too, and must not be replaced by its own results."""
    report: StrPath | None = None
    csv: StrPath | None = None
    plot: StrPath | None = None

    def __post_init__(self) -> None:
        for option, suffixes in _SUFFIXES.items():
            if (path := getattr(self, option)) is not None:
                if Path(path).suffix.lower() not in suffixes:
                    raise InputError(
                        f"{path}: end the name for --{option} in {', '.join(suffixes)}"
                    )
                check_writable(path)
        paths = (each for each in self.inputs if isinstance(each, str | Path))
        if self.csv is not None and any(_same(path, self.csv) for path in paths):
            raise InputError(f"{self.csv}: is an input of this run; give --csv another name")

    def write(self, study: Study, title: str) -> None:
        if self.csv is not None:
            with replacing(self.csv) as scratch:
                scratch.write_text(spreadsheet(study), "utf-8", "backslashreplace", newline="")
        if self.report is not None:
            from .page import page

            with replacing(self.report) as scratch:
                scratch.write_text(page(study, title), "utf-8", "backslashreplace")
        if self.plot is not None:
            from .accuracy import accuracy_plot, scored
            from .front import front

            if scored(study) or any(design.place for design in study.designs):
                figure = accuracy_plot(study) if scored(study) else front(study)
                with replacing(self.plot) as scratch:
                    figure.savefig(scratch, dpi=150, format=Path(self.plot).suffix[1:].lower())


def _same(one: StrPath, other: StrPath) -> bool:
    return Path(one).exists() and Path(other).exists() and Path(one).samefile(other)
