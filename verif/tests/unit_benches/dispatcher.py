"""The dispatcher, with units of Python that finish late, against the manual's instructions."""

from dstc_model.isa import instructions as isa
from dstc_model.isa.registers import Fault

from .harness import LINE_BYTES, under_stalls

UNITS, TILES, OUTPUT_END = ("load", "product", "store"), 12, 1 << 20
FIELDS = {
    "load": ("c", "filtered", "pad", "slot", "address", "row", "line"),
    "product": ("slots", "skip", "shift", "mask", "transpose", "with_c", "last"),
    "store": ("sets_row", "pools", "encode", "by_rows", "shift", "address", "detail"),
}
UNCLIPPED = 0x7FFFFFFF_80000000
ENDINGS = (
    ([], Fault.NONE),
    ([isa.Load(address=32)], Fault.ALIGNMENT),
    ([isa.Store(address=OUTPUT_END - LINE_BYTES)], Fault.OUTPUT),
    ([isa.SpConv(shift=63)], Fault.INSTRUCTION),
)
"""One for each pattern of stalls."""


def random_tile(bench):
    """Each instruction, with the fields other than 0 that it should give to each unit."""
    n, tile, with_c = bench.below, bench.config.tile, bench.below(2)

    def address():
        return (line := n(1000)) * LINE_BYTES, {"address": line}

    def slots(*numbers):
        return {"slots": sum(each << 7 * place for place, each in enumerate(numbers))}

    at, line = address()
    if with_c:
        yield isa.LoadC(at), {"load": line | {"c": 1}}
    for _ in range(n(4)):
        (at, line), pad = address(), n(3)
        place = {"slot": n(128), "row": n(1 << 16), "line": n(1 << 16)}
        yield isa.Load(pad, address=at, **place), {"load": line | place | {"pad": pad}}
        yield isa.LoadIf(address=at, **place), {"load": line | place | {"pad": 2, "filtered": 1}}
        yield isa.Wait(loads=n(3), products=n(3), stores=n(2)), {}
        a0, a1, b, pad = n(128), n(128), n(128), n(2)
        both, c = {"skip": n(64), "transpose": n(2)}, {"with_c": with_c}
        window = {"shift": pad * tile, "mask": (1 << tile) - 1}
        yield isa.SpWMMA(pad, a0, b, **both), {"product": slots(a0, a0, b) | both | window | c}
        both |= {"shift": n(2 * tile), "mask": n(1 << tile)}
        yield isa.SpConv(a0, a1, b, **both), {"product": slots(a0, a1, b) | both | c}
    row = isa.Row(n(tile), n(tile), n(64), n(1 << 24), n(512))
    detail = row.row | row.source << 5 | row.shift << 10 | row.multiplier << 16 | row.zero << 40
    yield row, {"store": {"sets_row": 1, "detail": UNCLIPPED >> 49 << 49 | detail}}
    (at, line), end = address(), {"product": {"last": 1, "with_c": with_c}}
    if n(3) == 0:
        yield isa.Pool(), end | {"store": {"pools": 1, "detail": UNCLIPPED}}
        end = {"product": {"last": 1}}
    if n(2):
        relu, own = n(2), {"encode": n(2), "shift": n(32)}
        bounds = {"detail": UNCLIPPED >> 32 << 32 if relu else UNCLIPPED}
        yield isa.Store(relu, address=at, **own), end | {"store": line | own | bounds}
    else:
        low, high, own = n(1 << 32), n(1 << 32), {"encode": n(2), "by_rows": n(2)}
        store = line | own | {"detail": low | high << 32}
        yield isa.StoreClip(address=at, low=low, high=high, **own), end | {"store": store}


class Units:
    """They finish their work at random times, and see that no WAIT and no ending comes early."""

    def __init__(self, bench, program):
        self._bench, self._program = bench, program
        self._open, self._position, self._before = dict.fromkeys(UNITS, 0), 0, {}
        self.ending = None
        for port in (*(f"finished_{unit}" for unit in UNITS), "writing"):
            bench.dut[port].value = 0

    def each_cycle(self):
        bench, port = self._bench, self._bench.port
        busy = self._open | {"store": self._open["store"] + port("writing")}
        if port("position") > self._position:
            if isinstance(wait := self._program[self._position], isa.Wait):
                met = (
                    self._before["load"] <= wait.loads and self._before["product"] <= wait.products
                )
                assert met and not (wait.stores and self._before["store"]), "a WAIT ended early"
            self._position += 1
        if port("done") or port("fault"):
            assert not any(busy.values()), "the job ended before its work"
            self.ending = Fault(port("fault"))
        self._before = busy
        for unit in UNITS:
            assert port(f"busy_{unit}") == bool(busy[unit])
            taken = port(f"{unit}_valid") and port(f"{unit}_ready")
            self._open[unit] += taken and not (unit == "product" and port("product_last"))
            self._open[unit] -= port(f"finished_{unit}")
            bench.dut[f"finished_{unit}"].value = int(self._open[unit] > 0 and bench.below(8) == 0)
        bench.dut.writing.value = int(bench.below(3) == 0)


@under_stalls
async def dispatcher_issues_in_order_and_waits(bench):
    extra, fault = ENDINGS[bench.number]
    entries = [entry for _ in range(TILES) for entry in random_tile(bench)]
    program = [instruction for instruction, _ in entries] + extra
    words = [{"word": int.from_bytes(isa.encode(each), "little"), "error": 0} for each in program]
    launch = {"program": 0, "length": len(program), "output_start": 0, "output_end": OUTPUT_END}
    for name, value in launch.items():
        bench.dut[f"launch_{name}"].value = value
    sinks = {
        bench.sink(unit, *fields): [
            dict.fromkeys(fields, 0) | given[unit] for _, given in entries if unit in given
        ]
        for unit, fields in FIELDS.items()
    }
    units, source = Units(bench, program), bench.source("instruction")
    await bench.start(units.each_cycle)
    await bench.exchange({source: words}, sinks)
    await bench.until(lambda: units.ending is not None)
    assert (units.ending, bench.port("position")) == (fault, len(entries))
