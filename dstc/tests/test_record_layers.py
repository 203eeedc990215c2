"""These need PyTorch, which is imported inside each test so that collecting them does not."""

from math import prod

import numpy as np
import pytest

import dstc
from dstc.files.layers import read_labels, read_layer
from dstc_model.config.operand_types import BF16, FP16
from dstc_model.errors import DstcWarning, InputError

pytestmark = pytest.mark.torch


@pytest.fixture
def torch():
    import torch

    torch.manual_seed(0)
    return torch


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize(
    ("kind", "options", "shape"),
    [
        ("Conv2d", {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 2)}, (2, 4, 7, 6)),
        ("Conv2d", {"kernel_size": (2, 4), "padding": "same", "bias": False}, (1, 4, 5, 6)),
        ("Conv2d", {"kernel_size": 3, "dilation": 2, "groups": 2}, (4, 7, 6)),
        ("Conv2d", {"kernel_size": 3, "padding": (1, 2), "padding_mode": "reflect"}, (1, 4, 5, 6)),
        ("Linear", {}, (2, 3, 4)),
        ("Linear", {"bias": False}, (4,)),
    ],
)
def test_a_recorded_layer_computes_what_the_module_does(torch, tmp_path, kind, options, shape):
    module, x = getattr(torch.nn, kind)(4, 6, **options), torch.randn(shape)
    [path] = dstc.record_layers(module, x, tmp_path)
    expected = module(x).numpy(force=True)
    output = dstc.run(path, backend="model").output
    np.testing.assert_allclose(output.reshape(expected.shape), expected, atol=2e-3)


def test_every_call_is_recorded_and_the_model_is_left_as_it_was(torch, tmp_path):
    shared = torch.nn.Linear(8, 8)
    model = torch.nn.Sequential(shared, torch.nn.Dropout(0.9), torch.nn.ReLU(), shared)
    x = torch.randn(3, 8)
    paths = dstc.record_layers(model, x, tmp_path / "new", prune="2:4")
    assert [path.name for path in paths] == ["000_0.npz", "001_0.npz"]
    second = read_layer(paths[1], FP16)
    np.testing.assert_array_equal(second.a, shared(x).relu().half().numpy(force=True))
    assert np.count_nonzero(second.b) == 32
    assert model[1].training and shared.weight.all() and not shared._forward_hooks


def outputs(paths):
    return [dstc.run(path, backend="model").output for path in paths]


def counted(torch, model, *arguments):
    """The multiply-adds by PyTorch's counter, which does not see into fused attention."""
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        model(*arguments)
    return counter.get_total_flops() // 2


@pytest.fixture
def calling(torch):
    """Makes a module of a function of its input and of its parameters, of these shapes."""

    class Calling(torch.nn.Module):
        def __init__(self, function, *shapes):
            super().__init__()
            self.function, self.own = function, torch.nn.ParameterList(map(torch.randn, shapes))

        def forward(self, x):
            return self.function(x, *self.own)

    return Calling


def test_a_linear_keeps_its_bias_whatever_the_layout_of_its_input(torch, tmp_path):
    module, x = torch.nn.Linear(4, 6), torch.randn(3, 2, 4).transpose(0, 1)
    [output] = outputs(dstc.record_layers(module, x, tmp_path))
    np.testing.assert_allclose(output, module(x).flatten(0, 1).numpy(force=True), atol=2e-3)


CALLS = {
    "as transformers' Conv1D": (lambda x, w, c: c.addmm(x[0], w), (4, 5), (5,)),
    "half of C": (lambda x, w, c: c.addmm(x[0], w, beta=0.5), (4, 5), (3, 1)),
    "a shared B": (lambda x, w: x.bmm(w.expand(2, 4, 5)), (4, 5)),
    "a batch with C": (lambda x, w, c: c.baddbmm(x, w), (2, 4, 5), (5,)),
    "a vector": (lambda x, w, c: c.addmv(x[0], w), (4,), (3,)),
    "two vectors": (lambda x, w: x[0, 0] @ w, (4,)),
    "sparse": (lambda x, w: x[0].to_sparse() @ w, (4, 5)),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_functional_call_is_recorded(torch, calling, tmp_path, call):
    model, x = calling(*CALLS[call]), torch.randn(2, 3, 4)
    paths = dstc.record_layers(model, x, tmp_path)
    assert (len(paths), paths.share) == (2 if "batch" in call else 1, 1)
    np.testing.assert_allclose(np.ravel(outputs(paths)), model(x).ravel().detach(), atol=5e-3)


def test_convolutions_of_one_axis_and_transposed_ones(torch, tmp_path):
    line, x = torch.nn.Conv1d(4, 6, 3, stride=2, padding=1, dilation=2), torch.randn(2, 4, 9)
    [output] = outputs(dstc.record_layers(line, x, tmp_path / "line"))
    np.testing.assert_allclose(output[:, :, 0], line(x).detach(), atol=2e-3)
    spread = torch.nn.ConvTranspose1d(4, 6, 3, stride=3, groups=2, bias=False)
    by_group = np.reshape(outputs(dstc.record_layers(spread, x, tmp_path)), (2, 2, 9, 3, 3))
    laid_out = by_group.transpose(1, 0, 3, 2, 4).reshape(2, 6, 27)
    np.testing.assert_allclose(laid_out, spread(x).detach(), atol=2e-3)


def test_only_weights_are_pruned_and_they_go_to_b(torch, calling, tmp_path):
    model = calling(lambda x, w: (2 * w @ x) @ x.T, (6, 4))
    weighted, unweighted = dstc.record_layers(model, torch.randn(4, 8), tmp_path, prune="1:4")
    first, second = read_layer(weighted, FP16), read_layer(unweighted, FP16)
    assert (first.mnk, np.count_nonzero(first.b)) == ((8, 6, 4), 6)
    assert first.a.all() and second.a.all() and second.b.all()


def test_a_transformer_is_recorded_whole_and_in_its_own_type(torch, tmp_path):
    model = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).bfloat16()
    x = torch.randn(1, 3, 8).bfloat16()
    paths = dstc.record_layers(model, {"src": x}, tmp_path)
    network = dstc.run(tmp_path, backend="model")
    heads = [f"self_attn.product{product}[{head}]" for product in (2, 3) for head in (0, 1)]
    names = ["self_attn.product1", *heads, "self_attn.product4", "linear1", "linear2"]
    assert [layer.name for layer in network.layers] == names
    assert [path.name for path in paths[-2:]] == ["006_linear1.npz", "007_linear2.npz"]
    assert network.dense_cycles * 64 == paths.macs == counted(torch, model, x)
    assert (paths.share, network.config.dtype) == (1, BF16)
    stored = read_layer(paths[-1], BF16).b.astype(np.float32)
    np.testing.assert_array_equal(stored, model.linear2.weight.T.float().detach())


def test_a_part_of_a_model_in_another_type(torch, tmp_path):
    inner = torch.nn.Sequential(torch.nn.Linear(2, 4), torch.nn.LazyLinear(2))
    model = torch.nn.Sequential(torch.nn.Linear(8, 2), inner, torch.nn.ReLU())
    with pytest.warns(DstcWarning, match="made no product: 2"):
        paths = dstc.record_layers(model, torch.ones(8), tmp_path, only=["1", "2"], dtype="fp8e5m2")
    assert ([path.name for path in paths], paths.share) == (["000_1_0.npz", "001_1_1.npz"], 0.5)
    assert str(dstc.run(paths[0], backend="model").config.dtype) == "fp8e5m2"
    with pytest.warns(DstcWarning, match=r"earlier recording's: 000_1_0\.npz"):
        dstc.record_layers(model, torch.ones(8), tmp_path)


def test_an_lstm_is_recorded(torch, tmp_path):
    paths = dstc.record_layers(torch.nn.LSTM(4, 8), torch.randn(3, 1, 4), tmp_path)
    assert paths.macs == 3 * 4 * 8 * (4 + 8) and torch.backends.mkldnn.enabled


def test_what_cannot_be_recorded_is_named(torch, calling, tmp_path):
    volume = torch.nn.Sequential(torch.nn.Conv3d(1, 1, 1), torch.nn.Linear(3, 3))
    with pytest.warns(DstcWarning, match=r"75\.0%.*missed: convolution"):
        dstc.record_layers(volume, torch.ones(1, 1, 1, 1, 3), tmp_path / "volume")
    model = calling(lambda x, w: torch.nn.functional.bilinear(x @ x, x, w), (2, 3, 3))
    with pytest.warns(DstcWarning, match="missed: _trilinear"):
        dstc.record_layers(model, torch.ones(3, 3), tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("distilbert/distilgpt2", "AutoModelForCausalLM"),
        ("google/vit-base-patch16-224", "AutoModelForImageClassification"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "AutoModelForCausalLM"),
    ],
)
def test_a_model_from_the_hub_is_recorded_whole(torch, tmp_path, name, kind):
    import transformers

    model = getattr(transformers, kind).from_pretrained(name)
    x = torch.randn(1, 3, 224, 224) if "Image" in kind else torch.arange(16)[None]
    paths = dstc.record_layers(model, x, tmp_path)
    in_files = sum(prod(read_layer(path, read_labels(path).dtype).mnk) for path in paths)
    assert in_files == paths.macs == counted(torch, model, x) and paths.share == 1


def test_a_failure_writes_nothing(torch, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    torch.nn.init.constant_(model[1].weight, 1e6)
    with pytest.raises(InputError, match=r"1 \(weights\).*overflow"):
        dstc.record_layers(model, torch.ones(1), tmp_path)
    with pytest.raises(InputError, match="no module 'fc'"):
        dstc.record_layers(model, torch.ones(1), tmp_path, only=["fc"])
    assert not list(tmp_path.iterdir())
