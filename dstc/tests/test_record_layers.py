"""These need PyTorch, which is imported inside each test so that collecting them does not."""

import numpy as np
import pytest

import dstc
from dstc.files.layers import read_layer
from dstc_model.config.operand_types import FP16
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


def test_modules_that_are_never_called_are_named(torch, tmp_path):
    model = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).bfloat16()
    with pytest.warns(DstcWarning, match=r"self_attn\.out_proj"):
        paths = dstc.record_layers(model, {"src": torch.randn(1, 3, 8).bfloat16()}, tmp_path)
    assert [path.name for path in paths] == ["000_linear1.npz", "001_linear2.npz"]


def test_a_failure_writes_nothing(torch, tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.Linear(1, 1))
    torch.nn.init.constant_(model[1].weight, 1e6)
    with pytest.raises(InputError, match=r"1 \(weights\).*overflow"):
        dstc.record_layers(model, torch.ones(1), tmp_path)
    with pytest.raises(InputError, match="no Conv2d or Linear 'fc'"):
        dstc.record_layers(model, torch.ones(1), tmp_path, only=["fc"])
    assert not list(tmp_path.iterdir())
