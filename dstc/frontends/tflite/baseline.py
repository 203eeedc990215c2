"""What a TFLite model gives in its makers' interpreter, against which a run is measured."""

import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from dstc.extras import require
from dstc.files.reading import brief
from dstc.frontends.onnx.graph import OnnxGraph, Values
from dstc_model.errors import InputError

from . import interpreter


def interpret(graph: OnnxGraph, samples: Sequence[Values]) -> list[Values]:
    """The outputs of the file that `graph` was read from. Only their names come from the graph."""
    require("ai_edge_litert", f"{graph.path}: the baseline of a TFLite model", "ai-edge-litert")
    with TemporaryDirectory() as folder:
        given, made = Path(folder, "inputs.npz"), Path(folder, "outputs.npz")
        np.savez(given, *(np.stack([each[name] for each in samples]) for name in graph.inputs))
        command = sys.executable, "-P", interpreter.__file__, graph.path, given, made
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if ended.returncode:
            crash = ended.returncode < 0 and signal.strsignal(-ended.returncode)
            reason = brief(Exception(crash or ended.stderr.strip().rpartition("\n")[-1]))
            raise InputError(
                f"{graph.path}: LiteRT's interpreter cannot run it ({reason}); check the input, "
                "or convert the model again"
            )
        with np.load(made) as outputs:
            stacks = dict(zip(graph.outputs, outputs.values(), strict=True))
    return [{name: y[n, ...] for name, y in stacks.items()} for n in range(len(samples))]
