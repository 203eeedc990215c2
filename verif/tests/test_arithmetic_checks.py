"""A share of the checks on the arithmetic units' Verilog, and that they find seeded faults."""

import pytest

from dstc_hw.arithmetic import Multiplier
from dstc_model.config.operand_types import BF16, FP8E4M3, FP8E5M2, FP16
from dstc_model.errors import VerificationError
from dstc_verif.arithmetic.checks import (
    CHUNK,
    check_multiply_adds,
    sweep_exponents,
    sweep_multiplier,
)
from dstc_verif.arithmetic.units import compiled_multipliers, compiled_multiply_add


@pytest.fixture
def wrong_sign(monkeypatch):
    """The smallest number's square comes out negative."""
    sound = Multiplier.elaborate

    def faulty(self, platform):
        m = sound(self, platform)
        with m.If((self.a == 1) & (self.b == 1)):
            m.d.comb += self.product.sign.eq(1)
        return m

    monkeypatch.setattr(Multiplier, "elaborate", faulty)


def test_the_multiplier_is_exact():
    firsts = [0x0001, 0x7BFF, 0x7C00, *range(0x00FF, 2**16, 0x0155)]
    assert sweep_multiplier(compiled_multipliers(FP16), FP16, [0, *firsts]) == len(firsts) * (
        2**16 - 2
    )


@pytest.mark.parametrize("dtype", [FP8E4M3, FP8E5M2])
def test_an_fp8_multiplier_is_exact_on_every_pair(dtype):
    assert sweep_multiplier(compiled_multipliers(dtype), dtype) == 254**2


@pytest.mark.parametrize("dtype", [FP16, BF16])
def test_multiply_adds_match_and_many_are_hard(dtype):
    kinds = check_multiply_adds(compiled_multiply_add(dtype), dtype, chunks=10)
    assert min(kinds.values()) > CHUNK // 25
    assert ({"overflowing", "with a subnormal total"} < kinds.keys()) == (dtype is BF16)


def test_bf16_on_every_pair_of_exponents():
    of_sums = [0, 1, 2, 3, 127, 254, 255]
    assert sweep_exponents(compiled_multiply_add(BF16), BF16, of_sums) == len(of_sums) * 256**2


@pytest.mark.usefixtures("wrong_sign")
def test_the_sweep_finds_one_wrong_pair():
    with pytest.raises(VerificationError, match=r"a = 0x1, b = 0x1$"):
        sweep_multiplier(compiled_multipliers(FP16), FP16)


@pytest.mark.usefixtures("wrong_sign")
def test_multiply_adds_find_one_wrong_pair():
    with pytest.raises(VerificationError, match="a = 0x1, b = 0x1,"):
        check_multiply_adds(compiled_multiply_add(FP16), FP16, chunks=10)
