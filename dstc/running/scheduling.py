"""Where a run's schedule comes from: the default, a file, or the tuner."""

import os
from dataclasses import dataclass, field, replace
from typing import Any

from dstc.files.output import StrPath
from dstc.files.schedules import SavedSchedule, read_schedule, schedule_json, write_schedule
from dstc_model.compiler import blocked_mapping, compile_workload, folded_mapping
from dstc_model.config import Config, Top
from dstc_model.encoding.worklist import WorkList
from dstc_model.errors import InputError
from dstc_model.polyhedral import IllegalSchedule
from dstc_model.schedule.plan import Arrangement, Plan, can_overlay
from dstc_model.timing.accelerator import estimate
from dstc_model.timing.core.cycles import count
from dstc_model.tuning import Candidate, search
from dstc_model.workloads import Workload, dimensions

from .options import RunOptions
from .progress import progress_bar


@dataclass(frozen=True, eq=False)
class Tuning:
    """The schedules tried for one workload on one design."""

    name: str
    config: Config
    mnk: tuple[int, int, int]
    ranking: list[Candidate] = field(repr=False)
    """Best first."""
    notes: tuple[str, ...] = ()

    @property
    def cycles(self) -> int:
        return self.ranking[0].cycles

    @property
    def default_cycles(self) -> int:
        return next(each.cycles for each in self.ranking if not each.changes)

    @property
    def gain(self) -> float:
        return self.default_cycles / self.cycles

    @property
    def exact(self) -> bool:
        """Whether the cycles are those that the RTL takes. The accelerator's are estimates."""
        return self.config.top is Top.CORE

    def save(self, path: StrPath) -> None:
        """Write the winner, for `schedule_file`."""
        write_schedule(path, self._winner())

    def to_json(self) -> dict[str, Any]:
        figures = "name", "mnk", "cycles", "default_cycles", "gain", "exact", "notes"
        return {key: getattr(self, key) for key in figures} | {
            "config": self.config.options(),
            "ranking": [{"schedule": str(each), "cycles": each.cycles} for each in self.ranking],
            "schedule": schedule_json(self._winner()),
        }

    def _winner(self) -> SavedSchedule:
        return SavedSchedule(self.ranking[0].mapping, self.mnk, dict(self.config.options()))


def default_mapping(workload: Workload, config: Config, fold: bool = True) -> Arrangement:
    if fold and (folded := folded_mapping(workload, config)):
        return folded
    if config.top is Top.CORE:
        return Arrangement()
    return replace(blocked_mapping(workload, config), overlay=fold and can_overlay(workload))


def rank(
    workload: Workload,
    name: str,
    config: Config,
    latency: int | None,
    weights_only: bool,
    progress: bool,
    fold: bool = True,
) -> Tuning:
    with progress_bar(f"tuning {name}", None, progress, "schedules tried") as bar:

        def cycles(plan: Plan) -> int:
            bar.update()
            if latency is None:
                return count(WorkList(workload, plan)).cycles
            job = compile_workload(workload, plan)
            return estimate(config, job.image.copy(), job.launch, latency).counters["cycles"]

        default = default_mapping(workload, config, fold)
        ranking = search(workload, config, default, cycles, weights_only)
        if default.fold:  # a fold rules out some placements and orders, which may gain more
            plain = default_mapping(workload, config, fold=False)
            for each in search(workload, config, plain, cycles, weights_only):
                ranking.append(replace(each, changes={"fold": "not folded"} | each.changes))
            ranking.sort(key=lambda each: each.cycles)
    known = "the rows were placed for these very activations, which must be known beforehand"
    notes = (known,) if ranking[0].mapping.rows is not None else ()
    return Tuning(name, config, workload.mnk, ranking, notes)


class Scheduler:
    """Checks the options, and reads the file, once; then plans any number of workloads."""

    def __init__(self, config: Config, options: RunOptions, latency: int | None) -> None:
        file, tune = options.get("schedule_file"), options.get("tune")
        self._times = options.get("schedule")
        self._progress = options.get("progress", False)
        if tune not in (None, False, True, "weights"):
            raise InputError(f"tune is {tune!r}; give True, False or 'weights'")
        if options.get("fold") not in (None, False, True):
            raise InputError(f"fold is {options['fold']!r}; give True or False")
        self._fold = options.get("fold") in (None, True)
        if not isinstance(self._times, str | None):
            raise InputError(f"schedule is {self._times!r}; give text such as 'S0: k, i, j'")
        if bool(tune) + (file is not None) + (self._times is not None) > 1:
            raise InputError(
                f"{self._times if file is None else os.fsdecode(file)}: a run is either tuned or "
                "given a schedule; leave one option out (`dstc tune -o` saves a schedule)"
            )
        self._config, self._file, self._tune, self._latency = config, file, tune, latency
        self._saved = None if file is None else read_schedule(file)

    def plan(self, workload: Workload, name: str) -> tuple[Plan, list[str]]:
        """The checked schedule, and what a run should say about it."""
        plan, notes = self._chosen(workload, name)
        if plan.fold:
            notes.append(f"folded by {plan.mapping.fold}, {plan.mapping.parts} parts to a tile")
        if plan.mapping.overlay and self._config.top is Top.ACCELERATOR:
            notes.append("tiles that share no sum are stored as one; the host found D's pattern")
        return plan, notes

    def _chosen(self, workload: Workload, name: str) -> tuple[Plan, list[str]]:
        if self._saved is not None:
            try:
                return self._checked(self._saved, workload)
            except (InputError, IllegalSchedule) as error:
                raise type(error)(f"{self._file}: {error}") from None
        if self._times is not None:
            plan = Plan(workload, self._config, Arrangement(schedule=self._times))
            return plan, [f"scheduled as {self._times}"]
        if not self._tune:
            mapping = default_mapping(workload, self._config, self._fold)
            return Plan(workload, self._config, mapping), []
        weights_only = self._tune == "weights"
        tuning = rank(
            workload, name, self._config, self._latency, weights_only, self._progress, self._fold
        )
        winner = tuning.ranking[0]
        untuned = f"{'' if tuning.exact else 'about '}{tuning.default_cycles:,} cycles untuned"
        note = f"tuned to {winner}; the model gives {untuned}"
        return Plan(workload, self._config, winner.mapping), [note, *tuning.notes]

    def _checked(self, saved: SavedSchedule, workload: Workload) -> tuple[Plan, list[str]]:
        if saved.mnk != workload.mnk:
            raise InputError(
                f"is for M x N x K = {dimensions(saved.mnk)}, not {dimensions(workload.mnk)}; "
                "tune this workload again"
            )
        other = saved.config not in (None, self._config.options())
        note = f"scheduled by {self._file}" + (", tuned for another design" if other else "")
        unfolded = replace(saved.mapping, fold=None, parts=1, overlay=False)
        mapping = saved.mapping if self._fold else unfolded
        return Plan(workload, self._config, mapping), [note]
