"""One buildable design."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from numbers import Integral
from typing import Any, Self, TypedDict, Unpack

from dstc_model.errors import InputError

from .engines import DECOUPLED, ENGINES, Engine, Lanes
from .operand_types import DTYPES, FP16, DType
from .record import choose

SUM_BITS = 32
MULTIPLIER_BITS = 24
"""Of the factor by which a store requantises integer sums."""
ADD_LATENCY = 3
"""Cycles from reading a sum until the updated sum can be read."""
BANK_QUEUE = 4
"""Rows of products that can wait for a bank, in each queue of `condensed`."""
DOT_LENGTH = 4
"""Products in one dot product of the inner-product engines."""

MAX_TILE = 64  # a piece's bitmap is one machine word in the models
MAX_SIDE = 16
MAX_WINDOW = 32
PACKS = 1, 2, 4

MAX_ACCELERATOR_TILE = 32  # an instruction's border mask is one word
DEFAULT_BUS = 256
DEFAULT_SCRATCHPAD = 256
MAX_SCRATCHPAD = 1024
MEMORY_LATENCY, MAX_LATENCY = 40, 10_000
"""Cycles from a request to its answer, in a run's memory. They are no part of a design."""


class Top(StrEnum):
    CORE = "core"
    ACCELERATOR = "accelerator"


class HardwareOptions(TypedDict, total=False):
    """The hardware options of every command. `None` leaves the preset's value or the default."""

    preset: str | None
    engine: str | None
    dtype: str | None
    array: str | tuple[int, int] | None
    tile: int | None
    window: int | None
    pack: int | None
    banks: int | None
    top: str | None
    bus: int | None
    scratchpad: int | None


PRESETS: dict[str, HardwareOptions] = {
    "paper": {"engine": "condensed", "array": (8, 16)},
    "fpga": {
        "dtype": "uint8",
        "array": (2, 4),
        "tile": 16,
        "window": 8,
        "bus": 32,
        "scratchpad": 32,
    },
    "tiny": {"top": "accelerator", "dtype": "uint8", "window": 6, "bus": 64, "scratchpad": 16},
}


def chosen_dtype(options: Mapping[str, Any]) -> str | None:
    """The operand type that the options or their preset name. Without one, a file's own is used."""
    preset = PRESETS.get(options.get("preset") or "", {})
    return options.get("dtype") or preset.get("dtype")


@dataclass(frozen=True)
class Config:
    """One buildable design. Make it with `Config.of`, which fills in each engine's defaults."""

    engine: Engine
    dtype: DType
    rows: int
    cols: int
    tile: int
    window: int | None
    top: Top
    bus: int = DEFAULT_BUS
    """Bits of the accelerator's memory port."""
    scratchpad: int = DEFAULT_SCRATCHPAD
    """KiB that the accelerator's scratchpads may take."""
    pack: int = 1
    """The most steps that enter in one cycle, and share a slot of the window."""
    banks: int | None = None
    """Of the accumulation buffer, where sums are not tied to lanes. None is the usual number."""

    @classmethod
    def of(cls, **options: Unpack[HardwareOptions]) -> Self:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        if unknown := sorted(options.keys() - HardwareOptions.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        preset: Mapping[str, Any]
        preset = PRESETS[choose(PRESETS, given["preset"], "preset")] if "preset" in given else {}
        engine = choose(ENGINES, given.get("engine", preset.get("engine") or DECOUPLED), "engine")
        window = given.get("window", engine.window and preset.get("window", engine.window))
        if given.get("top", preset.get("top", Top.CORE)) == Top.CORE:
            preset = {k: v for k, v in preset.items() if k not in ("bus", "scratchpad")}
        given = {**preset, **given}
        rows, cols = _array(given.get("array", (8, 8)))
        return cls(
            engine=engine,
            dtype=choose(DTYPES, given.get("dtype", FP16), "dtype"),
            rows=rows,
            cols=cols,
            # A baseline gets the smallest tile that hides the adder's latency.
            tile=_whole(given.get("tile", 32 if engine.sparse else 2 * max(rows, cols)), "tile"),
            window=None if window is None else _whole(window, "window"),
            top=choose(Top, given.get("top", Top.CORE), "top"),
            bus=_whole(given.get("bus", DEFAULT_BUS), "bus"),
            scratchpad=_whole(given.get("scratchpad", DEFAULT_SCRATCHPAD), "scratchpad"),
            pack=_whole(given.get("pack", 1), "pack"),
            banks=_whole(given["banks"], "banks") if "banks" in given else None,
        )

    def __post_init__(self) -> None:
        if not all(_power_of_two(side, 2, MAX_SIDE) for side in (self.rows, self.cols)):
            raise InputError(
                f"array {self.array} cannot be built; "
                f"make each side a power of two from 2 to {MAX_SIDE}"
            )
        smallest = 2 * max(self.rows, self.cols)
        if not _power_of_two(self.tile, smallest, MAX_TILE):
            raise InputError(
                f"tile {self.tile} does not suit the {self.array} array; "
                f"use a power of two from {smallest} to {MAX_TILE}"
            )
        if self.engine.window is None:
            if self.window is not None:
                raise InputError(f"the {self.engine} engine has no window; leave that option out")
        elif self.window is None or not 2 <= self.window <= MAX_WINDOW:
            raise InputError(f"window {self.window} cannot be built; use 2 to {MAX_WINDOW} steps")
        if self.pack not in PACKS:
            raise InputError(f"pack {self.pack} cannot be built; use 1, 2 or 4 steps")
        if self.pack > 1 and self.engine.window is None:
            raise InputError(
                f"the {self.engine} engine has no window to pack steps into; "
                "use decoupled, or leave that option out"
            )
        self._check_banks(usual=smallest)
        if self.top is Top.ACCELERATOR:
            self._check_accelerator()
        elif (self.bus, self.scratchpad) != (DEFAULT_BUS, DEFAULT_SCRATCHPAD):
            raise InputError("the bare core has no bus or scratchpad; add --top accelerator")

    def _check_banks(self, usual: int) -> None:
        if self.engine.lanes is not Lanes.PACKED:
            if self.banks is not None:
                raise InputError(
                    f"the {self.engine} engine has a bank for each lane; "
                    "use condensed, or leave --banks out"
                )
        elif self.banks is None:
            object.__setattr__(self, "banks", usual)
        elif not _power_of_two(self.banks, self.rows, self.tile):
            raise InputError(
                f"{self.banks} banks do not suit the {self.array} array and tile {self.tile}; "
                f"use a power of two from {self.rows} to {self.tile}"
            )

    def _check_accelerator(self) -> None:
        if not self.engine.sparse:
            raise InputError(
                f"the accelerator cannot wrap the {self.engine} engine; use decoupled or condensed"
            )
        if self.tile > MAX_ACCELERATOR_TILE:
            raise InputError(
                f"the accelerator cannot take tile {self.tile}; use {MAX_ACCELERATOR_TILE} or less"
            )
        if not _power_of_two(self.bus, 32, 512):
            raise InputError(f"bus {self.bus} cannot be built; use 32, 64, 128, 256 or 512 bits")
        least = max(2, self.tile**2 // 64)  # an eighth of it must hold a dense tile
        if not least <= self.scratchpad <= MAX_SCRATCHPAD:
            raise InputError(
                f"scratchpad {self.scratchpad} does not suit tile {self.tile}; "
                f"use {least} to {MAX_SCRATCHPAD} KiB"
            )

    @property
    def inner(self) -> Self:
        """What an accelerator builds its core from: a product's `transpose` exchanges the sides."""
        return replace(self, dtype=self.dtype.holds_both or self.dtype)

    @property
    def core(self) -> Self:
        """The bare core of the same sizes."""
        return replace(self, top=Top.CORE, bus=DEFAULT_BUS, scratchpad=DEFAULT_SCRATCHPAD)

    @property
    def array(self) -> str:
        return f"{self.rows}x{self.cols}"

    @property
    def multipliers(self) -> int:
        return self.rows * self.cols

    @property
    def slots(self) -> int:
        """The window's depth, on the engine that has one."""
        assert self.window is not None
        return self.window

    @property
    def bank_count(self) -> int:
        """`banks`, on the engine that has them."""
        assert self.banks is not None
        return self.banks

    @property
    def beat_shape(self) -> tuple[int, int]:
        """Rows and columns of the block of sums that one transfer of C or D carries."""
        return self.rows // 2, self.cols

    @property
    def beat_grid(self) -> tuple[int, int]:
        """Beats down and across a tile. They are numbered row by row."""
        return self.tile // self.beat_shape[0], self.tile // self.beat_shape[1]

    @property
    def beats(self) -> int:
        return self.beat_grid[0] * self.beat_grid[1]

    def beats_of(self, rows: int) -> int:
        """How many beats hold a tile's first rows."""
        return -(-rows // self.beat_shape[0]) * self.beat_grid[1]

    def options(self) -> HardwareOptions:
        """Plain values from which `Config.of` makes this config again."""
        options: HardwareOptions = {
            "engine": str(self.engine),
            "dtype": str(self.dtype),
            "array": self.array,
            "tile": self.tile,
            "window": self.window,
            "top": str(self.top),
        }
        if self.pack > 1:
            options["pack"] = self.pack
        if self.banks:
            options["banks"] = self.banks
        if self.top is Top.ACCELERATOR:
            options |= {"bus": self.bus, "scratchpad": self.scratchpad}
        return options

    def __str__(self) -> str:
        window = f", window {self.window}" if self.window else ""
        pack = f", pack {self.pack}" if self.pack > 1 else ""
        banks = f", {self.banks} banks" if self.banks else ""
        sizes = f"{self.array}, tile {self.tile}{window}{pack}{banks}"
        return f"{self.engine} {self.top}, {self.dtype}, {sizes}"


def _array(value: str | tuple[int, int]) -> tuple[int, int]:
    text = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    if not (match := re.fullmatch(r"(\d{1,9})x(\d{1,9})", text.strip().lower())):
        raise InputError(f"array {value!r} is not a size; write rows x columns, as in 8x8")
    return int(match[1]), int(match[2])


def _whole(value: object, option: str) -> int:
    if not isinstance(value, Integral):
        raise InputError(f"{option} {value!r} is not a whole number; give one")
    return int(value)


def _power_of_two(value: int, low: int, high: int) -> bool:
    return low <= value <= high and value.bit_count() == 1
