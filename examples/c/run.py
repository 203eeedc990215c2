"""Build gemm.c against the simulated accelerator, and run it: python examples/c/run.py"""

import os
import subprocess
import tempfile
from pathlib import Path

from dstc_model.config import Config
from dstc_model.isa.header import c_header
from dstc_synth import tools
from dstc_verif.accelerator import compiled

WARNINGS = "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"


def run(config: Config) -> str:
    sources = [Path(__file__).with_name(name) for name in ("gemm.c", "simulated.c")]
    simulator = compiled.build(config)._name
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "dstc_accelerator.h").write_text(c_header(config))
        program = Path(scratch, "gemm")
        subprocess.run(
            ["cc", *WARNINGS, f"-I{scratch}", *sources, simulator, "-o", program],
            env=os.environ | tools.environment("verilator"),
            check=True,
        )
        return subprocess.check_output([program], text=True)


if __name__ == "__main__":
    print(run(Config.of(top="accelerator")), end="")
