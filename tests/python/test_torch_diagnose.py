"""diagnose and simulate_dot on PyTorch's own tensors and products."""

import pytest
import tilemma

torch = pytest.importorskip("torch")


def layer_and_input(device, dtype):
    torch.manual_seed(0)
    return torch.nn.Linear(512, 96).to(device, dtype), torch.randn(2, 40, 512).to(device, dtype)


@pytest.fixture(params=["cpu", "cuda"])
def torch_device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return request.param


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_layer_is_cleared_and_a_wrong_element_is_found(torch_device, dtype):
    layer, x = layer_and_input(torch_device, dtype)
    y = layer(x)
    found = tilemma.diagnose(x, layer.weight.T, y, bias=layer.bias)
    assert found.causes[0].name.startswith("plain f32")
    y = y.detach()
    y[1, 2, 3] += 0.25
    assert tilemma.diagnose(x, layer.weight.T, y, bias=layer.bias).wrong == [(1, 2, 3)]


def test_dots_are_of_cs_kind():
    a = torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T
    d = tilemma.simulate_dot(a, a, torch.ones(2), target="a100")
    assert torch.equal(d, torch.tensor([21.0, 36.0]))
