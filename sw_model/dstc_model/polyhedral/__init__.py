"""Loop nests, their dependences, legal schedules and new loops, on isl. See docs/legality.md."""

from .emit import emit as emit
from .legality import CheckedSchedule as CheckedSchedule
from .legality import IllegalSchedule as IllegalSchedule
from .legality import prove as prove
from .nest import Nest as Nest
from .nest import box_nest as box_nest
from .schedule import Schedule as Schedule
from .schedule import parse_schedule as parse_schedule
