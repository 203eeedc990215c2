"""A top module's ports, as its Verilog declares them."""

import re
from typing import NamedTuple


class VerilogPort(NamedTuple):
    name: str
    direction: str
    width: int

    @property
    def declaration(self) -> str:
        return f"{self.direction} {f'[{self.width - 1}:0] ' * (self.width > 1)}{self.name}"


def ports_of(verilog: str, module: str) -> list[VerilogPort]:
    header = verilog.partition(f"\nmodule {module}(")[2].partition(");")[0]
    found = re.findall(r"(input|output) (?:reg |wire )?(?:\[(\d+):0\] )?(\w+)", header)
    return [VerilogPort(name, direction, int(top or 0) + 1) for direction, top, name in found]
