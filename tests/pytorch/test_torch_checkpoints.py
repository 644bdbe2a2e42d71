"""Quantised layers, their state dicts, and fp8 checkpoints."""

import copy
import pickle

import pytest
import tilemma
from twins import error, operators, torch

nn = torch.nn


@pytest.mark.parametrize("name", ["mxfp4", "mxfp6", "mxfp8", "fp8", "int8"])
def test_operands_stay_on_their_device(device, name):
    a, b = torch.randn(5, 203, dtype=torch.bfloat16), torch.randn(70, 203).T
    found, values = tilemma.quantize(b.to(device), name), tilemma.quantize(b, name).dequantize()
    assert found.elements.device == found.scales.device == found.dequantize().device
    assert found.scales.device == torch.device(device)
    assert torch.equal(found.dequantize().cpu(), values)
    for own in [found, tilemma.pack(found), tilemma.pack(values.to(device))]:
        product = tilemma.matmul(a.to(device), own)
        torch.testing.assert_close(product.cpu(), a.float() @ values, atol=1e-3, rtol=0)
    left = tilemma.quantize(a.to(device), name, operand="a")
    expected = left.dequantize().cpu() @ values
    product = tilemma.matmul(left, found, out_dtype="f32", policy="fp8_arithmetic=wide")
    torch.testing.assert_close(product.cpu(), expected, atol=1e-3, rtol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_refuses_what_was_packed_for_the_cpu():
    x = torch.ones(4, 4)
    for a, b in [(x.cuda(), x), (x, x.cuda())]:
        with pytest.raises(tilemma.Error, match="different devices"):
            tilemma.matmul(a, tilemma.pack(b))


@pytest.mark.parametrize(
    ("name", "block"), [("fp8", None), ("fp8", (16, 64)), ("mxfp4", None), ("mxfp8", None)]
)
def test_the_swap_quantises(device, name, block):
    stock = nn.Linear(131, 50).to(device)
    layer = operators.swap_linear(copy.deepcopy(stock), weights=name, block=block)
    assert layer.weight.elements.nbytes == 50 * (66 if name == "mxfp4" else 131)
    values = tilemma.quantize(stock.weight.data.T, name, block=block and block[::-1]).dequantize()
    stock.weight.data = values.T
    for shape in [(131,), (2, 9, 131)]:
        x = torch.randn(shape, device=device, requires_grad=True)
        ours, theirs = layer(x), stock(x)
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            torch.autograd.grad(ours.square().sum(), [x, layer.bias]),
            torch.autograd.grad(theirs.square().sum(), [x, stock.bias]),
        )
    again = operators.swap_linear(nn.Linear(131, 50).to(device))
    again.load_state_dict(layer.state_dict())
    assert torch.equal(again(x), layer(x))
    with pytest.raises(RuntimeError, match="not quantised"):
        layer.load_state_dict(stock.state_dict())
    with pytest.raises(tilemma.Error, match="K is 132"):
        layer(torch.ones(132, device=device))


def test_a_quantised_model_compiles_as_one_graph(device):
    model = nn.Sequential(nn.Linear(64, 40), nn.ReLU(), nn.Linear(40, 8)).to(device)
    operators.swap_linear(model[0], weights="mxfp4")
    operators.swap_linear(model, weights="fp8", skip="0")
    assert [model[i].weight.elements.dtype for i in (0, 2)] == [torch.uint8, torch.float8_e4m3fn]
    x = torch.randn(5, 64, device=device, requires_grad=True)
    results = [own(x) for own in [model, torch.compile(model, fullgraph=True, backend="aot_eager")]]
    assert torch.equal(*results)
    assert torch.equal(*(torch.autograd.grad(y.sum(), x)[0] for y in results))


def checkpoint(outputs, inputs, name, block):
    """A layer's tensors, and the weight that they mean. No two scales are alike."""
    weight = torch.randn(outputs, inputs).to(torch.float8_e4m3fn)
    scale = torch.rand(-(-outputs // block[0]), -(-inputs // block[1])) + 0.1
    spread = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    state = {"weight": weight, name: scale, "bias": torch.randn(outputs, dtype=torch.bfloat16)}
    return state, weight.double() * spread[:outputs, :inputs]


def assert_adopted(layer, state, meaning, device):
    for name, given in state.items():
        held = layer.state_dict()[name].cpu()
        assert (held.dtype, held.shape) == (given.dtype, given.shape)
        assert torch.equal(held.float(), given.float())
    assert layer.state_dict().keys() == {*state, "weight_block"}
    for rows in [1, 33]:
        x = torch.randn(rows, meaning.shape[1], dtype=torch.bfloat16)
        expected = x.double() @ meaning.T + state["bias"]
        torch.testing.assert_close(
            layer(x.to(device)).cpu().double(), expected, atol=1e-3, rtol=2**-8
        )


@pytest.mark.parametrize("name", ["weight_scale", "weight_scale_inv"])
@pytest.mark.parametrize("shape", [(256, 256), (200, 300), (384, 130), (64, 258)])
def test_a_block_scaled_checkpoint_loads_unchanged(device, shape, name):
    state, meaning = checkpoint(*shape, name, (128, 128))
    layer = operators.swap_linear(nn.Linear(*shape[::-1], device=device, dtype=torch.bfloat16))
    layer.load_state_dict(state)
    assert_adopted(layer, state, meaning, device)
    assert_adopted(layer.to(torch.float16).to(torch.bfloat16), state, meaning, device)


@pytest.mark.parametrize(
    ("block", "shape"), [((1, 96), (96, 1)), ((1, 96), (96,)), ((96, 96), ()), ((96, 96), (1,))]
)
def test_scales_for_each_output_or_for_all(device, block, shape):
    state, meaning = checkpoint(96, 96, "weight_scale", block)
    state["weight_scale"] = state["weight_scale"].reshape(shape)
    state["input_scale"] = torch.tensor(0.5)
    layer = operators.swap_linear(nn.Linear(96, 96, device="meta"))
    layer.load_state_dict({key: value.to(device) for key, value in state.items()}, assign=True)
    assert_adopted(layer, state, meaning, device)


@pytest.mark.parametrize(("shape", "block"), [((256, 256), (128, 128)), ((100, 180), (64, 64))])
def test_transformers_fp8_layers_are_adopted(device, shape, block):
    fp8 = pytest.importorskip("transformers.integrations.finegrained_fp8")
    state, meaning = checkpoint(*shape, "weight_scale_inv", block)
    layer = fp8.FP8Linear(*shape[::-1], block_size=block, has_bias=True)
    layer.load_state_dict(state, assign=True)
    weight = layer.to(device).weight
    operators.swap_linear(nn.Sequential(layer))
    assert type(layer) is operators.Linear
    assert layer.weight.elements.data_ptr() == weight.data_ptr()
    assert_adopted(layer, state, meaning, device)


@pytest.mark.parametrize(
    ("module", "kind", "shape"),
    [
        ("fbgemm_fp8", "FbgemmFp8Linear", (96, 1)),
        ("compressed_tensors", "CompressedTensorsFP8Linear", (1, 96)),
    ],
)
def test_transformers_layers_with_a_scale_for_each_output(module, kind, shape):
    layer = getattr(pytest.importorskip(f"transformers.integrations.{module}"), kind)(96, 96, True)
    state, meaning = checkpoint(96, 96, "weight_scale", (1, 96))
    layer.load_state_dict({**state, "weight_scale": state["weight_scale"].view(shape)}, assign=True)
    assert_adopted(operators.swap_linear(layer), state, meaning, "cpu")


def test_a_bad_format_changes_no_layer():
    layer = nn.Linear(4, 4)
    with pytest.raises(tilemma.Error, match="unknown format"):
        operators.swap_linear(layer, weights="fp7")
    assert type(layer) is nn.Linear


def test_scales_with_four_axes(device):
    state, meaning = checkpoint(256, 384, "weight_scale", (128, 128))
    state["weight_scale"] = state["weight_scale"].view(2, 1, 3, 1)
    layer = operators.swap_linear(nn.Linear(384, 256, device=device, dtype=torch.bfloat16))
    layer.load_state_dict(state)
    assert_adopted(layer, state, meaning, device)


@pytest.mark.parametrize("block", [256, (1, 256), (48, 256)])
def test_a_block_is_recorded_or_stated_and_never_guessed(block):
    def fresh(**options):
        return operators.swap_linear(nn.Linear(576, 64), **options)

    layer, x = fresh(weights="fp8", block=block), torch.randn(3, 576)
    state = layer.state_dict()
    for again in [fresh(), fresh(block=192), fresh(weights="mxfp4")]:
        again.load_state_dict(state)
        assert torch.equal(again(x), layer(x))
    del state["weight_block"]
    again = fresh(block=block)
    again.load_state_dict(state)
    assert torch.equal(again(x), layer(x))
    with pytest.raises(RuntimeError, match="192 or of 256"):
        fresh().load_state_dict(state)


def test_a_stated_block_that_does_not_fit_is_refused():
    state, _ = checkpoint(256, 512, "weight_scale", (64, 256))
    with pytest.raises(RuntimeError, match=r"needs \(2, 4\) scales, but has \(4, 2\)"):
        operators.swap_linear(nn.Linear(512, 256), block=(128, 128)).load_state_dict(state)
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(512, 256))
    model[1].weight = nn.Parameter(state["weight"], requires_grad=False)
    model[1].register_buffer("weight_scale", state["weight_scale"])
    with pytest.raises(tilemma.Error, match=r"^1: .* needs \(2, 4\) scales"):
        operators.swap_linear(model, block=(128, 128))
    assert [type(layer) for layer in model] == [nn.Linear] * 2


def test_a_zero_point_is_not_dropped():
    state, _ = checkpoint(8, 8, "weight_scale", (1, 8))
    with pytest.raises(RuntimeError, match="weight_zero_point"):
        operators.swap_linear(nn.Linear(8, 8)).load_state_dict(
            {**state, "weight_zero_point": torch.ones(8, 1)}, strict=False
        )


def test_loading_keeps_the_codes_addresses_and_shares_nothing():
    layer, other = (operators.swap_linear(nn.Linear(64, 8), weights="int8") for _ in "ab")
    address, x = layer.weight.elements.data_ptr(), torch.randn(2, 64)
    layer.load_state_dict(other.state_dict())
    expected = other(x)
    other.weight.elements.zero_()
    assert layer.weight.elements.data_ptr() == address
    assert torch.equal(layer(x), expected)


def test_layers_that_release_0_1_pickled_load():
    """That release kept these attributes."""
    stock = pytest.importorskip("transformers.pytorch_utils").Conv1D(8, 8)
    square, x = copy.deepcopy(stock), torch.randn(2, 8)
    square.__class__, square.inputs_first = operators.Linear, True
    assert error(pickle.loads(pickle.dumps(square))(x), stock(x)) < 1e-6
    state, meaning = checkpoint(64, 576, "weight_scale", (1, 256))
    old = operators.Linear(576, 64, dtype=torch.bfloat16)
    old._parameters.update({key: nn.Parameter(state[key], False) for key in ("weight", "bias")})
    old._buffers["weight_scale"] = state["weight_scale"]
    old.scale_name, old.block = "weight_scale", (1, 256)
    assert_adopted(copy.deepcopy(old), state, meaning, "cpu")


def test_state_dicts_of_format_1_load(reference_data, device):
    saved = pytest.importorskip("safetensors.torch").load_file(
        reference_data / "state_f8dcf37.safetensors"
    )
    names = [key.removesuffix(".y") for key in saved if key.endswith(".y")]
    assert len(names) >= 6
    for name in names:
        keys = [key for key in ("weight", "weight_scale", "bias") if f"{name}.{key}" in saved]
        state = {key: saved[f"{name}.{key}"] for key in keys}
        layer = operators.swap_linear(nn.Linear(320, 136, device=device, dtype=torch.bfloat16))
        layer.load_state_dict(state)
        assert error(layer(saved["x"].to(device)).cpu(), saved[f"{name}.y"].double()) < 1e-3
        for key, value in state.items():
            assert torch.equal(layer.state_dict()[key].cpu().float(), value.float())
