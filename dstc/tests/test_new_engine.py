"""A sixth engine is one class and one record, with no other edit."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from amaranth import Module
from amaranth.lib import wiring

from dstc_hw.core.engine import EngineBase
from dstc_hw.engines.baselines.dense import Dense
from dstc_hw.logic import delayed
from dstc_model.config.engines import DENSE, ENGINES, Engine, Lanes
from dstc_model.config.operand_types import FP16, DType
from dstc_model.timing.core.engines import dense


class Lingering(EngineBase):
    """`dense`, which stays busy for two more cycles."""

    def elaborate(self, platform):
        m = Module()
        m.submodules.inner = inner = Dense(self.config)
        wiring.connect(m, wiring.flipped(self), inner)
        busy = delayed(m, inner.busy, 2, reset=True)
        m.d.comb += self.busy.eq(busy[0] | busy[1] | busy[2])
        return m

    @staticmethod
    def cycles(batch, config):
        busy, active = dense(batch, config)
        return busy + 2 * batch.tiles, active


LINGERING = Engine(
    "lingering",
    circuit=f"{__name__}:Lingering",
    cycle_model=f"{__name__}:Lingering.cycles",
    sparse=False,
    uncompressed=True,
    window=None,
    lanes=Lanes.MODULO,
    two_four=False,
    blocks=(),
    colour="#000000",
    area_caveat=None,
)
SMALL = "--array", "2x2", "--dtype", "int8"


@pytest.fixture
def sixth():
    ENGINES.append(LINGERING)
    yield
    ENGINES.remove(LINGERING)


def test_a_sixth_engine_runs_verifies_reports_and_gets_an_area(cli, sixth, tmp_path):
    layer, page = tmp_path / "layer.npz", tmp_path / "page.html"
    np.savez(layer, a=np.ones((8, 3), np.int8), b=np.ones((3, 4), np.int8))

    def run(engine, *more):
        outcome = cli("run", layer, "--engine", engine, *SMALL, "--json", *more)
        assert (outcome.status, outcome.err) == (0, "")  # so the cycle model raised no warning
        return json.loads(outcome.out)

    on_rtl = run("lingering", "--report", page)
    assert on_rtl["verified"] and "lingering" in page.read_text()
    assert on_rtl["cycles"] == run("lingering", "--backend", "model")["cycles"]
    assert on_rtl["cycles"] == run("dense", "--backend", "model")["cycles"] + 2 * 2

    both = "--engine", "dense", "lingering", *SMALL, "--backend", "model"
    study = json.loads(cli("compare", layer, *both, "--report", page, "--json").out)
    smaller, larger = (design["gate_equivalents"] for design in study["designs"])
    assert 0 < smaller < larger


@pytest.mark.parametrize(("kind", "record"), [(Engine, DENSE), (DType, FP16)])
def test_a_record_with_a_field_missing_is_an_error_at_once(kind, record):
    fields = asdict(record)
    assert kind(**fields) == record
    for missing in fields:
        with pytest.raises(TypeError, match=missing):
            kind(**{name: value for name, value in fields.items() if name != missing})
