"""Quantised layers, fp8 checkpoints and sharding."""

import copy
import os
import subprocess
import sys

import pytest
import tilemma

torch = pytest.importorskip("torch")
operators = pytest.importorskip("tilemma.torch")
nn = torch.nn


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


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
    assert layer.weight.nbytes == 50 * (66 if name == "mxfp4" else 131)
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
    again = operators.swap_linear(nn.Linear(131, 50).to(device), block=block)
    again.load_state_dict(layer.state_dict())
    assert torch.equal(again(x), layer(x))
    with pytest.raises(RuntimeError, match="not quantised"):
        layer.load_state_dict(stock.state_dict())
    with pytest.raises(tilemma.Error, match="132 features"):
        layer(torch.ones(132, device=device))


def test_a_quantised_model_compiles_as_one_graph(device):
    model = nn.Sequential(nn.Linear(64, 40), nn.ReLU(), nn.Linear(40, 8)).to(device)
    operators.swap_linear(model[0], weights="mxfp4")
    operators.swap_linear(model, weights="fp8")
    assert [model[i].weight.dtype for i in (0, 2)] == [torch.uint8, torch.float8_e4m3fn]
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
    assert layer.state_dict().keys() == state.keys()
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
    assert layer.weight is weight
    assert_adopted(layer, state, meaning, device)


def test_a_bad_format_changes_no_layer():
    layer = nn.Linear(4, 4)
    with pytest.raises(tilemma.Error, match="unknown format"):
        operators.swap_linear(layer, weights="fp7")
    assert type(layer) is nn.Linear


def test_shards_give_the_bits_of_one_process(root, build, device):
    kind = torch.device(device).type
    ranks = 2 if kind == "cpu" else min(torch.cuda.device_count(), 2)
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", str(ranks)]
    launch += [
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    ]
    example = [
        root / "examples" / "sharded_linear.py",
        "--device",
        kind,
        "--weights",
        "fp8",
        "mxfp4",
    ]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}
    done = subprocess.run(
        launch + example,
        env={**os.environ, **loopback, "PYTHONPATH": str(build / "python")},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr + done.stdout
    assert done.stdout.count("the same bits as one process") == 9
