"""Carries beats of C and D to and from the lanes' banks."""

from typing import Any

from amaranth import Cat, Const, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import delayed, named
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS

from .streams import beats_signature, sums_signature


def bank_depth(config: Config) -> int:
    return config.tile**2 // config.multipliers


class BeatRouter(wiring.Component):
    """Makes the lanes' banks look like one RAM of beats.

    Row r of the tile is member r // rows of its group, and likewise for columns. A bank holds its
    sums by row member, then column member. A beat therefore has one index in all the banks that it
    meets, which are half of them. With `scrambled`, groups follow `group_of`; else a plain modulo.
    """

    beats: Any
    banks: Any

    def __init__(self, config: Config, *, scrambled: bool) -> None:
        self._config, self._scrambled = config, scrambled
        super().__init__(
            {
                "beats": In(beats_signature(config)),
                "banks": Out(sums_signature(bank_depth(config))).array(config.rows, config.cols),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        height, width = self._config.beat_shape

        _, half, row_key, col_key = self._split(m, delayed(m, self.beats.read_index, 1)[-1])
        rows = [Cat(bank.read_sums for bank in row) for row in self.banks]
        rows = [named(m, Mux(half, rows[height + n], rows[n]), "half") for n in range(height)]
        m.d.comb += self.beats.read_sums.eq(Cat(self._permute(m, rows, row_key, col_key)))
        read_index = self._split(m, self.beats.read_index)[0]

        write, index, beat = self.beats.write, self.beats.write_index, self.beats.write_sums
        if self._scrambled:
            # The way through the shuffle into the banks would set the clock. Writing a cycle late
            # is safe: the tile control reads no beat that soon after it.
            write = delayed(m, write, 1, reset=True)[1]
            index, beat = (delayed(m, each, 1)[1] for each in (index, beat))
        write_index, half, row_key, col_key = self._split(m, index)
        rows = [Cat(beat[n * width : (n + 1) * width]) for n in range(height)]
        written = self._permute(m, rows, row_key, col_key)
        writes = [named(m, write & (half == n), "write") for n in range(2)]
        for i, row in enumerate(self.banks):
            for bank, value in zip(row, written[i % height], strict=True):
                m.d.comb += [
                    bank.read_index.eq(read_index),
                    bank.write.eq(writes[i // height]),
                    bank.write_index.eq(write_index),
                    bank.write_sums.eq(value),
                ]
        return m

    def _split(self, m: Module, beat: Value) -> tuple[Value, Value, Value, Value]:
        """A beat's index in the banks, its half of the array, and the XOR keys of its lanes."""
        config = self._config
        cut, low_bits = exact_log2(config.beat_grid[1]), exact_log2(config.beat_shape[0])
        col_member, half, row_member = beat[:cut], beat[cut], beat[cut + 1 :]
        index = named(m, Cat(col_member, row_member), "bank_index")
        if not self._scrambled:
            return index, half, Const(0, 0), Const(0, 0)
        half = named(m, half ^ row_member.bit_select(low_bits, 1), "upper")
        return index, half, row_member[:low_bits], col_member[: exact_log2(config.cols)]

    def _permute(
        self, m: Module, rows: list[Any], row_key: Value, col_key: Value
    ) -> list[list[Value]]:
        """Element (i, j) comes from (i ^ row_key, j ^ col_key). It is its own inverse."""
        return [
            _xor_shuffle(
                m, [row.word_select(j, SUM_BITS) for j in range(self._config.cols)], col_key
            )
            for row in _xor_shuffle(m, rows, row_key)
        ]


def _xor_shuffle(m: Module, words: list[Value], key: Value) -> list[Value]:
    for digit, flip in enumerate(key):
        words = [
            named(m, Mux(flip, words[n ^ 1 << digit], word), "shuffled")
            for n, word in enumerate(words)
        ]
    return words
