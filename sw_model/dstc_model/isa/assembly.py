"""Programs as text: an instruction a line, as in `LOAD pad=2 slot=0 address=0x40  # comment`."""

from dstc_model.errors import InputError

from .instructions import FIELDS, INSTRUCTION_BYTES, KINDS, WORD_BITS, decode, encode, mnemonic

_BY_NAME = {mnemonic(kind): kind for kind in KINDS.values()}
_RAW = ".BYTES"


def assemble(text: str, source: str = "program") -> bytes:
    """A field that is left out takes its default. `source` names the text in errors."""
    code = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].replace(",", " ").split():
            try:
                code.append(_assemble_line(words[0].upper(), words[1:]))
            except ValueError as error:
                raise InputError(f"{source}, line {number}: {error}; correct that line") from None
    return b"".join(code)


def disassemble(code: bytes) -> str:
    """Text that assembles to the same bytes, even where they are no instruction."""
    if len(code) % INSTRUCTION_BYTES:
        raise InputError(
            f"the program has {len(code)} bytes; give whole instructions of {INSTRUCTION_BYTES}"
        )
    starts = range(0, len(code), INSTRUCTION_BYTES)
    return "".join(_line(code[start : start + INSTRUCTION_BYTES]) + "\n" for start in starts)


def _assemble_line(name: str, operands: list[str]) -> bytes:
    if name == _RAW:
        if len(code := bytes.fromhex("".join(operands))) != INSTRUCTION_BYTES:
            raise ValueError(f"{_RAW} takes {INSTRUCTION_BYTES} bytes")
        return code
    if name not in _BY_NAME:
        raise ValueError(f"{name!r} is none of {', '.join(_BY_NAME)}")
    unused = [each.name for each in FIELDS[_BY_NAME[name]]]
    values = {}
    for operand in operands:
        key, _, value = operand.lower().partition("=")
        if key not in unused:
            raise ValueError(f"{operand!r} does not set a remaining field: {', '.join(unused)}")
        unused.remove(key)
        values[key] = int(value, 0)
    return encode(_BY_NAME[name](**values))


def _line(code: bytes) -> str:
    if (instruction := decode(code)) is None:
        return f"{_RAW} {code.hex()}"
    operands = (
        f"{name}={getattr(instruction, name):{'#x' if width == WORD_BITS else 'd'}}"
        for name, _, width, _ in FIELDS[type(instruction)]
    )
    return f"{mnemonic(type(instruction)):6} {' '.join(operands)}".rstrip()
