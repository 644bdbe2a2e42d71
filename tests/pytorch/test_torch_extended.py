"""tilemma.torch.matmul with offsets, a gate, an activation or a Quantized."""

from itertools import pairwise

import pytest
import tilemma
from twins import FORMATS, error, operators, torch

F = torch.nn.functional
ENDS = [3, 3, 10, 11, 11]  # two empty experts, and two rows past the last
ACTIVATIONS = {
    None: lambda x: x,
    "relu": F.relu,
    "relu2": lambda x: F.relu(x) ** 2,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "silu": F.silu,
}


def reference(a, b, bias=None, up=None, up_bias=None, offsets=None, activation=None):
    def product(b, bias):
        if offsets is None:
            return a @ b + (0 if bias is None else bias)
        groups = [slice(*x) for x in pairwise([0, *offsets.tolist()])]
        own = [0] * len(groups) if bias is None else bias.expand(len(groups), -1)
        if b.dim() == 2:
            return torch.stack([a[:, x] @ b[x] + own[e] for e, x in enumerate(groups)])
        rows = torch.cat([a[x] @ b[e] + own[e] for e, x in enumerate(groups)])
        return F.pad(rows, (0, 0, 0, len(a) - len(rows)))

    x = product(b, bias)
    if activation == "swiglu_clamped":
        x = x.clamp(max=7)
        return x * (1.702 * x).sigmoid() * (product(up, up_bias).clamp(-7, 7) + 1)
    return ACTIVATIONS[activation](x) * (1 if up is None else product(up, up_bias))


def leaves(device, dtype=torch.float32, **shapes):
    return {
        x: torch.randn(own, device=device).to(dtype).requires_grad_() for x, own in shapes.items()
    }


def with_gradients(function, tensors, **options):
    y = function(**tensors, **options)
    weights = torch.arange(y.numel(), device=y.device).sin().view(y.shape).to(y.dtype)
    return [y, *torch.autograd.grad(y, list(tensors.values()), weights)]


def assert_as_reference(tensors, function=operators.matmul, tolerance=1e-5, **options):
    found = with_gradients(function, tensors, **options)
    wide = {name: x.detach().double().requires_grad_() for name, x in tensors.items()}
    for own, expected in zip(found, with_gradients(reference, wide, **options), strict=True):
        assert own.shape == expected.shape
        assert error(own, expected) < tolerance
    return found


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("index", [torch.int32, torch.int64])
def test_groups_of_rows_and_of_k(dtype, index, device):
    options = {"offsets": torch.tensor(ENDS, dtype=index, device=device)}
    options["tolerance"] = 1e-5 if dtype == torch.float32 else 1e-2
    for bias in [(5, 7), (7,)]:
        assert_as_reference(leaves(device, dtype, a=(13, 24), b=(5, 24, 7), bias=bias), **options)
        assert_as_reference(leaves(device, dtype, a=(6, 13), b=(13, 7), bias=bias), **options)


def test_empty_experts_and_later_rows_have_zero_gradients(device):
    own, offsets = leaves(device, a=(13, 24), b=(5, 7, 24), bias=(5, 7)), torch.tensor(ENDS)
    own["a"].data[11:] = torch.nan
    y = operators.matmul(own["a"], own["b"].mT, bias=own["bias"], offsets=offsets.to(device))
    gradient = torch.ones_like(y)
    gradient[11:] = torch.nan
    of_a, of_b, of_bias = torch.autograd.grad(y, list(own.values()), gradient)
    assert of_b.is_contiguous()
    assert all(x.isfinite().all() and x[0].all() for x in (y, of_a, of_b, of_bias))
    assert not any(x.any() for x in (y[11:], of_a[11:], of_b[[1, 4]], of_bias[[1, 4]]))
    operators.matmul(own["a"][:0], own["b"].mT, offsets=0 * offsets.to(device)).sum().backward()
    assert not own["b"].grad.any()


@pytest.mark.parametrize("activation", [*ACTIVATIONS, "swiglu_clamped"])
def test_gates_and_activations(activation, device):
    shapes = {"a": (13, 24), "b": (5, 24, 7), "up": (5, 24, 7), "bias": (5, 7), "up_bias": (5, 7)}
    offsets = torch.tensor(ENDS, device=device)
    assert_as_reference(leaves(device, **shapes), activation=activation, offsets=offsets)
    dense = leaves(device, a=(2, 13, 24), b=(24, 7), up=(24, 7), up_bias=(7,))
    assert_as_reference(dense, activation=activation)
    if activation != "swiglu_clamped":
        assert_as_reference(leaves(device, a=(2, 1, 3, 24), b=(4, 24, 7)), activation=activation)
        assert_as_reference(leaves(device, a=(24,), b=(24, 7)), activation=activation)


def test_second_derivatives():
    own = leaves("cpu", torch.float64, a=(5, 3), b=(2, 3, 2), up=(2, 3, 2), bias=(2, 2))

    def gate(a, b, up, bias):
        offsets = torch.tensor([1, 4])
        return operators.matmul(a, b, up=up, bias=bias, offsets=offsets, activation="silu")

    assert torch.autograd.gradgradcheck(gate, list(own.values()))
    with pytest.raises(tilemma.Error, match="no forward-mode derivative"):
        torch.func.jvp(gate, tuple(own.values()), tuple(own.values()))


@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_compiled(backend, device):
    torch._dynamo.reset()
    compiled = torch.compile(operators.matmul, backend=backend, fullgraph=True, dynamic=True)
    offsets = torch.tensor(ENDS, device=device)
    for rows in (13, 20):
        own = leaves(device, a=(rows, 24), b=(5, 24, 7), bias=(5, 7))
        assert_as_reference(own, compiled, offsets=offsets)
    if backend == "aot_eager":
        own |= leaves(device, up=(5, 24, 7))
        assert_as_reference(own, compiled, offsets=offsets, activation="swiglu_clamped")


@pytest.mark.parametrize("weights", [*FORMATS, "nvfp4"])
def test_a_quantized_stands_in_for_b_and_up(weights, device):
    for stack, offsets in [((5,), torch.tensor(ENDS, device=device)), ((), None)]:
        b, up = (tilemma.quantize(torch.randn(*stack, 64, 7, device=device), weights) for _ in "bu")
        own = leaves(device, a=(13, 64), bias=(*stack, 7))
        for gate in [{}, {"up": up, "activation": "silu"}]:
            found = with_gradients(operators.matmul, own, b=b, offsets=offsets, **gate)
            with torch.no_grad():
                assert torch.equal(operators.matmul(**own, b=b, offsets=offsets, **gate), found[0])
            gate = gate and gate | {"up": up.dequantize()}
            expected = with_gradients(reference, own, b=b.dequantize(), offsets=offsets, **gate)
            assert max(map(error, found, expected)) < 1e-5


def test_autocast_and_counting(device):
    own = leaves(device, a=(13, 24), b=(5, 24, 7), up=(5, 24, 7))
    counter = torch.utils.flop_counter.FlopCounterMode(display=False)
    with torch.autocast(torch.device(device).type, torch.bfloat16), counter:
        y = operators.matmul(**own, offsets=torch.tensor(ENDS, device=device))
    assert (y.dtype, counter.get_total_flops()) == (torch.bfloat16, 4 * 13 * 24 * 7)


def test_refusals():
    a, b = torch.ones(13, 24), torch.ones(5, 24, 7)
    for options, message in [
        ({"offsets": torch.tensor([1, 2])}, "5 matrices, but there are 2 offsets"),
        ({"offsets": torch.tensor([3, 2, 4, 5, 6])}, "offset"),
        ({"offsets": torch.tensor(ENDS).float()}, "must be int32 or int64"),
        ({"offsets": ENDS}, "must be tensors"),
        ({"up": b[:, :, :6]}, "up has the shape"),
        ({"up_bias": torch.ones(7)}, "needs up"),
        ({"activation": "tanh"}, "activation"),
    ]:
        for own in (a, a.clone().requires_grad_()):
            with pytest.raises(tilemma.Error, match=message):
                operators.matmul(own, b, **options)
