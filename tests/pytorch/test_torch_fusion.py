"""fuse=True: fewer products, the same results, and the same parameters."""

import copy
import pickle

import pytest
from test_torch_invariance import POLICY, assert_invariant, load
from tilemma import _native
from twins import FORMATS, error, logits, operators, torch, twins

from families import small, transformers

files = pytest.importorskip("safetensors.torch")

FAMILIES = """
    cohere deepseek_v2 deepseek_v3 gemma gemma2 gemma3_text glm4_moe gpt_oss granite llama ministral
    mistral mixtral olmo2 olmo3 olmoe qwen2 qwen2_moe qwen3 qwen3_moe smollm3
"""


@pytest.fixture
def fused_products(monkeypatch):
    """Runs a model, and returns how many products had a gate, and how many served q, k and v."""

    def run(model):
        widths, product = [], _native.forward_extended

        def watch(*arguments):
            result = product(*arguments)
            assert result is not None
            widths.append("gate" if arguments[3] is not None else result.shape[-1])
            return result

        with monkeypatch.context() as patch:
            patch.setattr(_native, "forward_extended", watch)
            logits(model)
        return widths.count("gate"), widths.count(192)

    return run


def fused_layers(model):
    return sum("fused" in x.reason for x in operators.report(model))


@pytest.mark.parametrize("family", FAMILIES.split())
def test_each_family(family, fused_products, device):
    stock = small(family).to(device)
    model = operators.swap_linear(copy.deepcopy(stock), fuse=True)
    assert error(logits(model), logits(stock)) < 2e-5
    gates, merges = fused_products(model)
    assert gates >= (0 if family == "gpt_oss" else 2)
    assert merges == 2 or "deepseek" in family
    assert list(model.state_dict()) == list(stock.state_dict())


@pytest.mark.parametrize(
    ("weights", "block"),
    [(x, None) for x in [*FORMATS, "nvfp4"]] + [("fp8", (32, 32)), ("fp8", (0, 0))],
)
@pytest.mark.parametrize("family", ["qwen2", "mixtral"])
def test_quantised_weights(family, weights, block, fused_products, device):
    model, stock = twins(small(family).to(device), weights, block=block, fuse=True)
    assert error(logits(model), logits(stock)) < 2e-5
    is_cut = family == "mixtral" and block == (32, 32)  # a block has rows of both gate and up
    assert fused_products(model) == (0 if is_cut else 2, 2)
    other = operators.swap_linear(small(family).to(device), weights=weights, block=block)
    layer, source = (x.model.layers[0].self_attn.k_proj for x in (model, other))
    with torch.no_grad():
        layer.weight.copy_(source.weight)
        stock.model.layers[0].self_attn.k_proj.weight.copy_(source.weight)
    assert error(logits(model), logits(stock)) < 2e-5


def test_gpt_oss_clamps_in_the_epilogue(fused_products, device):
    model, stock = twins(small("gpt_oss").to(device), "mxfp4", fuse=True)
    assert error(logits(model), logits(stock)) < 1e-4
    assert fused_products(model) == (2, 2)


@pytest.mark.parametrize("weights", [None, "nvfp4"])
def test_it_survives_moves_copies_and_checkpoints(weights, fused_products, tmp_path, device):
    model = small("qwen2")
    before = dict(model.named_parameters())
    operators.swap_linear(model, fuse=True)
    assert all(x is before[name] for name, x in model.named_parameters())
    expected = logits(operators.swap_linear(model, weights=weights))
    files.save_model(model, tmp_path / "state")
    blank = operators.swap_linear(small("qwen2"), fuse=True)
    blank.load_state_dict(files.load_file(tmp_path / "state"), assign=True)
    others = [
        blank,
        copy.deepcopy(model),
        pickle.loads(pickle.dumps(model)),
        model.double().float(),
    ]
    for other in others:
        assert torch.equal(logits(other), expected)
        assert fused_products(other.to(device)) == (2, 2)


def test_a_saved_model_is_stocks(tmp_path):
    stock = small("qwen2")
    operators.swap_linear(copy.deepcopy(stock), fuse=True).save_pretrained(tmp_path)
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation="eager")
    assert torch.equal(logits(saved), logits(stock))


def test_training_and_writes_reach_the_merged_weights():
    stock = small("qwen2")
    model = operators.swap_linear(copy.deepcopy(stock), fuse=True)
    tokens = torch.arange(3, 15)[None]
    for own in (model, stock):
        logits(own)
        own(tokens, labels=tokens).loss.backward()
        torch.optim.SGD(own.parameters(), 0.1).step()
    assert error(logits(model), logits(stock)) < 1e-4
    for own in (model, stock):
        layer = own.model.layers[0].self_attn.v_proj
        layer.weight.data = -layer.weight.data
    assert error(logits(model), logits(stock)) < 1e-4
    assert fused_layers(model) == 7


def test_hooks_adapters_and_skipped_layers_are_not_bypassed():
    peft = pytest.importorskip("peft")
    stock = small("llama")
    model = operators.swap_linear(copy.deepcopy(stock), fuse=True, skip="*.1.mlp.up_proj")
    assert fused_layers(model) == 8
    for own in (model, stock):
        own.model.layers[0].mlp.up_proj.register_forward_hook(lambda layer, x, y: -y)
        own.model.layers[0].self_attn.k_proj.register_forward_pre_hook(lambda layer, x: 2 * x[0])
        torch.manual_seed(0)
        peft.get_peft_model(
            own, peft.LoraConfig(target_modules=["v_proj"], init_lora_weights=False)
        )
    assert error(logits(model), logits(stock)) < 2e-5
    assert fused_layers(model) == 0
    with pytest.warns(UserWarning, match="fuse found no"):
        operators.swap_linear(small("gpt2"), fuse=True)


def test_compiled_and_under_autocast():
    model, stock = twins(small("llama", num_hidden_layers=1), "int4", fuse=True)
    torch._dynamo.reset()
    compiled = torch.compile(model, backend="aot_eager", fullgraph=True)
    assert error(logits(compiled), logits(stock)) < 2e-5
    with torch.autocast("cpu", torch.bfloat16):
        assert 1e-4 < error(logits(model), logits(stock)) < 5e-2


@pytest.mark.parametrize(
    ("family", "weights"), [("qwen3_moe", None), ("gpt_oss", "mxfp4"), ("qwen2", "int4")]
)
def test_a_fused_model_is_invariant_and_trains_with_the_same_bits(
    family, weights, tmp_path, device
):
    small(family, torch.bfloat16).save_pretrained(tmp_path)
    model = load(tmp_path, weights=weights, policy=POLICY, fuse=True).to(device)
    assert fused_layers(model) >= 8
    tokens, expected = assert_invariant(model)
    found = model(tokens).logits[0]
    assert torch.equal(found, expected)
    found.sum().backward()
