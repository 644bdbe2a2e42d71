"""What the swap takes, leaves and reports."""

import copy
import warnings

import pytest
import tilemma
from twins import (
    FORMATS,
    count_products,
    error,
    logits,
    operators,
    small_gpt2,
    small_llama,
    torch,
    twins,
)

nn = torch.nn


def entries(model):
    return {entry.name: entry for entry in operators.report(model)}


def test_the_report():
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        model = operators.swap_linear(small_llama(True), weights="mxfp4", skip=["*.0.mlp"])
    found = entries(model)
    assert len(found) == 2 * 7 + 1
    taken, left = found["model.layers.1.mlp.up_proj"], found["model.layers.0.mlp.up_proj"]
    assert (taken.taken, taken.weights, taken.bytes) == (True, "mxfp4", 160 * (32 + 2))
    assert (left.taken, left.bytes, left.reason) == (False, 160 * 64 * 4, "skip has '*.0.mlp'")
    assert type(model.model.layers[0].mlp.up_proj) is nn.Linear
    assert (found["lm_head"].taken, found["lm_head"].weights) == (True, "float32")
    assert "tied" in found["lm_head"].reason
    assert "lm_head" in str(operators.report(model))


def test_skip():
    model = small_llama()
    with pytest.raises(tilemma.Error, match="glob patterns"):
        operators.swap_linear(model, skip=[model.lm_head])
    with pytest.warns(UserWarning, match="'lm-head' matches no module"):
        operators.swap_linear(model, skip="lm-head")
    operators.swap_linear(model, weights="int8", skip="lm_head")
    assert [name for name, x in entries(model).items() if x.weights != "int8"] == ["lm_head"]


def test_leaving_most_weights_gives_a_warning():
    transformers = pytest.importorskip("transformers")
    config = transformers.MixtralConfig(
        vocab_size=96, hidden_size=64, intermediate_size=96, num_hidden_layers=1,
        num_attention_heads=8,
    )  # fmt: skip
    model = transformers.MixtralForCausalLM(config)
    with pytest.warns(UserWarning, match=r"took only 13\.2%"):
        operators.swap_linear(model, weights="fp8", skip="*.experts")
    experts = entries(model)["model.layers.0.mlp.experts"]
    assert (experts.taken, experts.bytes) == (False, 8 * 3 * 96 * 64 * 4)
    assert "skip has" in experts.reason


def test_a_second_swap():
    layer = operators.swap_linear(nn.Linear(64, 8), "batch_invariant=on")
    assert operators.swap_linear(layer, weights="fp8").policy == "batch_invariant=on"
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert operators.swap_linear(layer, "", weights="fp8").policy == ""
    for options in [{"weights": "mxfp4"}, {"weights": "fp8", "block": 32}]:
        with pytest.warns(UserWarning, match="quantised already"):
            operators.swap_linear(layer, **options)
        assert (entries(layer)[""].weights, layer.weight.block) == ("fp8", (1, 64))
        assert "round its codes again" in entries(layer)[""].reason


@pytest.mark.filterwarnings("ignore:Tilemma took only")
def test_only_known_classes_are_taken():
    class DoubledLinear(nn.Linear):
        def forward(self, x):
            return 2 * super().forward(x)

    scaled, patched, zero_point = DoubledLinear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4)
    patched.forward = torch.neg
    for layer in [scaled, zero_point]:
        layer.weight = nn.Parameter(layer.weight.to(torch.float8_e4m3fn), requires_grad=False)
        layer.register_buffer("weight_scale", torch.ones(4, 1))
    zero_point.register_buffer("weight_zero_point", torch.ones(4, 1))
    sparse = nn.Linear(4, 4)
    sparse.weight = nn.Parameter(sparse.weight.to_sparse())
    layers = [sparse, scaled, patched, zero_point, nn.LazyLinear(3), nn.MultiheadAttention(8, 2)]
    before = [type(layer) for layer in layers]
    model = operators.swap_linear(nn.Sequential(*layers), weights="int8")
    assert [type(layer) for layer in layers] == before
    words = ["sparse", "Doubled", "forward", "zero_point", "Lazy", "Multihead", "NonDynamic"]
    for entry, word in zip(operators.report(model), words, strict=True):
        assert not entry.taken
        assert word in entry.reason


def test_a_grouped_fp8_layer_is_left():
    fp8 = pytest.importorskip("transformers.integrations.finegrained_fp8")
    layer = fp8.FP8GroupedLinear(128, 256, 2, block_size=(128, 128))
    with pytest.warns(UserWarning, match="took only"):
        assert type(operators.swap_linear(layer)) is fp8.FP8GroupedLinear


def test_shared_layers_and_weights_are_quantised_once():
    first, second = nn.Linear(64, 64), nn.Linear(64, 64)
    second.weight = first.weight
    model, stock = twins(nn.Sequential(first, second, first), "int8")
    assert model.bfloat16().float()[0].weight is model[1].weight
    assert [entry.weights for entry in operators.report(model)] == ["int8"] * 2
    x = torch.randn(2, 64)
    assert error(model(x), stock(x)) < 0.01
    other = operators.swap_linear(nn.Linear(64, 64), weights="int8")
    assert model[0].weight.data.data_ptr() == model[1].weight.data_ptr() != other.weight.data_ptr()


@pytest.mark.parametrize("weights", [None, *FORMATS])
def test_a_conv1d_stays_one(weights):
    model, stock = twins(small_gpt2(), weights)
    layer, own = model.transformer.h[0].mlp.c_fc, stock.transformer.h[0].mlp.c_fc
    assert isinstance(layer, type(own))
    assert not isinstance(layer, nn.Linear)
    assert torch.equal(layer.weight.view(-1), own.weight.view(-1))
    assert error(logits(model), logits(stock)) < 1e-5
    again = operators.swap_linear(small_gpt2())
    again.load_state_dict(model.state_dict())
    assert torch.equal(logits(again), logits(model))


@pytest.mark.parametrize("weights", [None, "int8", "mxfp4"])
def test_layers_on_meta(weights):
    layer = operators.swap_linear(nn.Linear(70, 3, device="meta"), weights=weights)
    assert entries(layer)[""].weights == (weights or "float32")
    assert layer(torch.ones(2, 70, device="meta")).shape == (2, 3)
    x = torch.randn(2, 70)
    with pytest.raises(tilemma.Error, match="different devices"):
        layer(x)
    source = operators.swap_linear(nn.Linear(70, 3), weights=weights)
    assigned = copy.deepcopy(layer)
    assigned.load_state_dict(source.state_dict(), assign=True)
    layer.to_empty(device="cpu").load_state_dict(source.state_dict())
    assert torch.equal(layer(x), source(x))
    assert torch.equal(assigned(x), source(x))


@pytest.mark.parametrize("make", [small_llama, small_gpt2])
@pytest.mark.parametrize("weights", [None, "int8", "mxfp4"])
def test_offloaded_models(tmp_path, make, weights):
    accelerate = pytest.importorskip("accelerate")
    stock = make()
    stock.save_pretrained(tmp_path / "model")
    expected = operators.swap_linear(copy.deepcopy(stock), "batch_invariant=on", weights=weights)
    places = {"": "disk"} if make is small_gpt2 else {"model": "disk", "lm_head": "cpu"}
    loaded = type(stock).from_pretrained(
        tmp_path / "model", device_map=places, offload_folder=tmp_path / "disk"
    )
    blocks = [type(x).__name__ for x in stock.modules() if type(x).__name__.endswith("MLP")]
    models = [loaded, accelerate.cpu_offload(copy.deepcopy(stock), preload_module_classes=blocks)]
    for model in models:
        operators.swap_linear(model, "batch_invariant=on", weights=weights)
    models += [accelerate.cpu_offload(copy.deepcopy(expected))]
    models += [accelerate.disk_offload(copy.deepcopy(expected), tmp_path / "later")]
    tokens = torch.arange(3, 27).view(2, 12)
    for model in models * 2:
        assert [x.weights for x in operators.report(model)] == [
            x.weights for x in operators.report(expected)
        ]
        assert torch.equal(model(tokens).logits, logits(expected))
        assert count_products(lambda: model(tokens))[1] >= len(operators.report(model))  # noqa: B023


def test_a_layer_whose_hook_was_removed():
    hooks = pytest.importorskip("accelerate.hooks")
    layer = hooks.remove_hook_from_module(
        hooks.add_hook_to_module(nn.Linear(8, 8), hooks.ModelHook())
    )
    assert operators.swap_linear(layer)(torch.ones(8).half()).dtype == torch.float16
