import csv
import io
from base64 import b64decode
from html.parser import HTMLParser

import numpy as np
import onnx
import pytest
from matplotlib.image import imread
from onnx.helper import make_node
from scipy import sparse

import dstc
from dstc.reports.groups import block_of, operator_of
from dstc.running.patterns import FULL, patterns
from dstc.tests.onnx_models import model_of, whole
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


@pytest.mark.parametrize(
    ("name", "block", "operator"),
    [
        ("/encoder/layer.10/attention/MatMul_1[0, 3]", "encoder/layer.10", "attention/MatMul_1"),
        ("/layer1/layer1.0/conv2/Conv", "layer1/layer1.0", "conv2/Conv"),
        ("012_model_layers_3_self_attn_q_proj", "model_layers_3", "self_attn_q_proj"),
        ("model.layers.3.self_attn.product2[8]", "model.layers.3", "self_attn.product2"),
        ("layer4.1.conv2", "layer4.1", "conv2"),
        ("2.fc1", "2", "fc1"),
        ("/conv1/Conv", "conv1/Conv", "conv1/Conv"),
        ("1210_lm_head", "lm_head", "lm_head"),
        ("MatMul_123[4]", "MatMul_123", "MatMul"),
        ("417", "417", "unnamed"),
    ],
)
def test_names_tell_the_block_and_the_operator(name, block, operator):
    assert (block_of(name), operator_of(name)) == (block, operator)


@pytest.fixture
def transformer(tmp_path):
    """Three blocks of a projection and eight heads, then a product that stays on the host."""
    nodes, x = [], whole(8, 4, 4, low=0, high=1)
    for block in range(3):
        inside = f"/<b>/layer.{block}"
        nodes.append(make_node("MatMul", [f"x{block}", "w"], [f"q{block}"], f"{inside}/query"))
        nodes.append(make_node("MatMul", [f"q{block}", "x0"], [f"x{block + 1}"], f"{inside}/heads"))
    nodes.append(make_node("RNN", ["x3", "v", "v"], ["y"], hidden_size=4))
    weights = {"w": np.tri(4, dtype=np.float32) / 4, "v": whole(1, 4, 4) / 64}
    onnx.save(model_of(nodes, {"x0": x}, weights), tmp_path / "net.onnx")
    np.save(tmp_path / "x.npy", x)
    return tmp_path / "net.onnx", "--input", tmp_path / "x.npy", "--backend", "model"


def test_a_network_is_grouped_under_its_error_and_its_hosts_share(cli, tmp_path, transformer):
    terminal = cli("run", *transformer, "--prune", "0.6", "--report", tmp_path / "out.html").out
    run = dstc.run(transformer[0], transformer[2], backend="model", prune=0.6)
    page = Page(tmp_path / "out.html")
    block = sum(layer.cycles for layer in run.layers[9:18])
    heads = sum(layer.cycles for layer in run.layers if "heads" in layer.name)
    for text in (terminal, page.text):
        top, _, groups = " ".join(text.split()).partition("share of cycles")
        assert f"error {run.drift.relative_error:.3%}" in top and run.drift.relative_error > 0.01
        assert "25.0% of the multiply-adds, in 1 RNN" in top
        assert f"<b>/layer.1 9 {block / run.cycles:.1%} {block:,} " in groups
        assert f"heads 24 {heads / run.cycles:.1%} {heads:,} " in groups
    assert "heads[7]" not in terminal and "list the 27 layers" in terminal
    assert page.text.count("layer.2/heads[7]") == 2
    assert sum(tag["tag"] == "details" for tag in page.tags) == 3 + 2
    assert len(page.pictures("operand")) == 2 * 27


def test_each_design_has_its_own_totals_for_a_group(cli, tmp_path, transformer):
    engines = "decoupled", "dense"
    cli("compare", *transformer, "--no-area", "--report", tmp_path / "o.html", "--engine", *engines)
    text = " ".join(Page(tmp_path / "o.html").text.split())
    for engine in engines:
        run = dstc.run(transformer[0], transformer[2], backend="model", engine=engine)
        query = sum(layer.cycles for layer in run.layers if "query" in layer.name)
        assert f" 3 {query / run.cycles:.1%} {query:,} " in text


def test_products_that_cannot_be_counted_are_not_called_none(cli, tmp_path):
    x = whole(2, 2)
    node = make_node("Einsum", ["x", "x", "x"], ["y"], equation="ij,jk,kl->il")
    onnx.save(model_of([node], {"x": x}, {}), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    out = cli("run", tmp_path / "m.onnx", "--input", tmp_path / "x.npy", "--backend", "model").out
    assert "an uncounted number of multiply-adds, in 1 Einsum" in out and "% of the" not in out
