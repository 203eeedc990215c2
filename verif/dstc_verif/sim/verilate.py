"""Building a Verilator model together with a C++ driver, as a library that Python loads."""

import ctypes
import os
import re
import shutil
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from dstc_model.errors import InputError
from dstc_synth import tools
from dstc_synth.tools.cache import cached

_WAVE_FLAGS = {".vcd": ["--trace-vcd"], ".fst": ["--trace-fst"], ".saif": ["--trace-saif"]}
_HEADER = Path(__file__).with_name("harness.h")
_MANY_INSTANCES = 16


def wave_flags(wave: Path | None) -> list[str]:
    if wave is None:
        return []
    if wave.suffix.lower() not in _WAVE_FLAGS:
        raise InputError(f"{wave}: unknown waveform format; end the name with .vcd, .fst or .saif")
    return _WAVE_FLAGS[wave.suffix.lower()]


def build_library(
    verilog: str,
    top: str,
    driver: Path,
    defines: Mapping[str, int],
    flags: Sequence[str] = (),
    public: Sequence[tuple[str, str]] = (),
) -> ctypes.CDLL:
    """The driver sees the model as `Vtop`, and may include `harness.h`. Builds are cached.

    `public` has the module and the name of each inner signal that the driver may read.
    """
    readable = "".join(f'public_flat_rd -module "{m}" -var "{name}"\n' for m, name in public)
    # As flags, the defines would keep ccache from sharing Verilator's runtime among designs.
    prelude = "".join(f"#define {name} {value}\n" for name, value in defines.items())
    sources = {
        "shared.vlt": shared_modules(verilog) + readable,
        "top.v": verilog,
        "driver.cpp": prelude + driver.read_text(),
        "harness.h": _HEADER.read_text(),
    }
    # The compiler's C++ runtime may be newer than the one that NumPy has already loaded.
    private_runtime = " -static-libstdc++ -static-libgcc -Wl,--exclude-libs,ALL"
    arguments = [
        *("--cc", "--exe", "--build", "--prefix", "Vtop", "--top-module", top, "-o", "model.so"),
        *("-fno-dfg", "--x-assign", "fast", "--x-initial", "unique", "--no-timing", "-Wno-lint"),
        *("-CFLAGS", "-fPIC -fvisibility=hidden"),
        # One file compiles sooner than many, each with Verilator's headers.
        *("-MAKEFLAGS", "OPT_FAST=-O1 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"),
        *("-LDFLAGS", "-shared" + (private_runtime if sys.platform == "linux" else "")),
        *(*flags, "shared.vlt", "top.v", "driver.cpp"),
    ]

    def build(folder: Path) -> None:
        for name, text in sources.items():
            (folder / name).write_text(text)
        tools.run("verilator", [*arguments, "-j", str(os.cpu_count() or 1)], folder)
        (folder / "obj_dir" / "model.so").rename(folder / "model.so")
        shutil.rmtree(folder / "obj_dir")

    inputs = [*sources.values(), *arguments, tools.find("verilator").version]
    return ctypes.CDLL(str(cached("drivers", inputs, build) / "model.so"))


def shared_modules(verilog: str) -> str:
    """Settings under which all lanes run one copy of their code, which is then compiled once.

    Inlining, optimising across the ports, and the pass `dfg` would each make the copies differ.
    """
    instances = Counter(re.findall(r"^  (\w+) \S+ +\($", verilog, re.M))
    return "`verilator_config\n" + "".join(
        f'no_inline -module "{name}"\npublic_flat_rd -module "{name}" -port "*"\n'
        for name, count in instances.items()
        if count >= _MANY_INSTANCES
    )
