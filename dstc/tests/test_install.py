"""The package as users get it: outside the checkout, with an empty cache."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_commands_work(source, tmp_path):
    environment = {"PATH": os.defpath, "DSTC_CACHE": str(tmp_path / "cache"), "PYTHONPATH": ""}

    def call(*command):
        result = subprocess.run(
            command, cwd=tmp_path, env=os.environ | environment, stdout=subprocess.PIPE, check=True
        )
        return result.stdout

    call(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        call("venv/bin/pip", "wheel", "--no-deps", ROOT)
        (path,) = tmp_path.glob("dstc-*.whl")
        package = path.as_uri()
        with zipfile.ZipFile(path) as wheel:
            assert all(name.startswith("dstc") for name in wheel.namelist())
    else:
        package = f"git+file://localhost{ROOT}"  # older pips want a host beside an extra
    call("venv/bin/pip", "install", f"dstc[onnx] @ {package}")

    def dstc(*arguments):
        return json.loads(call("venv/bin/dstc", *arguments, "--json"))

    small = "--array", "2x2", "--tile", "8"
    np.save(tmp_path / "a.npy", np.eye(9))
    assert all("version" in tool for tool in dstc("tools", "install").values())
    assert dstc("gemm", "a.npy", "a.npy", *small)["verified"]
    assert len(dstc("verilog", "-o", "out", *small)["files"]) == 6
    assert dstc("area", *small)["gate_equivalents"] > 0
    assert dstc("verify", "--dtype", "int8", "--simulator", "icarus", *small)["passed"]

    tutorial, printed = (ROOT / "docs" / "tutorial.md").read_text(), b""
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", tutorial, re.M | re.S):
        script = "sh", "-ec", f". venv/bin/activate\n{code}"
        printed += call(*(("venv/bin/python", "-c", code) if language == "python" else script))
    assert b"bit for bit" in printed and b"gate equivalents" in printed
    assert (tmp_path / "rtl" / "dstc_accelerator.v").is_file()
