"""A listing of what a program does, by the golden executor."""

from collections.abc import Iterator
from itertools import product

from dstc_model.config import Config
from dstc_model.config.engines import Lanes

from .assembly import disassemble
from .executor import Memory, effects
from .instructions import encode
from .memory import LINE_BYTES
from .registers import Launch


def trace(config: Config, image: Memory, launch: Launch) -> Iterator[str]:
    """A line for each instruction, and on `condensed` another for each step that it runs."""
    for position, effect in enumerate(effects(config, image.copy(), launch)):
        text = f"{position:6}  {disassemble(encode(effect.instruction)).rstrip()}"
        if effect.steps is None:
            yield f"{text}  # {effect.lines * LINE_BYTES} bytes" if effect.lines else text
            continue
        steps = list(zip(*(each.tolist() for each in effect.steps), strict=True))
        products = sum(a.bit_count() * b.bit_count() for _, a, b in steps)
        yield f"{text}  # {len(steps)} steps, {products} products"
        if config.engine.lanes is Lanes.PACKED:
            yield from (_step(config, *step) for step in steps)


def _step(config: Config, k: int, a: int, b: int) -> str:
    """OHMMA i.j takes A's i-th and B's j-th run of packed values, if both have that many."""
    issued, skipped = [], []
    for i, j in product(range(config.tile // config.rows), range(config.tile // config.cols)):
        if i * config.rows < a.bit_count() and j * config.cols < b.bit_count():
            issued.append(f"{i}.{j}")
        else:
            skipped.append(f"{i}.{j}")
    a_side, b_side = (f"{bits:0{config.tile // 4}x} ({bits.bit_count()})" for bits in (a, b))
    return (
        f"{'':10}k={k:<3} BOHMMA {a_side} x {b_side}  "
        f"OHMMA issued {' '.join(issued)}; skipped {' '.join(skipped) or 'none'}"
    )
