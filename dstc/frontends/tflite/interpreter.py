"""LiteRT's reference kernels on the file itself, in a process that a damaged file may crash.

That process runs this file as a script, which imports nothing of dstc, so that it starts quickly.
"""

import sys
from pathlib import Path

import numpy as np


def main(model: Path, inputs: Path, outputs: Path) -> None:
    """The archives hold one array for each of the model's inputs and outputs, in order."""
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model.read_bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    interpreter.allocate_tensors()
    with np.load(inputs) as given:
        for port, values in zip(interpreter.get_input_details(), given.values(), strict=True):
            interpreter.set_tensor(port["index"], values)
    interpreter.invoke()
    places = dict.fromkeys(port["index"] for port in interpreter.get_output_details())
    np.savez(outputs, *map(interpreter.get_tensor, places))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
