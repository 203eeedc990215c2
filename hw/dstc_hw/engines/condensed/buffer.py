"""The accumulation buffer: banks of rows of sums, and a crossbar between them and the adders."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, memory, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.arithmetic import added
from dstc_hw.core.streams import beats_signature
from dstc_hw.logic import delayed, encode, named, select, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, SUM_BITS

from .accesses import access_layout, bank_of, one_hots, products_layout


def _sums_layout(config: Config) -> data.ArrayLayout:
    return data.ArrayLayout(SUM_BITS, config.cols)


class SumBank(wiring.Component):
    """A RAM for each column of the tile. It takes one `gather` and one `scatter` in a cycle.

    `old` answers the `gather` of the cycle before, and shows every earlier `scatter`.
    """

    gather: Any
    old: Any
    scatter: Any
    new: Any

    def __init__(self, config: Config) -> None:
        self._config = config
        access, sums = access_layout(config), _sums_layout(config)
        super().__init__(
            {"gather": In(access), "old": Out(sums), "scatter": In(access), "new": In(sums)}
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config = self._config
        gather = Signal.like(self.gather, reset_less=True)
        with m.If(self.gather.valid):
            m.d.sync += gather.eq(self.gather)
        depth, cut = config.tile // config.bank_count, exact_log2(config.bank_count)
        writers, row = one_hots(m, self.scatter.cols), []
        for col in range(config.tile):
            ram: memory.Memory = memory.Memory(
                shape=SUM_BITS, depth=depth, init=[], attrs={"ram_style": "distributed"}
            )
            m.submodules[f"column_{col}"] = ram
            read, write = ram.read_port(domain="comb"), ram.write_port()
            writer = named(m, Cat(each[col] for each in writers), "writer")
            m.d.comb += [
                read.addr.eq(gather.row[cut:]),
                write.en.eq(self.scatter.valid & writer.any()),
                write.addr.eq(self.scatter.row[cut:]),
                write.data.eq(select(self.new, named(m, encode(writer), "lane"))),
            ]
            row.append(read.data)
        m.d.comb += self.old.eq(Cat(select(row, col) for col in gather.cols.positions))
        return m


class CrossbarOutput(wiring.Component):
    """`o` is word `source` of `i`."""

    i: Any
    source: Signal
    o: Signal

    def __init__(self, width: int, count: int) -> None:
        super().__init__({"i": In(width).array(count), "source": In(range(count)), "o": Out(width)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.comb += self.o.eq(select(self.i, self.source))
        return m


class AccumulationBuffer(wiring.Component):
    """Adds `products` to the sums that `accesses` named in the cycle before.

    The caller keeps a cycle's accesses to different banks, and those to one sum ADD_LATENCY cycles
    apart. Each row of a beat of C or D is an access too. Once `busy` is low, a read through `sums`
    sees every product.
    """

    accesses: Any
    products: Any
    sums: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "accesses": In(access_layout(config)).array(config.rows),
                "products": In(products_layout(config)).array(config.rows),
                "sums": In(beats_signature(config)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, sums = self._config, self.sums
        banks = [SumBank(config) for _ in range(config.bank_count)]
        any_access = named(m, union(access.valid for access in self.accesses), "any_access")
        adding = delayed(m, any_access, ADD_LATENCY, reset=True, name="adding")
        m.d.comb += self.busy.eq(union(adding[:-1]))

        gathers, scatters, news = [], [], []
        for i, (access, products) in enumerate(zip(self.accesses, self.products, strict=True)):
            gather, finished = access, delayed(m, access, ADD_LATENCY, name="access")[-1]
            loaded = self._beat(m, i, sums.write_index, sums.write)
            scatter = self._either(m, adding[-1], finished, loaded)
            if in_beat := i < config.beat_shape[0]:
                gather = self._either(m, any_access, access, self._beat(m, i, sums.read_index, 1))
            source = delayed(m, bank_of(m, config, gather.row), 1, name="bank")[1]
            old = _through_crossbar(m, f"to_adders_{i}", [bank.old for bank in banks], source)
            new: Value = Cat(
                added(m, config.dtype, old[j], product, name=f"adder_{i}_{j}")
                for j, product in enumerate(products)
            )
            if in_beat:
                words = slice(i * config.cols, (i + 1) * config.cols)
                m.d.comb += sums.read_sums[words].eq(old)
                new = Mux(adding[-1], new, sums.write_sums[words])
            gathers.append(gather)
            scatters.append(scatter)
            news.append(data.View(_sums_layout(config), named(m, new, "new")))

        gatherers, scatterers = self._lanes_by_bank(m, gathers), self._lanes_by_bank(m, scatters)
        for n, bank in enumerate(banks):
            m.submodules[f"bank_{n}"] = bank
            writer = named(m, encode(scatterers[n]), "writer")
            m.d.comb += [
                bank.gather.eq(_only(gathers, gatherers[n])),
                bank.scatter.eq(_only(scatters, scatterers[n])),
                bank.new.eq(_through_crossbar(m, f"to_bank_{n}", news, writer)),
            ]
        return m

    def _beat(self, m: Module, lane: int, index: Value, wanted: Any) -> Any:
        """One row of a beat. A beat is half as high as the array."""
        config = self._config
        access: Any = Signal(access_layout(config), name="beat_row")
        (height, width), cut = config.beat_shape, exact_log2(config.beat_grid[1])
        if lane < height:
            m.d.comb += [
                access.valid.eq(wanted),
                access.row.eq(Cat(Const(lane, exact_log2(height)), index[cut:])),
                access.cols.used.eq(-1),
            ]
            for n, position in enumerate(access.cols.positions):
                m.d.comb += position.eq(Cat(Const(n, exact_log2(width)), index[:cut]))
        return access

    def _either(self, m: Module, first_wins: Value, first: Any, second: Any) -> Any:
        chosen = named(m, Mux(first_wins, first, second), "access")
        return data.View(access_layout(self._config), chosen)

    def _lanes_by_bank(self, m: Module, accesses: list[Any]) -> list[Signal]:
        """For each bank, a bit for each lane: whether its access goes there."""
        banks = [(each.valid, bank_of(m, self._config, each.row)) for each in accesses]
        return [
            named(m, Cat(valid & (bank == n) for valid, bank in banks), "lanes")
            for n in range(self._config.bank_count)
        ]


def _only(accesses: list[Any], lanes: Value) -> Value:
    """The access of the one lane that is set, or else none."""
    return union(Mux(chosen, access, 0) for chosen, access in zip(lanes, accesses, strict=True))


def _through_crossbar(m: Module, name: str, sources: list[Any], source: Value) -> Any:
    m.submodules[name] = output = CrossbarOutput(len(Value.cast(sources[0])), len(sources))
    m.d.comb += output.source.eq(source)
    m.d.comb += [port.eq(word) for port, word in zip(output.i, sources, strict=True)]
    return data.View(sources[0].shape(), output.o)
