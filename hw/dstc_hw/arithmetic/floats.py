"""The multiplier and the store's rounding of any float that is narrower than FP32."""

from dataclasses import dataclass

from amaranth import Cat, Module, Mux, Shape, Value
from amaranth.lib import data

from dstc_hw.logic import named

from .fp32 import FP32_BIAS, FP32_FRACTION, INFINITY, unpack
from .words import normalise, shift_to_nearest_even


@dataclass(frozen=True)
class FloatFormat:
    exponent_bits: int
    fraction_bits: int
    infinities: bool = True
    """Without them the top exponent holds numbers too, and only all ones is a NaN."""

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def magnitude_bits(self) -> int:
        return self.exponent_bits + self.fraction_bits

    def product_layout(self, exponent: Shape | int = 8, shift: int = 0) -> data.StructLayout:
        """A finite product is `significand * 2**(exponent - FP32_BIAS - 2 * fraction_bits)`.

        That is after a last left `shift`, which the adder makes, and which brings the leading one
        into either of the top two bits. `special` marks an infinity or a NaN; `nan` tells which.
        """
        number = {"significand": 2 * (self.fraction_bits + 1), "exponent": exponent, "sign": 1}
        return data.StructLayout({**number, "special": 1, "nan": 1, "shift": shift})

    def multiply(self, m: Module, a_bits: Value, b_bits: Value, product: data.View) -> None:
        a, b = self._fields(a_bits), self._fields(b_bits)
        a_significand, a_exponent = unpack(m, a)
        b_significand, b_exponent = unpack(m, b)
        # Subnormals' leading zeros are counted beside the multiplication, and removed after it.
        zeros = named(m, normalise(m, a_significand)[1] + normalise(m, b_significand)[1], "zeros")
        coarse = zeros[len(product.shift) :].shift_left(len(product.shift))
        a_special, b_special = self._special(a), self._special(b)
        m.d.comb += [
            product.significand.eq(a_significand * b_significand << coarse),
            product.shift.eq(zeros),
            product.exponent.eq(a_exponent + b_exponent - zeros + (FP32_BIAS - 2 * self.bias)),
            product.sign.eq(a.sign ^ b.sign),
            product.special.eq(a_special | b_special),
            product.nan.eq(a_special & a.fraction.any() | b_special & b.fraction.any()),
        ]

    def narrow(self, m: Module, sum_: Value) -> tuple[Value, Value]:
        """For a format to which FP32's subnormals are zero."""
        smallest_normal = FP32_BIAS + 1 - self.bias
        too_large = FP32_BIAS + self.bias + (1 if self.infinities else 2)
        dropped, everything = FP32_FRACTION - self.fraction_bits, FP32_FRACTION + 2

        exponent, significand = sum_[FP32_FRACTION:-1], Cat(sum_[:FP32_FRACTION], 1)
        normal = named(m, exponent >= smallest_normal, "normal")
        under = named(m, (smallest_normal - exponent)[:7], "under")
        subnormal_drop = Mux(under > everything - dropped, everything, under + dropped)
        drop = named(m, Mux(normal, dropped, subnormal_drop)[:5], "drop")
        # The leading one, and any carry out of the rounding, add themselves to the exponent.
        scale = Mux(normal, (exponent - smallest_normal)[: self.exponent_bits], 0)
        floor, up = shift_to_nearest_even(m, significand, drop)
        rounded = (scale << self.fraction_bits) + named(m, floor + up, "rounded")
        finite, overflow = rounded[: self.magnitude_bits], exponent >= too_large
        if not self.infinities:
            return self.stored(m, sum_, finite, nan=overflow | (rounded >= self._nan))
        size = named(m, Mux(overflow, self._top_exponent, finite), "size")
        return self.stored(m, sum_, size, nan=sum_[:-1] > INFINITY)

    def stored(self, m: Module, sum_: Value, size: Value, nan: Value) -> tuple[Value, Value]:
        """`size` with the sum's sign, and whether a finite sum has become an infinity or a NaN."""
        number = named(m, Mux(nan, self._nan, Cat(size, sum_[-1])), "narrow")
        return number, self._special(self._fields(number)) & ~sum_[FP32_FRACTION:-1].all()

    def _fields(self, bits: Value) -> data.View:
        fields = {"fraction": self.fraction_bits, "exponent": self.exponent_bits, "sign": 1}
        return data.View(data.StructLayout(fields), bits)

    def _special(self, number: data.View) -> Value:
        return Value.cast(number.exponent if self.infinities else number.as_value()[:-1]).all()

    @property
    def _top_exponent(self) -> int:
        return (1 << self.exponent_bits) - 1 << self.fraction_bits

    @property
    def _nan(self) -> int:
        quiet, all_ones = 1 << self.fraction_bits - 1, (1 << self.fraction_bits) - 1
        return self._top_exponent | (quiet if self.infinities else all_ones)
