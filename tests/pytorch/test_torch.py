"""Tensors, the operator, and swapped models."""

import copy
import runpy
import sys

import pytest
import tilemma
from twins import download, operators, torch


def integers(*shape, **options):
    return torch.randint(-3, 4, shape, generator=torch.Generator().manual_seed(sum(shape))).to(
        **options
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float8_e4m3fn, torch.int8])
def test_tensors_give_tensors(device, dtype):
    a, b = (
        integers(2, 5, 16, dtype=dtype, device=device),
        integers(9, 16, dtype=dtype, device=device)[1:].T,
    )
    found = tilemma.matmul(a, b, out_dtype=torch.float32)
    assert (found.dtype, found.device) == (torch.float32, a.device)
    assert torch.equal(found, a.float() @ b.float())
    assert tilemma.matmul(a[0, 0], b[:, 0]).shape == ()
    assert tilemma.matmul(a[:0], b).shape == (0, 5, 8)


def test_the_result_is_of_as_kind():
    a = integers(3, 3, dtype=torch.float32)
    assert torch.equal(tilemma.matmul(a, a.numpy()), a @ a)
    assert (tilemma.matmul(a.numpy(), a) == (a @ a).numpy()).all()


def test_another_producers_namespace_makes_the_result():
    class Foreign:
        def __init__(self, tensor):
            self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__

        def __array_namespace__(self):
            return torch

    a = integers(3, 3, dtype=torch.bfloat16)
    assert torch.equal(tilemma.matmul(Foreign(a), a), a @ a)


def test_a_negated_view(device):
    a = torch.complex(*[integers(3, 3, dtype=torch.float32, device=device)] * 2).conj().imag
    assert a.is_neg()
    assert torch.equal(tilemma.matmul(a, a.new_ones(3, 2)), a @ a.new_ones(3, 2))


def test_gradients_are_never_dropped_silently():
    weight = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(tilemma.Error, match=r"tilemma\.torch\.matmul"):
        tilemma.matmul(torch.ones(2, 2), weight)
    saved = torch.ones(2, 2)
    loss = (weight * saved).sum()
    with torch.no_grad():
        tilemma.matmul(weight, weight, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    "make", [lambda x: x.to_sparse(), lambda x: x.to("meta"), lambda x: x.long()]
)
def test_tensors_that_cannot_be_used(make):
    with pytest.raises(tilemma.Error):
        tilemma.matmul(make(torch.ones(2, 2)), torch.ones(2, 2))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3, 4), (4, 2)),
        ((2, 3, 4), (4, 2)),
        ((2, 1, 3, 4), (3, 4, 2)),
        ((4,), (2, 4, 2)),
        ((3, 4), (4,)),
    ],
)
def test_gradcheck(left, right):
    shapes = [left, right, (right[-1] if len(right) > 1 else 1,)]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    for check in [torch.autograd.gradcheck, torch.autograd.gradgradcheck]:
        assert check(lambda a, b, bias: operators.matmul(a, b, bias=bias), inputs)


def test_the_operators_registrations(device):
    a, b = (
        torch.randn(shape, device=device, requires_grad=True) for shape in [(2, 8, 16), (16, 8)]
    )
    report = torch.library.opcheck(
        torch.ops.tilemma.matmul.default, (a, b, None, None, "saturate=on")
    )
    assert set(report.values()) == {"SUCCESS"}


@pytest.mark.parametrize("weights", [None, "fp8"])
def test_a_default_device_neither_moves_the_result_nor_needs_the_operator(
    device, monkeypatch, weights
):
    layer = operators.swap_linear(torch.nn.Linear(32, 8, device=device), weights=weights)
    x = torch.randn(3, 32, device=device)
    expected = layer(x)
    monkeypatch.setattr("tilemma.torch._operator.OPERATOR", None)
    with torch.device("meta"):
        assert torch.equal(layer(x), expected)


def network(device, dtype):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(40, 64), torch.nn.ReLU(), torch.nn.Linear(64, 24, bias=False)]
    return torch.nn.Sequential(*layers).to(device, dtype)


def test_compiles_as_one_graph(device):
    stock = network(device, torch.float32)
    swapped = operators.swap_linear(copy.deepcopy(stock), tilemma.Policy(batch_invariant=True))
    assert swapped.state_dict().keys() == stock.state_dict().keys()
    x = torch.randn(5, 40, device=device)
    for model in [stock, torch.compile(swapped, fullgraph=True)]:
        model(x).square().sum().backward()
    for ours, theirs in zip(swapped.parameters(), stock.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("shift", [0, 1])
def test_cuda_graphs_and_streams(shift):
    """A shifted input is misaligned, so its product also borrows a workspace during the capture."""
    model = operators.swap_linear(network("cuda", torch.bfloat16))
    x = torch.zeros(5 * 40 + shift, device="cuda", dtype=torch.bfloat16)[shift:].view(5, 40)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad():
        with torch.cuda.graph(graph):
            y = model(x)
        x.normal_()
        graph.replay()
        assert torch.equal(y, model(x))
        torch.testing.assert_close(y, network("cuda", torch.bfloat16)(x), atol=0.02, rtol=0.02)
        with pytest.raises(tilemma.Error, match="different devices"):
            tilemma.matmul(x, torch.ones(40, 2))


def test_cupy_on_cuda():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.arange(12, dtype=cupy.float16).reshape(3, 4)
        found = tilemma.matmul(a, a.T)
        assert isinstance(found, cupy.ndarray)
        assert found.tolist() == (a.get() @ a.get().T).tolist()


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("HuggingFaceTB/SmolLM2-135M-Instruct", "bfloat16"), ("openai-community/gpt2", "float32")],
)
def test_a_language_model(root, monkeypatch, name, dtype):
    pytest.importorskip("transformers")
    download(name)
    monkeypatch.setattr(
        sys, "argv", ["", "--model", name, "--dtype", dtype, "--tokens", "8", "--rounds", "1"]
    )
    stock, swapped = runpy.run_path(root / "examples" / "language_model.py")["main"]()
    assert swapped.text.strip()
    if dtype == "float32":
        assert swapped.error < 1e-3
        assert swapped.text == stock.text
    else:  # both errors are samples of the same rounding noise
        assert 0 < swapped.error < 1.15 * stock.error
