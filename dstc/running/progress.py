"""The progress bar."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Never

from tqdm import tqdm


def progress_bar(name: str, total: float | None, shown: bool, unit: str = "") -> "tqdm[Never]":
    """It counts in `unit`, or else in percent. In a log it shows only for long work, and seldom."""
    pause = 0.5 if sys.stderr.isatty() else 60
    count = "{n} of {total} {unit}" if total else "{n} {unit}"
    done = f"{count}, {{elapsed}}" if unit else "{percentage:3.0f}% {bar:20} {elapsed}<{remaining}"
    return tqdm(
        desc=name,
        total=total if unit else 1.000001,  # shares may add up to a rounding error over one
        unit=unit,
        bar_format="{desc}: " + done,
        disable=not shown,
        leave=False,
        delay=pause,
        mininterval=pause,
        miniters=0,
    )


@contextmanager
def status_line(name: str, shown: bool) -> Iterator[Callable[[str], None]]:
    """For work that cannot be counted. It gives a function that takes the state in words."""
    with progress_bar(name, None, shown) as bar:
        bar.bar_format = "{desc}, {elapsed}"

        def show(state: str) -> None:
            bar.set_description_str(f"{name}: {state}", refresh=False)
            bar.update(0)

        yield show
