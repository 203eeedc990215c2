"""The hardware's parameters: one frozen object feeds the models, the RTL and synthesis."""

import re
from dataclasses import dataclass
from enum import StrEnum
from numbers import Integral
from typing import Any, Self, TypedDict, TypeVar, Unpack

import numpy as np

from .errors import InputError

SUM_BITS = 32
ADD_LATENCY = 3
"""Cycles from reading a sum until the updated sum can be read."""
DOT_LENGTH = 4
"""Products in one dot product of the inner-product engines."""

MAX_TILE = 64  # a piece's bitmap is one machine word in the models
MAX_SIDE = 16
MAX_WINDOW = 32
DEFAULT_WINDOW = 10

MAX_ACCELERATOR_TILE = 32  # an instruction's border mask is one word
DEFAULT_BUS = 256
DEFAULT_SCRATCHPAD = 256
MAX_SCRATCHPAD = 1024


class Engine(StrEnum):
    DECOUPLED = "decoupled"
    CONDENSED = "condensed"
    DENSE = "dense"
    INNER = "inner"
    INNER24 = "inner24"

    @property
    def sparse(self) -> bool:
        """Whether steps with an empty side may be dropped before they reach the engine."""
        return self in (Engine.DECOUPLED, Engine.CONDENSED)


class DType(StrEnum):
    FP16 = "fp16"
    INT8 = "int8"

    @property
    def operand(self) -> np.dtype[Any]:
        return np.dtype(np.float16 if self is DType.FP16 else np.int8)

    @property
    def sum(self) -> np.dtype[Any]:
        return np.dtype(np.float32 if self is DType.FP16 else np.int32)

    @property
    def bits(self) -> int:
        """Width of one operand."""
        return 8 * self.operand.itemsize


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
    top: str | None
    bus: int | None
    scratchpad: int | None


PRESETS: dict[str, HardwareOptions] = {
    "paper": {"engine": "condensed", "array": (8, 16)},
    "fpga": {"array": (2, 4), "tile": 16, "window": 8},
}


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

    @classmethod
    def of(cls, **options: Unpack[HardwareOptions]) -> Self:
        given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
        if unknown := sorted(options.keys() - HardwareOptions.__annotations__.keys()):
            raise TypeError(f"unexpected keyword argument {unknown[0]!r}")
        if "preset" in given:
            if given["preset"] not in PRESETS:
                raise InputError(f"unknown preset {given['preset']!r}; use {' or '.join(PRESETS)}")
            preset: dict[str, Any] = {**PRESETS[given["preset"]]}
            if given.get("engine", Engine.DECOUPLED) != Engine.DECOUPLED:
                preset.pop("window", None)
            given = preset | given
        engine = choose(Engine, given.get("engine", Engine.DECOUPLED), "engine")
        rows, cols = _array(given.get("array", (8, 8)))
        return cls(
            engine=engine,
            dtype=choose(DType, given.get("dtype", DType.FP16), "dtype"),
            rows=rows,
            cols=cols,
            # A baseline gets the smallest tile that hides the adder's latency.
            tile=_whole(given.get("tile", 32 if engine.sparse else 2 * max(rows, cols)), "tile"),
            window=_whole(given["window"], "window")
            if "window" in given
            else (DEFAULT_WINDOW if engine is Engine.DECOUPLED else None),
            top=choose(Top, given.get("top", Top.CORE), "top"),
            bus=_whole(given.get("bus", DEFAULT_BUS), "bus"),
            scratchpad=_whole(given.get("scratchpad", DEFAULT_SCRATCHPAD), "scratchpad"),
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
        if self.engine is not Engine.DECOUPLED:
            if self.window is not None:
                raise InputError(f"the {self.engine} engine has no window; leave that option out")
        elif self.window is None or not 2 <= self.window <= MAX_WINDOW:
            raise InputError(f"window {self.window} cannot be built; use 2 to {MAX_WINDOW} steps")
        if self.top is Top.ACCELERATOR:
            self._check_accelerator()
        elif (self.bus, self.scratchpad) != (DEFAULT_BUS, DEFAULT_SCRATCHPAD):
            raise InputError("the bare core has no bus or scratchpad; add --top accelerator")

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
        if self.top is Top.ACCELERATOR:
            options |= {"bus": self.bus, "scratchpad": self.scratchpad}
        return options

    def __str__(self) -> str:
        window = f", window {self.window}" if self.window else ""
        return f"{self.engine} {self.top}, {self.dtype}, {self.array}, tile {self.tile}{window}"


def group_of(index: Any, groups: int) -> Any:
    """The row or column of lanes that owns a tile's row or column on `decoupled`.

    A plain modulo would put every second, fourth or eighth index on the same few lanes.
    """
    return (index ^ index // groups) % groups


_Choice = TypeVar("_Choice", bound=StrEnum)


def choose(choices: type[_Choice], value: str, option: str) -> _Choice:
    """The member of an enumeration that an option names."""
    try:
        return choices(str(value).lower())
    except ValueError:
        raise InputError(f"unknown {option} {value!r}; use one of {', '.join(choices)}") from None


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
