"""PyTorch's tensors as operands. It is imported inside each test, so that collecting does not."""

import numpy as np
import pytest
from scipy import sparse

import dstc

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:Sparse .* tensor support")]

A = np.float32([[1.5, 0, -2, 0], [0, 0, 0.25, 3]])
FORMS = {
    "plain": lambda a: a,
    "trained": lambda a: a.requires_grad_(),
    "transposed": lambda a: a.T.contiguous().T,
    "half": lambda a: a.half(),
    "bfloat16": lambda a: a.bfloat16().requires_grad_(),
    "coo": lambda a: a.half().to_sparse(),
    "csr": lambda a: a.bfloat16().to_sparse_csr(),
    "blocks": lambda a: a.to_sparse_bsr((2, 2)),
    "dense rows": lambda a: a.to_sparse(1),
}


@pytest.fixture
def torch():
    import torch

    return torch


@pytest.mark.parametrize("form", FORMS)
def test_a_tensor_is_taken_like_its_array(torch, form):
    a, b, c = (FORMS[form](torch.tensor(each)) for each in (A, A.T, A[:, :2]))
    output = dstc.gemm(a, b, c, backend="model").output
    assert sparse.issparse(output) == (form in ("coo", "csr", "blocks"))
    np.testing.assert_array_equal(sparse.coo_array(output).toarray(), A[:, :2] + A @ A.T)


def test_fp8_and_a_modules_parameters(torch):
    module, x = torch.nn.Conv2d(1, 2, 2), torch.tensor(A)[None, None]
    run = dstc.conv(x.to(torch.float8_e4m3fn), module.weight, module.bias, backend="model")
    np.testing.assert_allclose(run.output, module(x).numpy(force=True), atol=2e-3)


def test_a_tensor_without_values_is_refused(torch):
    with pytest.raises(dstc.InputError, match=r"^A: .*CPU tensor"):
        dstc.gemm(torch.empty(2, 2, device="meta"), A, backend="model")


@pytest.mark.parametrize("kind", ["bfloat16", "float8_e4m3fn", "float8_e5m2", "float16", "int8"])
def test_a_checkpoint_of_the_formats_own_library_is_read(torch, tmp_path, kind):
    from safetensors.torch import save_file

    weights = torch.tensor(4 * A).to(getattr(torch, kind))
    save_file({"other": torch.ones(3), "w": weights}, tmp_path / "m.safetensors", {"format": "pt"})
    run = dstc.gemm(f"{tmp_path}/m.safetensors:w", np.eye(4), backend="model")
    np.testing.assert_array_equal(run.output, 4 * A)


def test_a_models_inputs_may_be_tensors(torch, tmp_path):
    from onnx import parser, save

    text = """<ir_version: 8, opset_import: ["": 17]>
        g (float[2, 4] a, float[4, 2] b) => (float[2, 2] y) { y = MatMul(a, b) }"""
    save(parser.parse_model(text), tmp_path / "m.onnx")
    a, b = torch.tensor(A, requires_grad=True), torch.tensor(A.T).bfloat16()
    for given in [a, b], {"b": b, "a": a}:
        run = dstc.run(tmp_path / "m.onnx", given, backend="model")
        np.testing.assert_array_equal(run.output, A @ A.T)
