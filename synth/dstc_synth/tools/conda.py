"""Installs packages from conda-forge: `python -m dstc_synth.tools.conda FOLDER SPEC...`.

A process of its own, because rattler's threads can crash an interpreter that is shutting down.
"""

import asyncio
import os
import sys

import rattler
from rattler.exceptions import SolverError

from .finding import NO_BUILDS


async def install(folder: str, *specs: str) -> None:
    platform = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=platform)
    await rattler.install(records, folder, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    try:
        asyncio.run(install(*sys.argv[1:]))
    except Exception as error:  # rattler's exceptions share no base
        print(error, flush=True)
        os._exit(NO_BUILDS if isinstance(error, SolverError) else 1)
    os._exit(0)
