"""What a back end gives, and the bare core's back ends that need no hardware."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, Self, TextIO

import numpy as np

from dstc_model.config import Config
from dstc_model.encoding import answers
from dstc_model.encoding.sums import Output
from dstc_model.encoding.worklist import Part, WorkList
from dstc_model.golden.model import evaluate
from dstc_model.isa.registers import CAUSES
from dstc_model.schedule.plan import Plan
from dstc_model.timing.core.cycles import Counts, count
from dstc_model.timing.totals import SectionTotals
from dstc_model.workloads import Indices, Matrix, Workload
from dstc_synth.energy.events import CoreEvents, accelerator_events

from .result import ACCELERATOR_BREAKDOWN, CORE_BREAKDOWN, TRAFFIC

ESTIMATED = "cycles, speedup and utilisation are estimates; --backend rtl counts them"


@dataclass(frozen=True)
class Watch:
    """What a user wants to see of one run, beside its result."""

    progress: Callable[[float], object] = lambda share: None
    """Takes the share of the job that was just finished."""
    wave: Path | None = None
    emit: Path | None = None
    trace: TextIO | None = None


@dataclass(frozen=True, eq=False)
class Result:
    """The fields of a `Run` that come from a back end. Nothing has checked them yet."""

    output: Matrix
    cycles: int = 0
    useful_macs: int | None = None
    """None if nothing counted them."""
    dropped_steps: int = 0
    breakdown: dict[str, int] = field(default_factory=dict)
    lane_products: Indices = field(default_factory=lambda: np.zeros((0, 0), np.int64))
    traffic: dict[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    events: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_core(cls, plan: Plan, work: WorkList, output: Output, counts: Counts) -> Self:
        active, moving, engine = counts.active_cycles, counts.transfer_cycles, work.config.engine
        spent = active, counts.cycles - active - moving, moving
        ran_dense = f"B does not obey 2:4, so {engine} ran dense; prune to 2:4 for its 2x"
        products, (of_a, of_b) = int(counts.lane_products.sum()), counts.values.tolist()
        events = CoreEvents(counts.cycles, active, counts.steps, of_a, of_b, products, moving)
        return cls(
            output=output.finished(),
            cycles=counts.cycles,
            useful_macs=products,
            events=events._asdict(),
            dropped_steps=max(plan.steps - counts.steps, 0),
            breakdown=dict(zip(CORE_BREAKDOWN, spent, strict=True)),
            lane_products=counts.lane_products,
            notes=(ran_dense,) if engine.two_four and not work.two_four else (),
        )

    @classmethod
    def of_accelerator(
        cls, config: Config, output: Matrix, section: SectionTotals, steps: int
    ) -> Self:
        """`steps` is how many there are with none dropped."""
        if "cycles" not in (counters := section.counters):
            return cls(output)
        return cls(
            output=output,
            cycles=counters["cycles"],
            useful_macs=counters["products"],
            dropped_steps=max(steps - counters["steps"], 0),
            breakdown={ACCELERATOR_BREAKDOWN[each]: counters[f"{each}_cycles"] for each in CAUSES},
            lane_products=section.lane_products,
            traffic={name: counters[name] for name in TRAFFIC},
            events=accelerator_events(config, counters),
        )


class Backend(Protocol):
    def __call__(self, workload: Workload, plan: Plan, watch: Watch) -> Result: ...


def golden(workload: Workload, plan: Plan, watch: Watch) -> Result:
    return Result(evaluate(workload, plan))


def core_model(workload: Workload, plan: Plan, watch: Watch) -> Result:
    work, output = WorkList(workload, plan), Output(workload, plan)

    def answer(part: Part) -> None:
        output.store(part.tiles, answers.results(part.batch, plan.config), part.group)
        watch.progress(part.progress)

    return Result.of_core(plan, work, output, count(work, answer))
