"""One record for each engine, with all in which they differ."""

from dataclasses import KW_ONLY, dataclass, replace
from enum import Enum, auto
from typing import Any

from .record import Record


class Lanes(Enum):
    """How a tile's rows and columns are dealt to those of the array."""

    SCRAMBLED = auto()
    MODULO = auto()
    PACKED = auto()  # a step's n-th non-zero goes to lane n, modulo their number
    NONE = auto()  # dot-product units, whose products are counted as by MODULO


def group_of(index: Any, groups: int, lanes: Lanes = Lanes.SCRAMBLED) -> Any:
    """The row or column of lanes that owns a tile's row or column.

    A plain modulo would put every second, fourth or eighth index on the same few lanes.
    """
    return (index ^ index // groups if lanes is Lanes.SCRAMBLED else index) % groups


@dataclass(frozen=True, eq=False, repr=False)
class Engine(Record):
    """Code is named as `module:object`, so that it is imported only by those who need it."""

    name: str
    _: KW_ONLY
    circuit: str
    """Its `EngineBase`."""
    cycle_model: str
    """Its `CycleModel`."""
    sparse: bool
    """Whether steps with an empty side are dropped. If not, its time depends on no operand."""
    uncompressed: bool
    """Whether it is sent its operands' zeros, so that a bitmap tells them from the padding."""
    window: int | None
    """The default depth of its window, if it has one."""
    lanes: Lanes
    two_four: bool
    """Whether its steps carry the promise that B obeys 2:4."""
    blocks: tuple[str, ...]
    """The blocks in it that have benches of their own."""
    colour: str
    area_caveat: str | None


DECOUPLED = Engine(
    "decoupled",
    circuit="dstc_hw.engines.decoupled.decoupled:Decoupled",
    cycle_model="dstc_model.timing.core.engines:decoupled",
    sparse=True,
    uncompressed=False,
    window=10,
    lanes=Lanes.SCRAMBLED,
    two_four=False,
    blocks=("multiply-add", "decoder", "lane merger"),
    colour="#0072b2",
    area_caveat=None,
)
CONDENSED = Engine(
    "condensed",
    circuit="dstc_hw.engines.condensed.condensed:Condensed",
    cycle_model="dstc_model.timing.core.engines:condensed",
    sparse=True,
    uncompressed=False,
    window=None,
    lanes=Lanes.PACKED,
    two_four=False,
    blocks=("multiply-add", "locator", "array", "accumulation buffer"),
    colour="#d55e00",
    area_caveat="condensed's banks and queues are sized by us, as the paper gives no sizes",
)
DENSE = Engine(
    "dense",
    circuit="dstc_hw.engines.baselines.dense:Dense",
    cycle_model="dstc_model.timing.core.engines:dense",
    sparse=False,
    uncompressed=True,
    window=None,
    lanes=Lanes.MODULO,
    two_four=False,
    blocks=("multiply-add", "decoder", "array", "lane merger"),
    colour="#555555",
    area_caveat=None,
)
INNER = Engine(
    "inner",
    circuit="dstc_hw.engines.baselines.inner:Inner",
    cycle_model="dstc_model.timing.core.engines:inner",
    sparse=False,
    uncompressed=False,
    window=None,
    lanes=Lanes.NONE,
    two_four=False,
    blocks=("multiply-add", "decoder"),
    colour="#cc79a7",
    area_caveat=None,
)
INNER24 = replace(INNER, name="inner24", two_four=True, colour="#009e73")

ENGINES = [DECOUPLED, CONDENSED, DENSE, INNER, INNER24]
