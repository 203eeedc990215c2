"""The merger of `condensed`: any rows by any columns of the tile, gathered and scattered at once.

A block's sums are the crossings of its rows and columns, so each crossbar has two ranks: one
chooses among rows within a column of sums, the other among columns within a row of adders.
"""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.arithmetic import Adder, circuits_of
from dstc_hw.core.streams import beats_signature
from dstc_hw.logic import delayed, named, select, union
from dstc_model.config import Config
from dstc_model.config.design import ADD_LATENCY, SUM_BITS


def block_layout(config: Config) -> data.StructLayout:
    """Where each row and column of the array stands in the tile, and whether it is in use."""

    def places(lanes: int) -> data.StructLayout:
        positions = data.ArrayLayout(range(config.tile), lanes)
        return data.StructLayout({"positions": positions, "used": lanes})

    return data.StructLayout({"rows": places(config.rows), "cols": places(config.cols)})


def one_hots(m: Module, places: Any) -> list[Signal]:
    """For each lane, a bitmap over the tile's side with its own position, if it is in use."""
    return [
        named(m, Mux(used, 1 << position, 0), "place")
        for used, position in zip(places.used, places.positions, strict=True)
    ]


class SumColumn(wiring.Component):
    """One column of the accumulation buffer, with a read and a write port for each array row."""

    rows: Any
    old: Any
    new: Any
    write: Signal
    written_rows: Signal
    writers: Any

    def __init__(self, config: Config) -> None:
        super().__init__(
            {
                "rows": In(data.ArrayLayout(range(config.tile), config.rows)),
                "old": Out(SUM_BITS).array(config.rows),
                "new": In(SUM_BITS).array(config.rows),
                "write": In(1),
                "written_rows": In(config.tile),
                "writers": In(data.ArrayLayout(range(config.rows), config.tile)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        sums = [
            Signal(SUM_BITS, name=f"sum_{n}", reset_less=True) for n in range(len(self.writers))
        ]
        for held, written, writer in zip(sums, self.written_rows, self.writers, strict=True):
            with m.If(self.write & written):
                m.d.sync += held.eq(select(self.new, writer))
        m.d.comb += [
            old.eq(select(sums, row)) for old, row in zip(self.old, self.rows, strict=True)
        ]
        return m


class AdderRow(wiring.Component):
    """The adders of one array row, between a whole old row of sums and a whole new one.

    With `load`, the new row takes `loaded` instead of the adders' results.
    """

    old: Any
    cols: Any
    gathered: Any
    products: Any
    load: Signal
    loaded: Any
    writers: Any
    new: Any

    def __init__(self, config: Config) -> None:
        self._dtype = config.dtype
        super().__init__(
            {
                "old": In(SUM_BITS).array(config.tile),
                "cols": In(data.ArrayLayout(range(config.tile), config.cols)),
                "gathered": Out(SUM_BITS).array(config.cols),
                "products": In(circuits_of(config.dtype).PRODUCT).array(config.cols),
                "load": In(1),
                "loaded": In(SUM_BITS).array(config.cols),
                "writers": In(data.ArrayLayout(range(config.cols), config.tile)),
                "new": Out(SUM_BITS).array(config.tile),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        results = []
        for j, col in enumerate(self.cols):
            m.submodules[f"adder_{j}"] = adder = Adder(self._dtype)
            m.d.comb += [
                self.gathered[j].eq(select(self.old, col)),
                adder.sum.eq(self.gathered[j]),
                adder.product.eq(delayed(m, self.products[j], 1)[1]),
            ]
            results.append(named(m, Mux(self.load, self.loaded[j], adder.result), "result"))
        for new, writer in zip(self.new, self.writers, strict=True):
            m.d.comb += new.eq(select(results, writer))
        return m


class ScatterMerger(wiring.Component):
    """Adds `products` to the sums that `block` names, in each cycle with `valid`.

    The same sum may come again after ADD_LATENCY cycles. Beats of C and D are blocks too, and use
    the same crossbars. Once `busy` is low, a read through `sums` sees every product.
    """

    valid: Signal
    block: Any
    products: Any
    sums: Any
    busy: Signal

    def __init__(self, config: Config) -> None:
        self._config = config
        super().__init__(
            {
                "valid": In(1),
                "block": In(block_layout(config)),
                "products": In(circuits_of(config.dtype).PRODUCT).array(config.rows, config.cols),
                "sums": In(beats_signature(config)),
                "busy": Out(1),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        config, sums = self._config, self.sums
        valid = delayed(m, self.valid, ADD_LATENCY, reset=True)
        m.d.comb += self.busy.eq(union(valid[:-1]))

        reading: Any = Signal(block_layout(config), reset_less=True)
        writing: Any = Signal(block_layout(config))
        added = delayed(m, reading, ADD_LATENCY - 1)[-1]
        m.d.sync += reading.eq(Mux(self.valid, self.block, self._beat(m, sums.read_index, 1)))
        m.d.comb += writing.eq(Mux(valid[-1], added, self._beat(m, sums.write_index, sums.write)))
        written_rows, row_writers = _writers(m, writing.rows)
        written_cols, col_writers = _writers(m, writing.cols)

        columns = [SumColumn(config) for _ in range(config.tile)]
        for n, column in enumerate(columns):
            m.submodules[f"column_{n}"] = column
            m.d.comb += [
                column.rows.eq(reading.rows.positions),
                column.write.eq(written_cols[n]),
                column.written_rows.eq(written_rows),
                column.writers.eq(row_writers),
            ]
        for i in range(config.rows):
            m.submodules[f"row_{i}"] = row = AdderRow(config)
            m.d.comb += [row.cols.eq(reading.cols.positions), row.writers.eq(col_writers)]
            for n, column in enumerate(columns):
                m.d.comb += [row.old[n].eq(column.old[i]), column.new[i].eq(row.new[n])]
            m.d.comb += [row.products[j].eq(self.products[i][j]) for j in range(config.cols)]
            if i < config.beat_shape[0]:
                in_beat = slice(i * config.cols, (i + 1) * config.cols)
                m.d.comb += [
                    sums.read_sums[in_beat].eq(Cat(row.gathered)),
                    row.load.eq(~valid[-1]),
                    Cat(row.loaded).eq(sums.write_sums[in_beat]),
                ]
        return m

    def _beat(self, m: Module, index: Value, wanted: Any) -> Any:
        """The block that a beat covers."""
        config = self._config
        cut = exact_log2(config.beat_grid[1])
        block: Any = Signal(block_layout(config), name="beat_block")
        sides = (block.rows, index[cut:]), (block.cols, index[:cut])
        for (places, start), size in zip(sides, config.beat_shape, strict=True):
            for lane in range(size):
                m.d.comb += [
                    places.positions[lane].eq(Cat(Const(lane, exact_log2(size)), start)),
                    places.used[lane].eq(wanted),
                ]
        return block


def _writers(m: Module, places: Any) -> tuple[Signal, Signal]:
    """Invert a side's places: which positions are written, and by which lane each."""
    lanes = one_hots(m, places)
    digits = [
        named(m, union(place for lane, place in enumerate(lanes) if lane >> digit & 1), "digit")
        for digit in range(exact_log2(len(lanes)))
    ]
    writers = Cat(Cat(bits) for bits in zip(*digits, strict=True))
    return named(m, union(lanes), "written"), named(m, writers, "writers")
