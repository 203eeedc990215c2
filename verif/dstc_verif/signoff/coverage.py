"""What the benches reach: Verilator's line and toggle coverage, and the functional cover points."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import numpy as np

from dstc_model.config import Config, Top
from dstc_model.config.engines import ENGINES
from dstc_model.config.operand_types import DTYPES, DType
from dstc_model.errors import VerificationError
from dstc_synth.export.verilog import module_name, top_verilog
from dstc_verif.accelerator.compiled import CompiledAccelerator, build_from
from dstc_verif.accelerator.trials import trials
from dstc_verif.benches import cover
from dstc_verif.benches.suite import run_block, run_top
from dstc_verif.sim.designs import small

from . import ACCELERATOR, Table

LEAST_RUN, LEAST_TOGGLED = 0.95, 0.9
_FLAGS = "--coverage-line", "--coverage-toggle", "--coverage-max-width", "65536"


@dataclass(frozen=True)
class Coverage:
    blocks: list[tuple[str, bool]]
    """For each statement block and each arm of a condition: its text, and whether it ran."""
    toggles: list[bool]
    points: Counter[str]


def sign_off() -> Table:
    arithmetic = sum(map(arithmetic_points, DTYPES), Counter[str]())
    designs = *map(small, ENGINES), small(pack=4), ACCELERATOR
    rows = [row(config, measure(config)) for config in designs]
    only_points = {"cover points": _all_hit("multiply-add", arithmetic, cover.ARITHMETIC_POINTS)}
    return [*rows, {"design": "multiply-add, all types"} | only_points]


def arithmetic_points(dtype: DType) -> Counter[str]:
    with tempfile.TemporaryDirectory() as scratch:
        points = Path(scratch, "points")
        run_block("multiply-add", small(dtype=dtype), "icarus", cover=str(points))
        return cover.read(points)


def measure(config: Config, jobs: int = 12) -> Coverage:
    """A module's counts are summed over its instances.

    The accelerator's bench is too slow to reach far, so it gives only the cover points.
    """
    verilog = top_verilog(config)
    with tempfile.TemporaryDirectory() as scratch:
        counts, points = Path(scratch, "counts"), Path(scratch, "points")
        points.touch()
        if config.top is Top.CORE:
            with patch.dict(os.environ, SIM_CMD_SUFFIX=f"+verilator+coverage+file+{counts}"):
                run_top(config, "verilator", jobs=jobs, flags=_FLAGS, cover=str(points))
        else:
            run_top(config, "verilator", cover=str(points))
            _run_trials(config, verilog, counts, 2 * jobs)
        return _read(counts.read_text(), verilog, cover.read(points))


def _run_trials(config: Config, verilog: str, counts: Path, count: int) -> None:
    unoptimised = "-MAKEFLAGS", "OPT_FAST=-O0 VM_PARALLEL_BUILDS=1"  # or it compiles for an age
    library = build_from(verilog, module_name(config), config, [*_FLAGS, *unoptimised])
    with CompiledAccelerator(config, counts, library) as design:
        for trial in trials(np.random.default_rng(1), config, count):
            trial.run(design)


def _read(counts: str, verilog: str, points: Counter[str]) -> Coverage:
    hits = Counter[tuple[str, int, str, str]]()
    for keys, count in re.findall(r"^C '(.*)' (\d+)$", counts, re.M):
        fields = dict(re.findall("\x01(.*?)\x02([^\x01]*)", keys))
        hits[fields["t"], int(fields["l"]) - 1, fields["n"], fields["o"]] += int(count)
    source = verilog.splitlines()
    found = [(kind, source[line].strip(), n > 0) for (kind, line, _, _), n in hits.items()]
    blocks = [(text, hit) for kind, text, hit in found if kind != "toggle"]
    return Coverage(blocks, [hit for kind, _, hit in found if kind == "toggle"], points)


def row(config: Config, coverage: Coverage) -> dict[str, str]:
    ran = [hit for _, hit in coverage.blocks]
    if sum(ran) < LEAST_RUN * len(ran):
        raise VerificationError(f"the bench ran only {_share(ran)} of the source lines of {config}")
    if sum(coverage.toggles) < LEAST_TOGGLED * len(coverage.toggles):
        raise VerificationError(
            f"the bench made only {_share(coverage.toggles)} toggles of {config}"
        )
    missed = Counter(_kind(text) for text, hit in coverage.blocks if not hit)
    wanted = cover.CORE_POINTS if config.top is Top.CORE else cover.ACCELERATOR_POINTS
    return {
        "design": str(config),
        "lines": _share(ran),
        "lines not run": ", ".join(f"{n} {kind}" for kind, n in missed.most_common()),
        "toggles": _share(coverage.toggles),
        "cover points": _all_hit(config, coverage.points, wanted),
    }


def _kind(text: str) -> str:
    return "default" if text.startswith("default") else "arm"


def _share(hits: list[bool]) -> str:
    return f"{sum(hits) / len(hits):.1%} of {len(hits):,}"


def _all_hit(design: object, hits: Counter[str], points: Iterable[str]) -> str:
    wanted = list(points)
    if missed := [point for point in wanted if not hits[point]]:
        raise VerificationError(f"the bench on {design} never reached {', '.join(missed)}")
    return f"all {len(wanted)}"
