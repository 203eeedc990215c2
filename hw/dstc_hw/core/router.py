"""Carries beats of C and D to and from the lanes' banks."""

import operator
from typing import Any

from amaranth import Cat, Module, Mux, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from dstc_hw.logic import delayed, named, tree
from dstc_model.config import Config
from dstc_model.config.design import SUM_BITS
from dstc_model.config.engines import group_of

from .streams import beats_signature, sums_signature

_Key = dict[int, Value]
"""For each binary digit of a lane's number that may be flipped, whether it is."""


def bank_depth(config: Config) -> int:
    return config.tile**2 // config.multipliers


class BeatRouter(wiring.Component):
    """Makes the lanes' banks look like one RAM of beats.

    Row r of the tile is member r // rows of its group, and likewise for columns. A bank holds its
    sums by row member, then column member. A beat therefore has one index in all the banks that it
    meets, which are half of them. Groups follow `group_of`.
    """

    beats: Any
    banks: Any

    def __init__(self, config: Config) -> None:
        self._config = config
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
        if row_key or col_key:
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

    def _split(self, m: Module, beat: Value) -> tuple[Value, Value, _Key, _Key]:
        """A beat's index in the banks, its half of the array, and the XOR keys of its lanes."""
        config = self._config
        cut, low_bits = exact_log2(config.beat_grid[1]), exact_log2(config.beat_shape[0])
        col_member, half, row_member = beat[:cut], beat[cut], beat[cut + 1 :]
        index = named(m, Cat(col_member, row_member), "bank_index")
        row_key, col_key = self._key(row_member, config.rows), self._key(col_member, config.cols)
        if low_bits in row_key:
            half = named(m, half ^ row_key.pop(low_bits), "upper")
        return index, half, row_key, col_key

    def _key(self, member: Value, groups: int) -> _Key:
        """`group_of` is linear in XOR, so each bit of `member` flips digits of its own."""
        flips = [
            group_of(groups << n, groups, self._config.engine.lanes) for n in range(len(member))
        ]
        return {
            digit: tree(operator.xor, bits)
            for digit in range(exact_log2(groups))
            if (bits := [member[n] for n, flip in enumerate(flips) if flip >> digit & 1])
        }

    def _permute(
        self, m: Module, rows: list[Any], row_key: _Key, col_key: _Key
    ) -> list[list[Value]]:
        """Element (i, j) comes from (i ^ row_key, j ^ col_key). It is its own inverse."""
        return [
            _xor_shuffle(
                m, [row.word_select(j, SUM_BITS) for j in range(self._config.cols)], col_key
            )
            for row in _xor_shuffle(m, rows, row_key)
        ]


def _xor_shuffle(m: Module, words: list[Value], key: _Key) -> list[Value]:
    for digit, flip in key.items():
        words = [
            named(m, Mux(flip, words[n ^ 1 << digit], word), "shuffled")
            for n, word in enumerate(words)
        ]
    return words
