"""LiteRT's reference kernels on the file itself, in a process that a damaged file may crash.

That process runs this file as a script, which imports nothing of dstc, so that it starts quickly.
"""

import sys
from pathlib import Path

import numpy as np


def main(model: Path, inputs: Path, outputs: Path) -> None:
    """The archives hold one array for each of the model's inputs and outputs, in order.

    Each array's first axis counts the samples.
    """
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=model.read_bytes(), experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    )
    with np.load(inputs) as archive:
        ports = (port["index"] for port in interpreter.get_input_details())
        given = dict(zip(ports, archive.values(), strict=True))
    for port, values in given.items():
        interpreter.resize_tensor_input(port, values.shape[1:])
    interpreter.allocate_tensors()
    places, made = dict.fromkeys(port["index"] for port in interpreter.get_output_details()), []
    for sample in range(max(map(len, given.values()), default=1)):
        for port, values in given.items():
            interpreter.set_tensor(port, values[sample, ...])
        interpreter.invoke()
        made.append([*map(interpreter.get_tensor, places)])
    np.savez(outputs, *map(np.stack, zip(*made, strict=True)))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (RuntimeError, ValueError) as error:
        sys.exit(" ".join(str(error).split()))
