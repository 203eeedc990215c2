"""Compile a model, build firmware around it, and run that on the simulated SoC: `make soc`.

With `--ulx3s`, then make a bitstream of the same SoC for that board: `make ulx3s`.
"""

import argparse
import ctypes
import re
import shutil
import subprocess
import sys
from pathlib import Path

import digits
import numpy as np
import onnx
import ulx3s
from amaranth.back import rtlil
from amaranth.lib import wiring
from ram import RAM_BYTES
from soc import BIT_CYCLES, SoC

import dstc
from dstc_model.config import Config
from dstc_synth import tools
from dstc_synth.export.verilog import top_verilog
from dstc_verif.sim.verilate import build_library

HERE = Path(__file__).parent
HARDWARE = {"preset": "fpga", "top": "accelerator"}
TOOLS = "riscv64-unknown-elf-"
FLAGS = (
    *("-march=rv32im", "-mabi=ilp32", "-std=c99", "-O2", "-ffreestanding", "-nostdlib"),
    *("-Wall", "-Wextra", "-Werror", "-Wl,--no-warn-rwx-segments"),
    *(f"-Wl,--defsym=RAM_BYTES={RAM_BYTES}", "-T", HERE / "firmware.ld"),
)
MOST_CYCLES = 50_000_000
Examples = list[tuple[int, np.ndarray]]


def model_and_digits(build: Path, mnist: Path | None) -> tuple[Path, np.ndarray, Examples]:
    """The model, pictures to calibrate it on, and the digits to classify.

    A folder of the ONNX Model Zoo has a model, and inputs with their expected outputs.
    """
    if mnist is None:
        pictures = digits.write_model(model := build / "digits.onnx")
        return model, pictures, [(label, digits.drawn(label, digits.UNSEEN)) for label in (2, 0, 9)]
    sets = [
        [
            onnx.numpy_helper.to_array(onnx.load_tensor(each / f"{n}_0.pb"))
            for n in ("output", "input")
        ]
        for each in sorted(mnist.glob("test_data_set_*"))
    ]
    if not sets:
        sys.exit(f"{mnist}: has no test_data_set_0; give the unpacked mnist-8.tar.gz")
    examples = [(int(scores.argmax()), pixels) for scores, pixels in sets]
    return mnist / "model.onnx", np.concatenate([pixels for _, pixels in sets]), examples


def digits_header(folder: Path, examples: Examples) -> str:
    def literal(values: np.ndarray) -> str:
        return "{" + ", ".join(f"{each.hex()}f" for each in values.ravel().tolist()) + "}"

    rows = (
        f"    {{{label}, {literal(x)}, {literal(dstc.run(folder, x, backend='golden').output)}}},\n"
        for label, x in examples
    )
    fields = (
        "unsigned label; float pixels[DSTC_MODEL_INPUT_COUNT], scores[DSTC_MODEL_OUTPUT_COUNT];"
    )
    table = f"static const struct {{ {fields} }} DIGITS[] = {{\n{''.join(rows)}}};\n"
    return f'#include "dstc_model.h"\n{table}'


def firmware(build: Path, folder: Path) -> bytes:
    if not shutil.which(f"{TOOLS}gcc"):
        sys.exit(f"{TOOLS}gcc was not found; run `make soc`, or put it on PATH")
    elf, binary = build / "firmware.elf", build / "firmware.bin"
    sources = HERE / "start.S", HERE / "firmware.c", *sorted(folder.glob("*.c"))
    includes = f"-I{build}", f"-I{folder}", f"-Wa,-I{folder}"
    subprocess.run([f"{TOOLS}gcc", *FLAGS, *includes, *sources, "-lgcc", "-o", elf], check=True)
    subprocess.run([f"{TOOLS}objcopy", "-O", "binary", elf, binary], check=True)
    return binary.read_bytes()


def verilog_of(design: wiring.Component, top: str, build: Path) -> str:
    (build / f"{top}.il").write_text(rtlil.convert(design, top, emit_src=False))
    tools.run("yosys", ["-q", "-p", f"read_rtlil {top}.il; proc; write_verilog {top}.v"], build)
    # A RAM starts at zero anyway, and Yosys would take many minutes to read that word by word.
    return re.sub(r" *words\[\d+\] = 32'd0;\n", "", (build / f"{top}.v").read_text())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with the package of PicoRV32 in cpu/")
    parser.add_argument(
        "mnist", type=Path, nargs="?", help="the ONNX Model Zoo's mnist-8, unpacked"
    )
    parser.add_argument("--ulx3s", action="store_true", help="also write build/ulx3s.bit")
    build, mnist, for_the_board = vars(parser.parse_args()).values()

    model, pictures, examples = model_and_digits(build, mnist)
    dstc.compile(model, folder := build / "model", samples=pictures, **HARDWARE)
    (build / "digits.h").write_text(digits_header(folder, examples))
    code, accelerator = firmware(build, folder), top_verilog(Config.of(**HARDWARE))
    cpu = (build / "cpu" / "pythondata_cpu_picorv32" / "verilog" / "picorv32.v").read_text()

    verilog = cpu + accelerator + verilog_of(SoC(accelerator, code), "soc", build)
    defines = {"BIT_CYCLES": BIT_CYCLES}
    board = build_library(verilog, "soc", HERE / "board.cpp", defines, ["-Wno-fatal"])
    if status := board.run(ctypes.c_int64(MOST_CYCLES)):
        sys.exit(f"the firmware ended with status {status}")
    if for_the_board:
        top = verilog_of(ulx3s.ULX3S(SoC(accelerator, code)), ulx3s.TOP, build)
        ulx3s.write_bitstream(cpu + accelerator + top, build / "ulx3s.bit")


if __name__ == "__main__":
    main()
