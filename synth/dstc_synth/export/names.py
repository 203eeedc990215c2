"""Names that are legal in both Verilog and SystemVerilog."""

import re
from collections.abc import Iterable

_RESERVED = """
accept_on alias always always_comb always_ff always_latch and assert assign assume automatic before
begin bind bins binsof bit bool break buf bufif0 bufif1 byte case casex casez cell chandle checker
class clocking cmos config const constraint context continue cover covergroup coverpoint cross
deassign default defparam design disable dist do edge else end endcase endchecker endclass
endclocking endconfig endfunction endgenerate endgroup endinterface endmodule endpackage
endprimitive endprogram endproperty endsequence endspecify endtable endtask enum event eventually
expect export extends extern final first_match for force foreach forever fork forkjoin function
generate genvar global highz0 highz1 if iff ifnone ignore_bins illegal_bins implements implies
import incdir include initial inout input inside instance int integer interconnect interface
intersect join join_any join_none large let liblist library local localparam logic longint
macromodule mailbox matches medium modport module nand negedge nettype new nexttime nmos nor
noshowcancelled not notif0 notif1 null or output package packed parameter pmos posedge primitive
priority process program property protected pull0 pull1 pulldown pullup pulsestyle_ondetect
pulsestyle_onevent pure rand randc randcase randsequence rcmos real realtime ref reg reject_on
release repeat restrict return rnmos rpmos rtran rtranif0 rtranif1 s_always s_eventually s_nexttime
s_until s_until_with scalared semaphore sequence shortint shortreal showcancelled signed small soft
solve specify specparam static string strong strong0 strong1 struct super supply0 supply1
sync_accept_on sync_reject_on table tagged task this throughout time timeprecision timeunit tran
tranif0 tranif1 tri tri0 tri1 triand trior trireg type typedef union unique unique0 unsigned until
until_with untyped use uwire var vectored virtual void wait wait_order wand weak weak0 weak1 while
wildcard wire with within wone wor wreal xnor xor
"""
RESERVED = frozenset(_RESERVED.split())
"""IEEE 1800's keywords and built-in classes, and Icarus's three additions."""


def identifier(name: str) -> str:
    plain = re.sub(r"[\W_]+", "_", name, flags=re.ASCII).strip("_")
    plain = plain if plain[:1].isalpha() else f"n{plain}"
    return f"{plain}_" if plain in RESERVED else plain


class NameTable:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._last_number = dict.fromkeys(taken, 1)

    def claim(self, wish: str) -> str:
        """`wish` as an identifier, with a number if that is taken."""
        name = first = identifier(wish)
        while name in self._last_number:
            self._last_number[first] += 1
            name = f"{first.removesuffix('_')}_{self._last_number[first]}"
        self._last_number[name] = 1
        return name
