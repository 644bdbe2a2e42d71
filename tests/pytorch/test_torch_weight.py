"""A quantised weight acts as its dequantised values."""

import copy
import io
import pickle

import pytest
import tilemma
from twins import FORMATS, error, logits, operators, small_llama, torch, twins

nn = torch.nn

READS = {
    "arithmetic": lambda w: 2 * w + 1,
    "a product": lambda w: torch.ones(3, 70, dtype=w.dtype, device=w.device) @ w.T,
    "linear": lambda w: nn.functional.linear(w.new_ones(3, 70), w),
    "a lookup": lambda w: nn.functional.embedding(torch.tensor([3, 1], device=w.device), w),
    "a cast": lambda w: w.double(),
    "a clone": lambda w: w.data.clone(),
    "a slice": lambda w: w[3:9, 5::2] + 0,
    "a row": lambda w: w[7] + 0,
    "chunks": lambda w: torch.cat(w.chunk(3, 1)[::-1], 1),
    "a reshape": lambda w: w.view(-1, 7, 10).permute(2, 0, 1).reshape(-1),
    "an expansion": lambda w: w.T.expand(2, -1, -1).contiguous(),
    "bits": lambda w: w.view(torch.int16).clone(),
    "a list": lambda w: torch.tensor(w[:2].tolist()),
    "text": lambda w: torch.tensor(float(f"{w[1, 2]:.9g}")),
    "NumPy": lambda w: torch.from_numpy(w.detach().float().cpu().numpy()),
    "a norm": lambda w: w.float().norm(dim=1),
    "zeros": lambda w: torch.zeros_like(w),
    "a move": lambda w: w.to("cpu", copy=True)[1:].T.to("cpu", copy=True) + 0,
}
WRITES = {
    "add": lambda w: w.data.add_(0.001),
    "a row": lambda w: w[3].zero_(),
    "a slice": lambda w: w.data.__setitem__((slice(2), slice(5, 9)), 0.123),
    "the transpose": lambda w: w.T.mul_(torch.arange(40, device=w.device)),
    "copy": lambda w: w.data.copy_(w.data.clone() * 1.001 + 0.0001),
    "data": lambda w: setattr(w, "data", w.data + 0.001),
    "out": lambda w: torch.neg(w, out=w.data),
    "init": lambda w: nn.init.constant_(w, 0.25),
    "foreach": lambda w: torch._foreach_mul_([w], 1.5),
}


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("weights", FORMATS)
def test_every_read_sees_the_values(device, weights, mode):
    layer, stock = twins(nn.Linear(70, 40, device=device), weights)
    assert type(layer.weight) is operators.QuantizedWeight
    assert isinstance(layer.weight, nn.Parameter)
    assert (layer.weight.shape, layer.weight.dtype) == ((40, 70), torch.float32)
    for name, read in READS.items():
        with mode():
            found = read(layer.weight)
        assert type(found) is torch.Tensor, name
        assert torch.equal(found, read(stock.weight)), name
    assert operators.report(layer)[0].weights == weights


@pytest.mark.parametrize("weights", ["int8", "fp8"])
@pytest.mark.parametrize("policy", ["", "weight_arithmetic=wide"])
def test_a_bf16_gradient_through_row_scales_is_rounded_only_once(device, weights, policy):
    layer = nn.Linear(70, 40, device=device, dtype=torch.bfloat16)
    layer = operators.swap_linear(layer, policy, weights=weights)
    x = torch.randn(2, 5, 70, device=device, dtype=torch.bfloat16, requires_grad=True)
    gradient = torch.randn(2, 5, 40, device=device, dtype=torch.bfloat16)
    codes, scales = layer.weight.elements, layer.weight.scales
    values = codes.double() * scales
    exact, size = gradient.double() @ values, gradient.double().abs() @ values.abs()
    half_place = 2 ** (exact.abs().log2().floor() - 8)
    in_f32 = tilemma.matmul(gradient, codes.float() * scales, out_dtype=torch.bfloat16)
    torch._dynamo.reset()
    for own in (layer, torch.compile(layer, backend="aot_eager", fullgraph=True)):
        found = torch.autograd.grad(own(x), x, gradient)[0]
        assert ((found - exact).abs() <= half_place + 2**-20 * size).all()
        assert device != "cpu" or torch.equal(found, in_f32)  # Hopper sums planes instead


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("write", WRITES)
def test_a_write_leaves_the_layer_unquantised(device, write, mode):
    layer, stock = twins(nn.Linear(70, 40, device=device), "mxfp4")
    earlier_view = layer.weight.T
    with torch.no_grad() if write == "data" else mode():  # that would make an inference tensor
        WRITES[write](layer.weight), WRITES[write](stock.weight)
    assert write == "data" or torch.equal(earlier_view, stock.weight.T)
    x = torch.randn(5, 70, device=device, requires_grad=True)
    assert error(layer(x), stock(x)) < 1e-6
    assert error(*(torch.autograd.grad(own(x).sum(), x)[0] for own in (layer, stock))) < 1e-6
    state = layer.state_dict()
    assert [type(value) for value in state.values()] == [torch.Tensor] * 2
    assert torch.equal(state["weight"], stock.weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("weights", FORMATS)
def test_values_that_the_format_holds_stay_quantised(weights, dtype):
    layer, other = (
        operators.swap_linear(nn.Linear(70, 40, False, dtype=dtype), weights=weights) for _ in "ab"
    )
    layer.weight.data.copy_(other.weight if weights == "int4" else other.weight.dequantize())
    assert torch.equal(layer.weight.scales, other.weight.scales)
    x = torch.randn(3, 70, dtype=dtype)
    assert torch.equal(layer(x), other(x))
    layer.weight.data = layer.weight.data.float()  # as peft prepares a model for training
    assert (layer.weight.dtype, operators.report(layer)[0].weights) == (torch.float32, weights)


def test_what_cannot_see_the_values_raises():
    weight = operators.swap_linear(nn.Linear(70, 40), weights="int8").weight
    with pytest.raises(RuntimeError, match="incompatible tensor type"):
        nn.Linear(70, 40).weight.data = weight.data
    with pytest.raises(tilemma.Error, match="in place"):
        weight.t_()
    with pytest.raises(BufferError, match="dequantize"):
        torch.from_dlpack(weight)
    with pytest.raises(tilemma.Error, match="no plain memory"):
        tilemma.matmul(torch.ones(2, 40), weight)


@pytest.mark.parametrize(
    ("weights", "block"), [("fp8", (16, 32)), ("mxfp4", None), ("int8", None), ("nvfp4", None)]
)
def test_a_product_with_any_view(device, weights, block):
    layer, stock = twins(nn.Linear(140, 40, device=device), weights, block=block)
    for rows, columns in [(0, 0), (9, 0), (16, 64), (5, 48), (3, 7), (39, 130)]:
        for turn in [lambda w: w, lambda w: w.T]:
            b, values = (turn(own.weight[rows:, columns:]) for own in (layer, stock))
            a = torch.randn(3, len(b), device=device)
            assert error(operators.matmul(a, b), a @ values) < 1e-6


@pytest.mark.parametrize("weights", FORMATS)
def test_casts_copies_and_pickles_keep_the_codes(device, weights):
    layer = operators.swap_linear(nn.Linear(70, 40, False), weights=weights)
    weight, x = layer.weight, torch.randn(3, 70, device=device)
    before = {name: value.clone() for name, value in layer.state_dict().items()}
    assert layer.to(device, torch.bfloat16).half().type(torch.float64).weight is weight
    assert (weight.dtype, weight.device) == (torch.float64, torch.device(device))
    file = io.BytesIO()
    torch.save(layer, file)
    file.seek(0)
    copies = [copy.deepcopy(layer), torch.load(file, weights_only=False)]
    copies.append(pickle.loads(pickle.dumps(layer)))
    for own in [layer, *copies]:
        assert isinstance(own.weight, nn.Parameter)
        assert torch.equal(own(x), layer(x))
        for name, value in own.state_dict().items():
            assert type(value) is torch.Tensor
            assert torch.equal(value.cpu().float(), before[name].float())
    copies[0].weight.data.zero_()
    assert layer(x).any()
    assert torch.equal(pickle.loads(pickle.dumps(weight.T[2:].float())), weight.T[2:].float())


@pytest.mark.parametrize("weights", [None, *FORMATS])
def test_a_layer_takes_floats_and_gives_their_type(device, weights):
    layer, stock = twins(nn.Linear(70, 40, device=device), weights)
    x = torch.randint(9, (3, 70), device=device)
    for dtype in [torch.float16, torch.bfloat16, torch.float32, torch.float64]:
        assert layer(x.to(dtype)).dtype == dtype
        assert error(layer(x.to(dtype)), stock(x.float())) < max(torch.finfo(dtype).eps, 1e-6)
    for dtype in [torch.uint8, torch.int8, torch.int32, torch.float8_e4m3fn]:
        with pytest.raises(tilemma.Error, match="float of 16 bits or more") as caught:
            layer(x.to(dtype))
        assert isinstance(caught.value, RuntimeError)


@pytest.mark.parametrize("weights", ["int8", "fp8", "mxfp4", "int4"])
def test_codes_without_their_scale_never_run(weights):
    state = operators.swap_linear(nn.Linear(64, 64), weights=weights).state_dict()
    for layer in [operators.swap_linear(nn.Linear(64, 64), weights=own) for own in (None, weights)]:
        x = torch.randn(2, 64)
        expected = layer(x)
        cast = {name: value.float() for name, value in state.items()}
        for part in [{"weight": state["weight"]}, {"weight_scale": state["weight_scale"]}, cast]:
            with pytest.raises(RuntimeError, match="together"):
                layer.load_state_dict(part, strict=False)
        assert torch.equal(layer(x), expected)
        layer.weight = nn.Parameter(state["weight"], requires_grad=False)
        with pytest.raises(tilemma.Error, match="without their scale"):
            layer(x)


def test_a_transposed_weight_is_multiplied_and_saved_as_such():
    layer, stock = twins(nn.Linear(64, 64), "int8")
    for own in (layer, stock):
        own.weight.data = own.weight.data.T
    again, x = operators.swap_linear(nn.Linear(64, 64)), torch.randn(2, 64)
    again.load_state_dict(layer.state_dict())
    with torch.no_grad():
        assert max(error(own(x), stock(x)) for own in (layer, again)) < 1e-6


def test_an_unfrozen_weight_trains_as_its_values_do():
    models = twins(nn.Linear(70, 40), "int8")
    x = torch.randn(8, 70)
    for model in models:
        optimizer = torch.optim.Adam(model.requires_grad_().parameters(), 0.01)
        for _ in range(3):
            optimizer.zero_grad()
            model(x).square().sum().backward()
            optimizer.step()
    assert error(models[0].weight.dequantize(), models[1].weight) < 1e-5


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("weights", ["int8", "mxfp4", "nvfp4"])
def test_tying_and_resizing(weights, tied):
    model, stock = twins(small_llama(tied), weights)
    assert (model.lm_head.weight is model.model.embed_tokens.weight) == tied
    before = logits(model)
    model.tie_weights()
    assert torch.equal(logits(model), before)
    model.resize_token_embeddings(100)
    assert error(logits(model)[..., :96], logits(stock)) < 1e-5


def test_a_head_that_was_quantised_by_itself_can_be_tied_again():
    model = small_llama(tied=True)
    expected = logits(model)
    operators.swap_linear(model.lm_head, weights="int8")
    assert 1e-4 < error(logits(model), expected) < 0.02
    model.tie_weights()
    assert error(logits(model), expected) < 1e-6
