"""The C files of a compiled folder."""

import re
from importlib.resources import files
from itertools import accumulate
from string import ascii_letters, digits
from zlib import adler32

import numpy as np
from jinja2 import Environment, StrictUndefined

from dstc.files.compiled import RUNTIME
from dstc.frontends.parts import Tensor
from dstc_model.compiler.buffers import PlainBuffer, bound_bits
from dstc_model.graph.operations import Input, Operation
from dstc_model.isa.header import c_header
from dstc_model.isa.registers import identity

from .model import CompiledModel

_SOURCES = files(__package__) / "runtime"
_PLAIN = f"{ascii_letters}{digits} _-.:/"
_LONGEST_NAME = 1000
"""In bytes. C99 promises strings of 4,095."""


def c_sources(model: CompiledModel) -> dict[str, str]:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"c_string": _c_string, "c_float": _c_float}
    environment.globals |= {"integer_offset": _integer_offset, "bounds": _bounds}
    image = model.image
    facts = {
        "model": model,
        "bases": [0, *accumulate(program.memory_bytes for program in model.programs)],
        "identity": identity(model.config),
        "image_bytes": len(image),
        "checksum": adler32(image),
    }
    sources = {name: (_SOURCES / name).read_text() for name in RUNTIME}
    for name in "dstc_model.h", "dstc_model.c":
        sources[name] = environment.from_string((_SOURCES / f"{name}.jinja").read_text()).render(
            facts
        )
    return sources | {"dstc_accelerator.h": c_header(model.config)}


def _integer_offset(tensor: Tensor, operation: Operation, port: PlainBuffer) -> int | None:
    """From the model's own 8-bit integer to the port's element, if they differ only by that."""
    coding, has_line = tensor.coding, isinstance(operation, Input) and operation.line is not None
    if not coding or coding.dtype not in ("int8", "uint8") or has_line:
        return None
    same_step = np.float32(coding.scale) == np.float32(operation.scale)
    integers = port.rounded and not port.config.dtype.floating
    return operation.zero - coding.zero if same_step and integers else None


def _bounds(port: PlainBuffer) -> list[int]:
    """As the runtime takes them: integers that the operand type holds, or the bits of floats."""
    bits = np.array(bound_bits(port.bounds, port.config), np.uint32).view(np.int32)
    if not port.config.dtype.floating:
        bits = bits.clip(np.iinfo(port.element).min, np.iinfo(port.element).max)
    return [int(each) for each in bits]


def _c_float(value: float) -> str:
    """Exactly its FP32. Freestanding C99 has no name for an infinity or a NaN."""
    with np.errstate(over="ignore"):
        single = float(np.float32(value))
    if not np.isfinite(single):
        return f"({np.sign(np.nan_to_num(single))}f / 0.0f)"
    return re.sub("0+p", "p", single.hex()) + "f"


def _c_string(text: str) -> str:
    """A name from the model stays text, whatever it holds."""
    plain = (
        chr(byte) if chr(byte) in _PLAIN else f"\\{byte:03o}"
        for byte in text.encode()[:_LONGEST_NAME]
    )
    return f'"{"".join(plain)}"'
