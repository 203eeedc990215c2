"""Building a Verilator model together with a C++ driver, as a library that Python loads."""

import ctypes
import os
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from dstc_model.errors import InputError
from dstc_synth import tools
from dstc_synth.tools.cache import cached

_WAVE_FLAGS = {".vcd": ["--trace-vcd"], ".fst": ["--trace-fst"]}
_HEADER = Path(__file__).with_name("harness.h")


def wave_flags(wave: Path | None) -> list[str]:
    if wave is None:
        return []
    if wave.suffix.lower() not in _WAVE_FLAGS:
        raise InputError(f"{wave}: unknown waveform format; end the name with .vcd or .fst")
    return _WAVE_FLAGS[wave.suffix.lower()]


def build_library(
    verilog: str, top: str, driver: Path, defines: Mapping[str, int], flags: Sequence[str] = ()
) -> ctypes.CDLL:
    """The driver sees the model as `Vtop`, and may include `harness.h`. Builds are cached."""
    sources = {"top.v": verilog, "driver.cpp": driver.read_text(), "harness.h": _HEADER.read_text()}
    compile_flags = ["-fPIC", "-fvisibility=hidden", *(f"-D{k}={v}" for k, v in defines.items())]
    # The compiler's C++ runtime may be newer than the one that NumPy has already loaded.
    private_runtime = " -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
    arguments = [
        *("--cc", "--exe", "--build", "--prefix", "Vtop", "--top-module", top, "-o", "model.so"),
        *("-O3", "--x-assign", "fast", "--x-initial", "unique", "--no-timing", *flags),
        *("-CFLAGS", " ".join(compile_flags), "-MAKEFLAGS", "OPT_FAST=-O1"),
        *("-LDFLAGS", "-shared" + (private_runtime if sys.platform == "linux" else "")),
        *("top.v", "driver.cpp"),
    ]

    def build(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_text(text)
        tools.run("verilator", [*arguments, "-j", str(os.cpu_count() or 1)], folder)
        (folder / "obj_dir" / "model.so").rename(folder / "model.so")
        shutil.rmtree(folder / "obj_dir")

    inputs = [*sources.values(), *arguments, tools.find("verilator").version]
    return ctypes.CDLL(str(cached("drivers", inputs, build) / "model.so"))
