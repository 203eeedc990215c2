"""A self-checking Verilog test bench for a core, with its vectors, that runs without Python."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dstc_model.config import Config
from dstc_synth.export.ports import VerilogPort

from . import jobs
from .exchanges import exchanges
from .payloads import Payload, beat_payloads, step_payloads

_JOBS = "dense", "one_lane_behind", "special_values", "two_four", "one_element"


def testbench(config: Config, top: str, ports: list[VerilogPort]) -> str:
    """It checks every bit of D, and the cycle count, against the golden and cycle models."""
    gemms = jobs.directed_gemms(np.random.default_rng(0), config)
    vectors: dict[str, list[Payload]] = {"step": [], "c": [], "d": []}
    expected_cycles = 0
    for name in _JOBS:
        for batch, d, timing in exchanges(gemms[name], config):
            vectors["step"] += step_payloads(batch, config)
            vectors["c"] += beat_payloads(batch.c)
            vectors["d"] += beat_payloads(d)
            expected_cycles += timing.cycles
    return render(
        Path(__file__).with_name("testbench.v.jinja"),
        top=top,
        config=config,
        ports=ports,
        widths={port.name: port.width for port in ports},
        vectors=vectors,
        cycles=expected_cycles,
    )


def render(template: Path, **values: Any) -> str:
    """A template that extends `bench.v.jinja`."""
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader([template.parent, Path(__file__).parent]),
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    return templates.get_template(template.name).render(values)
