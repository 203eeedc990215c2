"""Dependences and legality of affine loop nests, on islpy. See docs/legality.md."""

from .dependence import Dependence, dependences
from .legality import CheckedSchedule, IllegalSchedule, Verdict, Violation, check, prove
from .nest import Nest, parse_nest
from .schedule import Schedule, parse_schedule

__all__ = [
    "CheckedSchedule",
    "Dependence",
    "IllegalSchedule",
    "Nest",
    "Schedule",
    "Verdict",
    "Violation",
    "check",
    "dependences",
    "parse_nest",
    "parse_schedule",
    "prove",
]
