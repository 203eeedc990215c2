"""The engines. Each turns steps into additions on its own accumulation buffer."""

from dstc_model.config import Engine

from .base import EngineBase
from .condensed import Condensed
from .decoupled import Decoupled
from .dense import Dense
from .inner import Inner

ENGINES: dict[Engine, type[EngineBase]] = {
    Engine.DECOUPLED: Decoupled,
    Engine.CONDENSED: Condensed,
    Engine.DENSE: Dense,
    Engine.INNER: Inner,
    Engine.INNER24: Inner,
}
