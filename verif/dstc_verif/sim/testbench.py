"""A self-checking Verilog test bench for a core, with its vectors, that runs without Python."""

from pathlib import Path

import jinja2
import numpy as np

from dstc_hw.top import port_table
from dstc_model.config import Config

from . import jobs
from .exchanges import exchanges
from .payloads import Payload, beat_payloads, step_payloads

_JOBS = "dense", "one_lane_behind", "special_values", "two_four", "one_element"


def testbench(config: Config, top: str) -> str:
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
    text = Path(__file__).with_name("testbench.v.jinja").read_text()
    template: jinja2.Template = jinja2.Template(
        text, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )
    ports = port_table(config)
    widths = {port.name: port.width for port in ports}
    return template.render(
        top=top, config=config, ports=ports, widths=widths, vectors=vectors, cycles=expected_cycles
    )
