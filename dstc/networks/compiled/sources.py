"""The C files of a compiled folder."""

from importlib.resources import files
from itertools import accumulate
from string import ascii_letters, digits
from zlib import adler32

from jinja2 import Environment, StrictUndefined

from dstc.files.compiled import RUNTIME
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
    environment.filters |= {"c_string": _c_string, "c_float": lambda value: f"{value.hex()}f"}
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


def _c_string(text: str) -> str:
    """A name from the model stays text, whatever it holds."""
    plain = (
        chr(byte) if chr(byte) in _PLAIN else f"\\{byte:03o}"
        for byte in text.encode()[:_LONGEST_NAME]
    )
    return f'"{"".join(plain)}"'
