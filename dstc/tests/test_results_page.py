"""The measures behind docs/evidence/results.md, which `make results` takes at full size."""

from pathlib import Path

import numpy as np
import pytest

import dstc
from dstc_model.config import Config


@pytest.fixture
def results(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2])
    from benchmarks.results import page

    return page


@pytest.mark.parametrize(
    ("ratios", "expected"),
    [([0.5, 1.5, 3], 0.75), ([2, 2, 2], 1), ([0.5, 0.6, 0.9], None), ([2, 0.5, 1.5], 0.3)],
)
def test_crossover(results, ratios, expected):
    assert results.densities.crossover([1, 0.5, 0.1], ratios) == pytest.approx(expected)


def test_the_block_rule_is_the_papers_and_counts_what_condensed_issues(results):
    paper = Config.of(preset="paper")
    a, b = np.arange(32)[:, None] < 20, np.arange(32)[None] < 11
    assert results.densities.block_rule(a, b, paper) == 8 / 3
    a, b = (results.densities.random_matrix((64, 64), 0.4, seed) for seed in (0, 1))
    run = dstc.gemm(a, b, preset="paper", backend="model")
    assert results.densities.block_rule(a, b, paper) == run.dense_cycles / results.paper.blocks(run)


def test_cycles_are_near_the_papers_latencies(results, tmp_path, monkeypatch):
    monkeypatch.setenv("DSTC_CACHE", str(tmp_path))
    deviations = sorted(abs(each.deviation) for each in results.paper.latencies("model", jobs=1))
    assert len(deviations) == 10
    assert deviations[7] < 0.13 and deviations[9] < 0.25


def test_four_tiles_gain_four_thirds(results):
    dense, uneven, even = map(results.paper.blocks, results.paper.four_tiles("model").values())
    assert (dense / uneven, dense / even) == (4 / 3, 1)


def test_storage_by_hand(results):
    matrix = np.zeros((64, 64), np.float16)
    matrix[0, :3] = 1
    expected = {"dense": 8192, "CSR": 12 + 260, "bitmap": 512 + 6, "two-level bitmap": 1 + 128 + 6}
    assert results.storage.sizes(matrix) == expected
