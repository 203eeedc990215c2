"""Dependences and legality of affine loop nests, on islpy. See docs/legality.md."""

from .dependence import Dependence, dependences
from .emit import emit
from .legality import CheckedSchedule, IllegalSchedule, Verdict, Violation, check, prove
from .nest import Nest, box_nest, parse_nest
from .schedule import Schedule, parse_schedule
from .transform import transform

__all__ = [
    "CheckedSchedule",
    "Dependence",
    "IllegalSchedule",
    "Nest",
    "Schedule",
    "Verdict",
    "Violation",
    "box_nest",
    "check",
    "dependences",
    "emit",
    "parse_nest",
    "parse_schedule",
    "prove",
    "transform",
]
