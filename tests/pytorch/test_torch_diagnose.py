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


@pytest.mark.parametrize(("fast", "name"), [(False, "promoted fp8"), (True, "fast fp8")])
@pytest.mark.parametrize("side", [256, 1024])
def test_a_scaled_fp8_product_on_cuda_names_its_card(fast, name, side):
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    torch.manual_seed(0)
    a, b = torch.randn(2, side, 1024, device="cuda").to(torch.float8_e4m3fn)
    scale_a, scale_b = (torch.tensor(scale, device="cuda") for scale in (0.0123, 1.7))
    d = torch._scaled_mm(a, b.T, scale_a, scale_b, out_dtype=torch.bfloat16, use_fast_accum=fast)
    cause = tilemma.diagnose(a, b.T, d, scale_a=scale_a, scale_b=scale_b).causes[0]
    assert (cause.name, cause.targets) == (name, ["sm_90"])


def test_dots_are_of_cs_kind():
    a = torch.arange(6, dtype=torch.bfloat16).reshape(3, 2).T
    d = tilemma.simulate_dot(a, a, torch.ones(2), target="a100")
    assert torch.equal(d, torch.tensor([21.0, 36.0]))
