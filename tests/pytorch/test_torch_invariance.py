"""Under batch_invariant, a token's logits have the same bits however they are reached."""

import copy
import pickle

import pytest
import tilemma
from twins import download, error, operators, torch

from families import small, transformers

load = pytest.importorskip("tilemma.transformers").load
from tilemma.torch._invariant import Invariant  # noqa: E402
from tilemma.transformers import _attention, _invariance  # noqa: E402

POLICY = "batch_invariant=on"
F = torch.nn.functional


@pytest.fixture
def invariant(tmp_path, device, monkeypatch):
    monkeypatch.setattr(_attention, "BLOCKS", {"cpu": (16, 1), "cuda": (16, 64)})

    def make(stock, **options):
        stock.save_pretrained(tmp_path)
        return load(tmp_path, policy=POLICY, **options).to(device)

    return make


def sequences(model, lengths=(37, 5, 22)):
    return [torch.randint(3, 96, (n,), device=model.device) for n in lengths]


def padded(texts, side):
    pad = torch.nn.utils.rnn.pad_sequence
    tokens = pad(texts, batch_first=True, padding_side=side)
    return tokens, (tokens != 0).long()


def in_steps(model, tokens, mask, steps, cache=None):
    parts, start = [], 0
    for end in [*steps, tokens.shape[1]]:
        result = model(tokens[:, start:end], attention_mask=mask[:, :end], past_key_values=cache)
        parts, start, cache = [*parts, result.logits], end, result.past_key_values
    return torch.cat(parts, 1)


@torch.no_grad()
def assert_invariant(model, lengths=(37, 5, 22)):
    texts = sequences(model, lengths)
    alone = torch.cat([model(x[None], use_cache=False).logits[0] for x in texts])
    assert alone.isfinite().all()
    for side in ("right", "left"):
        tokens, mask = padded(texts, side)
        assert torch.equal(model(tokens, attention_mask=mask).logits[mask == 1], alone), side
    last = lengths[0]
    decoded = in_steps(model, tokens, mask, [3, last - 4, last - 3, last - 1])
    assert torch.equal(decoded[mask == 1], alone)
    decoded = in_steps(model, tokens[:1], mask[:1], [1, 2, last - 1])
    assert torch.equal(decoded[0], alone[:last])
    return texts[0][None], alone[:last]


@pytest.mark.parametrize("family", _invariance.FAMILIES)
def test_each_family(family, invariant):
    stock = small(family)
    tokens, logits = assert_invariant(invariant(stock))
    assert error(logits.cpu(), stock(tokens.cpu()).logits[0]) < 1e-4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("family", ["llama", "gemma2", "qwen3_moe", "gpt_oss", "deepseek_v3"])
def test_narrow_models(family, dtype, invariant):
    assert_invariant(
        invariant(small(family, dtype), weights="int4" if dtype == torch.half else None)
    )


def test_under_autocast(invariant):
    model = invariant(small("qwen3_moe"))
    with torch.autocast(model.device.type, torch.bfloat16):
        assert assert_invariant(model)[1].dtype == torch.bfloat16


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_the_size_of_attentions_blocks_changes_no_bit(family, invariant, monkeypatch):
    model, results = invariant(small(family, torch.bfloat16)), []
    for sizes in [(5, 1), (512, 64), (7, 8)]:
        monkeypatch.setattr(_attention, "BLOCKS", {"cpu": sizes, "cuda": sizes})
        torch.manual_seed(1)
        results.append(assert_invariant(model)[1])
        assert torch.equal(results[0], results[-1])


@pytest.mark.parametrize(
    ("target", "dtype"),
    [(x, torch.bfloat16) for x in ("a100", "h100", "sm_120", "x86-amx", "arm-bf16")]
    + [("gfx1100", torch.float32), ("mi300x", torch.float32)],
)
def test_on_other_targets_a_hidden_value_changes_no_bit(target, dtype):
    weights, values = (-14 * torch.rand(8, 96)).exp().to(dtype), torch.randn(96, 16).bfloat16()
    weights[:, :5] = weights[:, 21:] = 0
    others = values.where(weights[0, :, None] > 0, 3e4)
    options = {"target": target, "policy": POLICY, "out_dtype": torch.float32}
    expected = tilemma.simulate(weights[:, :21], values[:21], **options)
    assert torch.equal(tilemma.simulate(weights, others, **options), expected)


@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
@torch.no_grad()
def test_any_number_of_threads(family, invariant):
    model = invariant(small(family, intermediate_size=700))
    tokens, before = torch.stack(sequences(model, [131] * 3)), torch.get_num_threads()
    own, results = tilemma.get_num_threads(), []
    try:
        for threads in (1, 3):
            torch.set_num_threads(threads), tilemma.set_num_threads(threads)
            results.append(model(tokens).logits)
    finally:
        torch.set_num_threads(before), tilemma.set_num_threads(own)
    assert torch.equal(*results)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("family", ["llama", "gpt_oss"])
def test_generating_equals_scoring(family, cache, invariant):
    model = invariant(small(family))
    tokens, mask = padded(sequences(model, (9, 2)), "left")
    made = model.generate(
        tokens, attention_mask=mask, min_new_tokens=8, max_new_tokens=8, output_logits=True,
        return_dict_in_generate=True, cache_implementation=cache,
    )  # fmt: skip
    for i, start in enumerate((0, 7)):
        scored = model(made.sequences[i : i + 1, start:-1]).logits[0, -8:]
        assert torch.equal(scored, torch.stack(made.logits, 1)[i])


@torch.no_grad()
def test_padding_between_tokens_and_packed_rows(invariant):
    model = invariant(small("gemma2"))
    texts = sequences(model, (20, 11))
    alone = torch.cat([model(x[None]).logits[0] for x in texts])
    positions = torch.cat([torch.arange(len(x)) for x in texts])[None].to(model.device)
    packed = model(torch.cat(texts)[None], position_ids=positions, use_cache=False)
    assert torch.equal(packed.logits[0], alone)
    tokens, _ = padded([x[:-2] for x in texts], "right")
    tokens = torch.cat([tokens, torch.stack([x[-2:] for x in texts])], 1)
    mask = (tokens != 0).long()
    model.get_input_embeddings().weight[0] = torch.nan
    decoded = in_steps(model, tokens, mask, [18, 19], transformers.DynamicCache())
    assert torch.equal(decoded[mask == 1][:, 1:], alone[:, 1:])
    with pytest.raises(tilemma.Error, match="pushed tokens out of a sliding window's cache"):
        in_steps(model, tokens, mask, [18, 19])


@pytest.mark.parametrize("family", ["gemma2", "gpt_oss", "mixtral"])
def test_training_has_the_same_bits_and_stocks_gradients(family, invariant):
    stock = small(family, output_router_logits=True).train()
    model = invariant(stock).train()
    model.gradient_checkpointing_enable()
    tokens, mask = padded(sequences(model, (20, 11)), "right")
    inputs = {"input_ids": tokens, "attention_mask": mask, "labels": tokens.where(mask == 1, -100)}
    result = model(**inputs)
    result.loss.backward()
    stock(**{key: x.cpu() for key, x in inputs.items()}).loss.backward()
    for name, x in stock.named_parameters():
        assert error(model.get_parameter(name).grad.cpu(), x.grad) < 1e-3, name
    with torch.no_grad():
        assert torch.equal(model.eval()(**inputs).logits, result.logits)


@torch.no_grad()
def test_copies_adapters_and_compilation(invariant):
    peft = pytest.importorskip("peft")
    model = invariant(small("llama"))
    tokens = sequences(model)[0][None]
    expected = model(tokens).logits
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    assert torch.equal(torch.compile(model)(tokens).logits, expected)
    config = peft.LoraConfig(target_modules=["q_proj", "up_proj"], init_lora_weights=False)
    assert_invariant(peft.get_peft_model(model, config))
    for other in copies:
        assert torch.equal(other(tokens).logits, expected)


def test_an_offloaded_model(tmp_path):
    pytest.importorskip("accelerate")
    small("qwen3_moe").save_pretrained(tmp_path)
    places = dict.fromkeys(["model.embed_tokens", "model.layers.1", "model.norm", "lm_head"], "cpu")
    places |= {"model.layers.0": "disk", "model.rotary_emb": "cpu"}
    model = load(tmp_path, policy=POLICY, device_map=places, offload_folder=tmp_path / "disk")
    tokens, logits = assert_invariant(operators.swap_linear(model, weights="int8"))
    assert torch.equal(load(tmp_path, policy=POLICY, weights="int8")(tokens).logits[0], logits)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_each_function_is_right_and_ignores_an_elements_place(dtype, device):
    x = (torch.randn(67, 131, device=device) * 4).to(dtype)
    x[0, :4] = torch.tensor([-200, 200, -1e4, 0])
    functions = [
        *(F.silu, F.gelu, torch.sigmoid, torch.tanh, torch.erf, torch.sin, torch.cos),
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x: x.abs().add(1).rsqrt(),
        lambda x: x.abs().sqrt(),
        lambda x: x.abs().neg().exp(),
        lambda x: x.pow(3.0),
    ]
    by_row = [
        lambda x: x.sum(-1, keepdim=True),
        lambda x: x.mean(1),
        lambda x: F.softmax(x, dim=-1),
        lambda x: F.layer_norm(x, (131,)),
    ]
    for function in functions + by_row:
        with Invariant(is_strict=True):
            whole = function(x)
            assert torch.equal(torch.cat([function(row) for row in x.split(1)]), whole)
            if function in functions:
                assert torch.equal(torch.cat([function(own) for own in x.split(3, 1)], 1), whole)
        step = 8 * torch.finfo(dtype).eps
        torch.testing.assert_close(whole.double(), function(x.double()), rtol=step, atol=32 * step)


def test_refusals_name_the_cause(invariant):
    with pytest.raises(tilemma.Error, match="cannot make a bloom model batch-invariant"):
        invariant(small("bloom"))
    rope = {"rope_type": "dynamic", "factor": 2.0, "rope_theta": 1e4}
    with pytest.raises(tilemma.Error, match="the rope_type dynamic"):
        invariant(small("llama", rope_parameters=rope))
    with pytest.raises(tilemma.Error, match="cannot use flex_attention"):
        invariant(small("llama"), attn_implementation="flex_attention")
    model = invariant(small("llama"))
    tokens = sequences(model)[1][None]
    with pytest.raises(tilemma.Error, match="an attention_mask of two axes"):
        model(tokens, attention_mask=tokens.new_ones(1, 1, 5, 5))
    model.model.norm = torch.nn.Softplus()
    with pytest.raises(tilemma.Error, match="Softplus calls softplus"):
        model(tokens)
    assert not torch._C._len_torch_function_stack()
    model.set_attn_implementation("sdpa")
    with pytest.raises(tilemma.Error, match="cannot use sdpa"):
        model(tokens)


def test_a_real_model_as_it_is_downloaded(device):
    name = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    assert_invariant(load(name, policy=POLICY).to(device), (19, 5))
