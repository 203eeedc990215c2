"""The dispatcher, with units of Python that finish late, against the manual's instructions."""

from dataclasses import asdict

from dstc_hw.accelerator.streams import LOAD, SETTING, WRITE, Section, StoreKind
from dstc_model.isa import instructions as isa
from dstc_model.isa.registers import Fault

from .harness import LINE_BYTES, packed, under_stalls

UNITS, TILES, OUTPUT_END = ("load", "product", "store"), 12, 1 << 20
FIELDS = {
    "load": tuple(LOAD.members),
    "product": ("slots", "skip", "shift", "mask", "rows", "transpose", "with_c", "last"),
    "store": ("kind", "detail"),
}
UNCOUNTED = {"product": "product_last", "store": "store_kind"}
"""The port that is not 0 for what a unit is given but never says that it has finished."""
UNCLIPPED = {"low": 0x80000000, "high": 0x7FFFFFFF}
ENDINGS = (
    ([], Fault.NONE),
    ([isa.Load(address=32)], Fault.ALIGNMENT),
    ([isa.StorePlain(2, 1, address=OUTPUT_END - 8, pitch=8)], Fault.OUTPUT),
    ([isa.SpGather(mask=3, rows=4)], Fault.INSTRUCTION),
)
"""One for each pattern of stalls."""


class Program:
    """Its entries are instructions, each with the fields other than 0 that each unit should get."""

    def __init__(self, bench):
        self._n, self._tile, self._finish = bench.below, bench.config.tile, UNCLIPPED
        self.entries = [entry for _ in range(TILES) for entry in self._random_tile()]

    def _address(self):
        return self._n(1000) * LINE_BYTES

    def _extent(self):
        return 1 + self._n(self._tile)

    def _random_tile(self):
        n, with_c = self._n, self._n(2)
        if with_c:
            yield self._load_of_sums()
        for _ in range(n(3)):
            yield from self._loads()
            yield isa.Wait(loads=n(3), products=n(3), stores=n(2)), {}
            yield isa.WaitStores(n(3)), {}
            yield from ((each, {"product": f | {"with_c": with_c}}) for each, f in self._products())
        yield from self._settings()
        if n(3) == 0:
            pool, rows = (isa.Pool(), self._tile) if n(2) else (isa.PoolRows(3), 3)
            yield pool, self._ends(with_c, {"rows": rows}, StoreKind.POOL)
            with_c = 0
        store, fields = self._store()
        yield store, self._ends(with_c, fields, StoreKind.WRITE)

    def _load_of_sums(self):
        load, at = {"section": Section.SUMS}, self._address()
        if self._n(2):
            whole = {"address": at, "rows": self._tile, "form": 2, "length": self._tile**2 // 16}
            return isa.LoadC(at), {"load": load | whole}
        bias = isa.LoadBias(self._extent(), self._n(3), at)
        sums = (bias.rows, self._tile, bias.rows * self._tile)[bias.form]
        return bias, {"load": load | asdict(bias) | {"length": -(-sums // 16)}}

    def _loads(self):
        n = self._n
        place = {"slot": n(128), "row": n(1 << 16), "line": n(1 << 16), "address": self._address()}
        whole = isa.LoadAll(n(3), lines=1 + n(1024), diagonal=n(4), **place)
        plain = isa.LoadPlain(n(2), rows=self._extent(), columns=5, pitch=n(1000), **place)
        vector = isa.LoadVector(n(2), count=1 + n(64), copies=n(4), **place)
        for load, section, length, others in (
            (isa.Load(n(3), **place), Section.HEADER, 1, {}),
            (isa.LoadIf(**place), Section.HEADER, 1, {"filtered": 1}),
            (whole, Section.WHOLE, whole.lines, {"diagonal": whole.diagonal}),
            (plain, Section.PLAIN, 5, {"rows": plain.rows, "pitch": plain.pitch}),
            (vector, Section.PLAIN, vector.count, {"rows": 1, "diagonal": vector.copies + 1}),
        ):
            own = {"pad": load.pad, "section": section, "length": length}
            yield load, {"load": place | own | others}

    def _products(self):
        n, tile = self._n, self._tile
        a0, a1, b, pad, mask = n(128), n(128), n(128), n(2), n(1 << tile)
        both, every = {"skip": n(64), "transpose": n(2)}, (1 << tile) - 1
        window = {"slots": a0 | a0 << 7 | b << 14, "shift": pad * tile, "mask": every}
        yield isa.SpWMMA(pad, a0, b, **both), both | window | {"rows": every}
        both |= {"shift": n(2 * tile), "mask": mask}
        slots, rows = {"slots": a0 | a1 << 7 | b << 14}, (1 << mask.bit_count()) - 1
        yield isa.SpConv(a0, a1, b, **both), both | slots | {"rows": mask}
        yield isa.SpGather(a0, a1, b, rows=rows, **both), both | slots | {"rows": rows}

    def _settings(self):
        n, tile = self._n, self._tile
        row = isa.Row(n(tile), n(tile), n(64), n(1 << 24), n(512))
        factor, words = row.shift << 24 | row.multiplier, [n(1 << 30) for _ in range(3)]
        of_row = {"first": row.row, "source": row.source, "zero": row.zero, "words": [factor]}
        for setting, kind, fields in (
            (row, StoreKind.ROW, of_row),
            (isa.Scales(2, 300, *words), StoreKind.SCALES, {"first": 2, "zero": 300}),
            (isa.Table(63, *words), StoreKind.TABLE, {"first": 63}),
        ):
            detail = packed(SETTING, {"words": words} | fields)
            yield setting, {"store": {"kind": kind, "detail": detail}}
        if n(2):
            finish = isa.Finish(n(2), n(4), n(2), n(2), n(2), n(1 << 32), n(1 << 32))
            self._finish = asdict(finish)
            yield finish, {}

    def _store(self):
        n, tile, at, encode = self._n, self._tile, self._address(), self._n(2)
        whole = {"rows": tile, "columns": tile, "pitch": 4 * tile, "address": at}
        whole |= dict.fromkeys(("rounded", "slab", "compact"), encode)
        match n(4):
            case 0:
                store = isa.Store(n(2), encode, n(32), at)
                finish = UNCLIPPED | ({"low": 0} if store.relu else {})
                return store, whole | {"shift": store.shift * encode, "finish": finish}
            case 1:
                by_rows, bounds = n(2), {"low": n(1 << 32), "high": n(1 << 32)}
                finish = bounds | {"moved": by_rows, "scale_by": by_rows}
                return isa.StoreClip(encode, by_rows, at, **bounds), whole | {"finish": finish}
            case 2:
                store = isa.StoreSlab(self._extent(), self._extent(), at)
                return store, asdict(store) | {"rounded": 1, "slab": 1, "finish": self._finish}
        store = isa.StorePlain(self._extent(), self._extent(), encode, at + 4, 4 * tile + 4)
        return store, asdict(store) | {"finish": self._finish}

    def _ends(self, with_c, fields, kind):
        store = {"kind": kind, "detail": packed(WRITE, fields)}
        return {"product": {"last": 1, "with_c": with_c}, "store": store}


class Units:
    """They finish their work at random times, and see that no wait and no ending comes early."""

    def __init__(self, bench, program):
        self._bench, self._program = bench, program
        self._open, self._position, self._before = dict.fromkeys(UNITS, 0), 0, {}
        self.ending = None
        for unit in UNITS:
            bench.dut[f"finished_{unit}"].value = 0

    def each_cycle(self):
        bench, port = self._bench, self._bench.port
        if port("position") > self._position:
            allowed = self._allowed(self._program[self._position])
            assert all(self._before[unit] <= most for unit, most in allowed.items()), "too early"
            self._position += 1
        if port("done") or port("fault"):
            assert not any(self._open.values()), "the job ended before its work"
            self.ending = Fault(port("fault"))
        self._before = dict(self._open)
        for unit in UNITS:
            assert port(f"busy_{unit}") == bool(self._before[unit])
            taken = port(f"{unit}_valid") and port(f"{unit}_ready")
            self._open[unit] += taken and not (unit in UNCOUNTED and port(UNCOUNTED[unit]))
            self._open[unit] -= port(f"finished_{unit}")
            bench.dut[f"finished_{unit}"].value = int(self._open[unit] > 0 and bench.below(8) == 0)

    def _allowed(self, instruction):
        match instruction:
            case isa.Wait(loads, products, stores):
                return {"load": loads, "product": products} | ({"store": 0} if stores else {})
            case isa.WaitStores(stores):
                return {"store": stores}
        return {}


@under_stalls
async def dispatcher_issues_in_order_and_waits(bench):
    extra, fault = ENDINGS[bench.number]
    entries = Program(bench).entries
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
