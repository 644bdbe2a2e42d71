"""tilemma.transformers.load, on checkpoints of each kind."""

import copy
import json

import checkpoints
import pytest
import tilemma
from test_torch_formats import as_tensor
from twins import download, error, logits, operators, small_gpt2, small_llama, torch, twins

transformers = pytest.importorskip("transformers")
load = pytest.importorskip("tilemma.transformers").load
save_file = pytest.importorskip("safetensors.torch").save_file


def quantized_layers(model):
    return {x.name: x.weights for x in operators.report(model) if "float" not in x.weights}


def write_checkpoint(stock, name, folder, shards=1, edit=lambda state: None):
    """Gives the stock model the weights that the new checkpoint's codes stand for."""
    state = {key: x.clone() for key, x in stock.state_dict().items()}
    for seed, (path, layer) in enumerate(stock.named_modules()):
        is_conv = type(layer).__name__ == "Conv1D"
        if (is_conv or isinstance(layer, torch.nn.Linear)) and path != "lm_head":
            b = layer.weight.data if is_conv else layer.weight.data.T
            _, arrays, settings, weights = checkpoints.LAYERS[name](
                k=len(b), n=b.shape[1], seed=seed
            )
            b.copy_(torch.from_numpy(weights.copy()))
            del state[f"{path}.weight"]
            state |= {f"{path}.{key}": as_tensor(x) for key, x in arrays.items()}
    if stock.config.tie_word_embeddings:
        del state["lm_head.weight"]
    edit(state)
    config = copy.deepcopy(stock.config)
    config.quantization_config = settings
    config.save_pretrained(folder)
    files = {key: f"model-{i % shards}.safetensors" for i, key in enumerate(state)}
    for file in set(files.values()):
        own = {key: x.contiguous() for key, x in state.items() if files[key] == file}
        save_file(own, folder / (file if shards > 1 else "model.safetensors"))
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


@pytest.mark.parametrize("name", ["gptq-v1", "gptq-shuffled", "gptq-8", "awq", "modelopt", "fp8"])
@pytest.mark.parametrize("shards", [1, 3])
def test_a_checkpoint_keeps_its_bits(name, shards, tmp_path, device):
    stock = small_llama(tied=shards > 1, hidden=192)
    write_checkpoint(stock, name, tmp_path, shards)
    model = load(tmp_path, device_map=device)
    assert len(quantized_layers(model)) == 14
    for key, weight in stock.named_parameters():
        assert torch.equal(model.get_parameter(key).cpu().clone(), weight)
    assert error(logits(model).cpu(), logits(stock)) < 1e-4
    assert not any(
        x.requires_grad for x in model.parameters() if type(x) is operators.QuantizedWeight
    )


def test_conv1d_layers(tmp_path):
    stock = small_gpt2()
    write_checkpoint(stock, "gptq", tmp_path)
    model = load(tmp_path, policy="weight_arithmetic=wide", attn_implementation="eager")
    assert len(quantized_layers(model)) == 8
    assert model.transformer.h[0].mlp.c_fc.policy == "weight_arithmetic=wide"
    assert error(logits(model), logits(stock)) < 1e-4


def test_settings_in_a_file_of_their_own(tmp_path):
    stock = small_llama(hidden=192)
    write_checkpoint(stock, "modelopt", tmp_path)
    stock.config.save_pretrained(tmp_path)
    with pytest.raises(tilemma.Error, match="has no quantization_config"):
        load(tmp_path)
    (tmp_path / "hf_quant_config.json").write_text(
        '\ufeff{"quantization": {"quant_algo": "NVFP4"}}'
    )
    model = load(tmp_path, dtype="bfloat16", use_cache=False)
    assert (model.dtype, model.config.use_cache) == (torch.bfloat16, False)
    assert set(quantized_layers(model).values()) == {"nvfp4"}


UP = "model.layers.1.mlp.up_proj"


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda state: state.pop(f"{UP}.qzeros"), f"{UP}: gptq needs the tensor qzeros"),
        (lambda state: state.pop("model.norm.weight"), "lacks model.norm.weight"),
        (lambda state: state.update({f"{UP}.bias": torch.ones(192)}), f"has {UP}.bias"),
        (lambda state: state.update({f"{UP}.mask": torch.ones(1)}), "no use for the tensor mask"),
    ],
)
def test_a_faulty_checkpoint_is_refused(edit, message, tmp_path):
    write_checkpoint(small_llama(hidden=192), "gptq", tmp_path, edit=edit)
    with pytest.raises(tilemma.Error, match=message):
        load(tmp_path)


def test_a_shape_that_disagrees_with_the_config_is_refused(tmp_path):
    write_checkpoint(small_llama(hidden=192), "gptq", tmp_path)
    with pytest.raises(
        tilemma.Error, match=r"the weights are \(\d+, \d+\), but the model's config"
    ):
        load(tmp_path, intermediate_size=128)


@pytest.mark.parametrize("weights", ["int4", "nvfp4", "fp8", "mxfp4"])
@pytest.mark.parametrize("make", [lambda: small_llama(True, torch.bfloat16), small_gpt2])
def test_quantising_while_loading_equals_the_swap(make, weights, tmp_path):
    stock = make()
    stock.save_pretrained(tmp_path, max_shard_size="50KB")
    model = load(tmp_path, weights=weights)
    stock = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    operators.swap_linear(stock, weights=weights)
    assert operators.report(model) == operators.report(stock)
    assert torch.equal(logits(model), logits(stock))


@pytest.mark.parametrize("weights", ["int4", "nvfp4", "int8", "mxfp4"])
def test_what_is_saved_loads_with_and_without_tilemma(weights, tmp_path):
    pytest.importorskip("compressed_tensors")
    model = small_llama(False, torch.bfloat16, 128, 256)
    operators.swap_linear(model, weights=weights, skip="lm_head")
    operators.swap_linear(model.lm_head, weights="fp8")
    model.save_pretrained(tmp_path)
    again = load(tmp_path)
    assert quantized_layers(again) == quantized_layers(model)
    assert error(logits(again), logits(model)) < (1e-2 if weights == "nvfp4" else 1e-30)
    stock = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    adopted = operators.swap_linear(copy.deepcopy(stock))
    assert quantized_layers(adopted) == quantized_layers(model)
    for other in (stock, adopted):
        assert error(logits(other), logits(model)) < 3e-2


@pytest.mark.parametrize("name", ["gptq", "gptq-symmetric", "gptq-8", "gptq-shuffled"])
def test_an_imported_checkpoint_saves(name, tmp_path, recwarn):
    pytest.importorskip("compressed_tensors")
    stock = small_llama(hidden=192)
    write_checkpoint(stock, name, tmp_path)
    load(tmp_path).save_pretrained(tmp_path / "saved")
    is_expanded = any("saved dequantised" in str(x.message) for x in recwarn)
    assert is_expanded == (name == "gptq-shuffled")
    saved = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "saved")
    assert error(logits(saved), logits(stock)) < 1e-4


def test_bitsandbytes(tmp_path):
    pytest.importorskip("bitsandbytes")
    small_llama(hidden=192).save_pretrained(tmp_path)
    settings = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    stock = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, quantization_config=settings
    )
    stock.save_pretrained(tmp_path / "nf4")
    model = load(tmp_path / "nf4")
    assert len(quantized_layers(model)) == 14
    assert error(logits(model), logits(stock.dequantize(torch.float32))) < 1e-4


def write_gguf(stock, path, kind="Q8_0", frequencies=None):
    pytest.importorskip("gguf")
    import gguf_writer

    gguf_writer.write_gguf(stock, path, lambda _: kind, frequencies)


def small_model(kind, **fields):
    sizes = {"vocab_size": 96, "hidden_size": 64, "intermediate_size": 160, "num_hidden_layers": 2}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "initializer_range": 0.1}
    config = transformers.AutoConfig.for_model(kind, **sizes, **heads, **fields)
    model = transformers.AutoModelForCausalLM.from_config(config).eval().requires_grad_(False)
    for weight in model.parameters():
        weight += torch.randn_like(weight) / 10 * (weight.dim() == 1)
    return model


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("family", "kind"),
    [("llama", "Q4_0"), ("llama", "BF16"), ("qwen2", "Q5_1"), ("qwen3", "MXFP4")],
)
def test_gguf(family, kind, tied, tmp_path):
    stock = small_model(family, tie_word_embeddings=tied)
    write_gguf(stock, tmp_path / "model.gguf", kind)
    for model in (load(tmp_path / "model.gguf"), load(tmp_path, gguf_file="model.gguf")):
        assert len(quantized_layers(model)) == (0 if kind == "BF16" else 15)
        assert error(logits(model), logits(stock)) < 1e-4


def test_gguf_keeps_llama_3s_frequencies(tmp_path):
    rope = {"rope_type": "llama3", "rope_theta": 5e5, "factor": 32.0, "low_freq_factor": 1.0}
    rope |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
    stock = small_model("llama", rope_parameters=rope, max_position_embeddings=131072)
    wanted = stock.model.rotary_emb.inv_freq
    divisors = 5e5 ** -(torch.arange(8) / 8) / wanted
    write_gguf(stock, tmp_path / "model.gguf", frequencies=divisors)
    torch.testing.assert_close(load(tmp_path / "model.gguf").model.rotary_emb.inv_freq, wanted)
    write_gguf(stock, tmp_path / "other.gguf", frequencies=divisors.flip(0))
    with pytest.raises(tilemma.Error, match="does not follow Llama 3's rule"):
        load(tmp_path / "other.gguf")


def test_gguf_files_that_cannot_load(tmp_path):
    path = tmp_path / "model.gguf"
    with pytest.raises(tilemma.Error, match="there is no file"):
        load(path)
    write_gguf(small_model("llama"), path)
    whole = path.read_bytes()
    for data, message in [
        (whole[:-5000], "not a whole GGUF file"),
        (b"<html>" * 10, "not a whole GGUF file"),
        (whole.replace(b"llama", b"gemma"), "architecture is gemma"),
        (whole.replace(b"ffn_up", b"ffn_op"), "has the tensor blk.0.ffn_op.weight"),
    ]:
        path.write_bytes(data)
        with pytest.raises(tilemma.Error, match=message):
            load(path)


def test_a_real_model_as_it_is_downloaded():
    name = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    model = load(name, weights="int4", policy="quantize_a=int8", dtype=torch.float32)
    assert len(quantized_layers(model)) == 210
    stock = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    assert model.generation_config.eos_token_id == stock.generation_config.eos_token_id
    assert error(logits(model), logits(twins(stock, "int4")[1])) < 0.1
