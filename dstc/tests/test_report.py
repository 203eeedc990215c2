import csv
import io
from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import sparse

import dstc
from dstc.running.patterns import FULL, patterns
from dstc_model.workloads import Gemm

NAMES = ["<script>alert(1)</script>", "=1+1", "{{ 7 * 7 }} & <img src=x>", "слой"]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append({"tag": tag, **dict(attributes)})

    def handle_data(self, data):
        self.text += data

    def pictures(self, kind):
        sources = [tag["src"] for tag in self.tags if tag.get("class") == kind]
        return [imread(io.BytesIO(b64decode(source.partition(",")[2]))) for source in sources]


@pytest.fixture
def topology(tmp_path):
    path = tmp_path / "net.csv"
    path.write_text("Layer,M,N,K\n" + "".join(f"{name},16,8,24\n" for name in NAMES), "utf-8")
    return path


@pytest.mark.parametrize("command", [["run"], ["compare", "--no-area", "--engine", "decoupled"]])
def test_names_stay_text_and_figures_are_the_runs(cli, tmp_path, topology, command):
    report, table = tmp_path / "out.html", tmp_path / "out.csv"
    options = "--backend", "model", "--density", "0.5,0.25", "--report", report, "--csv", table
    assert cli(*command, *options, topology).status == 0
    layers = dstc.run(topology, density="0.5,0.25", backend="model").layers

    page = Page(report)
    assert not any(tag["tag"] in ("script", "link") for tag in page.tags)
    assert all(tag["src"].startswith("data:") for tag in page.tags if "src" in tag)
    assert str(tmp_path) not in page.text
    for fact in ("no RTL", "made up", "0.5,0.25", "net.csv", "--array 8x8", "numpy"):
        assert fact in page.text
    for layer in layers:
        for fact in (layer.name, f"{layer.speedup:.2f}x", f"{layer.limit:.2f}x", "16x8x24"):
            assert fact in page.text

    rows = list(csv.DictReader(table.read_text("utf-8").splitlines()))
    assert [row["layer"] for row in rows] == [NAMES[0], "'=1+1", *NAMES[2:]]
    for row, layer in zip(rows, layers, strict=True):
        assert (int(row["cycles"]), float(row["speedup"])) == (layer.cycles, layer.speedup)
        assert float(row["limit"]) == pytest.approx(16 * 8 * 24 / layer.useful_macs)


def test_the_pictures_show_the_operands_and_the_busy_lanes(tmp_path):
    a, b = np.zeros((8, 6)), np.tri(6, 8)
    a[2] = 1
    np.savez(tmp_path / "layer.npz", a=a, b=b)
    run = dstc.run(tmp_path / "layer.npz", backend="model", report=tmp_path / "out.html")
    page = Page(tmp_path / "out.html")
    for picture, operand in zip(page.pictures("operand"), (a, b), strict=True):
        assert np.array_equal(picture[..., 0] < 0.5, operand != 0)
    (lanes,) = page.pictures("lanes")
    assert np.array_equal((lanes != lanes[0, 0]).any(axis=2), run.lane_products > 0)


def test_a_run_without_products_has_a_report(tmp_path, topology):
    dstc.run(topology, density="0,0", backend="model", report=tmp_path / "out.html")
    assert "none" in Page(tmp_path / "out.html").text.split()


def test_a_topology_is_not_replaced_by_its_results(cli, topology):
    for command in ("run", "compare", "sweep"):
        assert cli(command, topology, "--csv", topology).refused("is an input")


def test_patterns_are_block_densities_in_either_storage():
    a = np.zeros((640, 130), np.float32)
    a[:5], a[-1, -1] = 1, 1
    dense, stored = (patterns(Gemm(x, x.T))[0] for x in (a, sparse.coo_array(a)))
    assert np.array_equal(dense, stored)
    assert set(dense[0]) == {(FULL + 1) // 2}
    assert np.argwhere(dense[1:]).tolist() == [[62, 63]]
