"""Compile a model, build firmware around it, and run that on the simulated SoC: `make soc`."""

import argparse
import ctypes
import shutil
import subprocess
import sys
from pathlib import Path

import digits
import numpy as np
import onnx
from amaranth.back import rtlil
from soc import SoC

import dstc
from dstc_model.config import Config
from dstc_synth import tools
from dstc_synth.export.verilog import top_verilog
from dstc_verif.sim.verilate import build_library

HERE = Path(__file__).parent
HARDWARE = {"preset": "fpga", "top": "accelerator", "scratchpad": 32, "bus": 64}
TOOLS = "riscv64-unknown-elf-"
FLAGS = (
    *("-march=rv32im", "-mabi=ilp32", "-std=c99", "-O2", "-ffreestanding", "-nostdlib"),
    *("-Wall", "-Wextra", "-Werror", "-T", HERE / "firmware.ld"),
)
RAM_BYTES, MOST_CYCLES = 1 << 20, 50_000_000


def model_and_digits(build: Path, mnist: Path | None) -> tuple[Path, list[tuple[int, np.ndarray]]]:
    """A folder of the ONNX Model Zoo has a model, and inputs with their expected outputs."""
    if mnist is None:
        digits.write_model(model := build / "digits.onnx")
        return model, [(label, digits.drawn(label, digits.UNSEEN)) for label in (2, 0, 9)]
    sets = [
        [
            onnx.numpy_helper.to_array(onnx.load_tensor(each / f"{n}_0.pb"))
            for n in ("output", "input")
        ]
        for each in sorted(mnist.glob("test_data_set_*"))
    ]
    if not sets:
        sys.exit(f"{mnist}: has no test_data_set_0; give the unpacked mnist-8.tar.gz")
    return mnist / "model.onnx", [(int(scores.argmax()), pixels) for scores, pixels in sets]


def digits_header(folder: Path, examples: list[tuple[int, np.ndarray]]) -> str:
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


def soc_verilog(build: Path, accelerator: str) -> str:
    (build / "soc.il").write_text(rtlil.convert(SoC(accelerator), "soc", emit_src=False))
    tools.run("yosys", ["-q", "-p", "read_rtlil soc.il; proc; write_verilog soc.v"], build)
    return (build / "soc.v").read_text()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with the package of PicoRV32 in cpu/")
    parser.add_argument(
        "mnist", type=Path, nargs="?", help="the ONNX Model Zoo's mnist-8, unpacked"
    )
    build, mnist = vars(parser.parse_args()).values()

    model, examples = model_and_digits(build, mnist)
    dstc.compile(model, folder := build / "model", **HARDWARE)
    (build / "digits.h").write_text(digits_header(folder, examples))
    ram = ctypes.create_string_buffer(firmware(build, folder), RAM_BYTES)

    config = Config.of(**HARDWARE)
    cpu = (build / "cpu" / "pythondata_cpu_picorv32" / "verilog" / "picorv32.v").read_text()
    accelerator = top_verilog(config)
    verilog = cpu + accelerator + soc_verilog(build, accelerator)
    defines, flags = {"BUS_BYTES": config.bus // 8}, ["-Wno-fatal"]
    board = build_library(verilog, "soc", HERE / "board.cpp", defines, flags)
    if status := board.run(ram, RAM_BYTES, ctypes.c_int64(MOST_CYCLES)):
        sys.exit(f"the firmware ended with status {status}")


if __name__ == "__main__":
    main()
