"""The progress bar."""

import sys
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
