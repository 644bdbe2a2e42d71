"""LoRA, save_pretrained, and the checkpoints that Transformers loads."""

import copy
import importlib
import json
import warnings

import pytest
import tilemma
from twins import FORMATS, download, error, logits, operators, small_gpt2, small_llama, torch, twins

transformers = pytest.importorskip("transformers")
pytest.importorskip("compressed_tensors")
peft = pytest.importorskip("peft")
nn = torch.nn
pytestmark = pytest.mark.filterwarnings("ignore:fan_in_fan_out")


def save(model, folder, **options):
    """Returns the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.save_pretrained(folder, **options)
    return [str(own.message) for own in caught if "dequantised" in str(own.message)]


def load(model, folder, **options):
    loaded, info = type(model).from_pretrained(folder, output_loading_info=True, **options)
    assert not any(info.values()), info
    return loaded


def config_in(folder):
    return json.loads((folder / "config.json").read_text()).get("quantization_config")


def formats(model):
    return [entry.weights for entry in operators.report(model)]


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(
    ("weights", "block", "dtype"),
    [
        ("int8", None, torch.float32),
        ("int8", 32, torch.float32),
        ("int8", 48, torch.float32),
        ("int8", (16, 0), torch.float32),
        ("fp8", None, torch.float32),
        ("fp8", (0, 0), torch.float32),
        ("fp8", (48, 48), torch.float32),
        ("mxfp8", None, torch.bfloat16),
        ("mxfp4", None, torch.bfloat16),
    ],
)
def test_stock_transformers_loads_the_codes(tmp_path, weights, block, dtype, tied):
    model, stock = twins(small_llama(tied, dtype), weights, block=block, skip="*.1.mlp.up_proj")
    before = logits(model)
    assert not save(model, tmp_path, max_shard_size="20KB")
    assert config_in(tmp_path)["quant_method"] == "compressed-tensors"
    assert not hasattr(model.config, "quantization_config")
    assert torch.equal(logits(model), before)
    assert torch.equal(logits(load(model, tmp_path)), logits(stock))
    tokens = torch.arange(5)[None]
    body = transformers.AutoModel.from_pretrained(tmp_path)
    assert torch.equal(body(tokens).last_hidden_state, stock.model(tokens).last_hidden_state)

    again = operators.swap_linear(load(model, tmp_path), skip="*.1.mlp.up_proj")
    assert formats(again) == formats(model)
    assert error(logits(again), before) < (1e-5 if dtype == torch.float32 else 1e-9)
    assert not save(again, tmp_path / "again")
    assert torch.equal(logits(load(model, tmp_path / "again")), logits(stock))


@pytest.mark.parametrize(
    ("make", "weights", "block", "why"),
    [
        (small_gpt2, "int8", None, "no Conv1D"),
        (small_llama, "e5m2", None, "no e5m2"),
        (small_llama, "mxfp4", 64, "whole blocks of 32"),
        (small_llama, "mxfp4", None, "only as bfloat16"),
    ],
)
def test_what_the_format_lacks_is_saved_dequantised(tmp_path, make, weights, block, why):
    model, stock = twins(make(), weights, block=block)
    (warning,) = save(model, tmp_path)
    assert why in warning
    assert config_in(tmp_path) is None
    assert torch.equal(logits(load(model, tmp_path)), logits(stock))


@pytest.mark.parametrize("weights", ["int8", "fp8"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_models_lose_only_a_rounding_of_their_scales(tmp_path, dtype, weights):
    model = small_llama(dtype=dtype)
    model.lm_head.weight.data[5] *= 1e-4
    operators.swap_linear(model, weights=weights)
    assert len(save(model, tmp_path)) == (dtype == torch.float16)
    loaded = load(model, tmp_path)
    logits(loaded)  # which dequantises it
    for entry in operators.report(model):
        found, expected = (x.get_submodule(entry.name).weight + 0 for x in (loaded, model))
        torch.testing.assert_close(found, expected, atol=1e-7, rtol=2**-6)


def test_a_model_with_only_float_layers_of_tilemmas_keeps_its_config(tmp_path):
    model = small_llama()
    model.config.quantization_config = {"quant_method": "gptq", "bits": 4}
    operators.swap_linear(model).save_pretrained(tmp_path)
    assert config_in(tmp_path)["quant_method"] == "gptq"
    with pytest.raises(tilemma.Error, match="another library's quantisation"):
        operators.swap_linear(model, weights="int8").save_pretrained(tmp_path)


def test_an_fp8_checkpoint_that_is_partly_left_is_saved_as_it_came(tmp_path):
    from safetensors.torch import load_file
    from transformers.integrations.finegrained_fp8 import FP8Linear

    model = small_llama()
    model.config.quantization_config = transformers.FineGrainedFP8Config()
    for block in model.model.layers:
        block.mlp.up_proj = layer = FP8Linear(64, 160, block_size=(128, 128))
        layer.weight.data = torch.randn(160, 64).to(torch.float8_e4m3fn)
        layer.weight_scale_inv.data.uniform_()
    state = model.state_dict()
    operators.swap_linear(model, skip="*.1.mlp.up_proj").save_pretrained(tmp_path)
    saved = load_file(tmp_path / "model.safetensors")
    assert config_in(tmp_path)["quant_method"] == "fp8"
    assert saved.keys() == state.keys()
    assert all(torch.equal(saved[key].float(), state[key].float()) for key in state)


@pytest.mark.parametrize("skip", [None, "*.0.mlp"])
@pytest.mark.parametrize("calls_first", [False, True])
def test_a_loaded_checkpoint_is_swapped_before_or_after_its_first_call(tmp_path, calls_first, skip):
    model, stock = twins(small_llama(), "int8", skip="lm_head")
    save(model, tmp_path)
    loaded = load(model, tmp_path)
    if calls_first:
        logits(loaded)
    operators.swap_linear(loaded, weights="int8", skip=["lm_head", *filter(None, [skip])])
    assert error(logits(loaded), logits(stock)) < 1e-5
    for layer in loaded.model.layers[1].mlp.children():
        layer.double().float()
    assert formats(loaded)[7:-1] == ["int8"] * 7
    assert error(logits(loaded), logits(stock)) < 1e-5
    assert all(entry.taken for entry in operators.report(operators.swap_linear(loaded)))


def test_parts_in_several_formats_and_a_given_state_dict(tmp_path):
    model = small_llama(dtype=torch.bfloat16)
    stock = copy.deepcopy(model)
    for i, weights in enumerate(["mxfp4", "mxfp8"]):
        operators.swap_linear(model.model.layers[i], weights=weights)
        twins(stock.model.layers[i], weights)
    assert not save(model, tmp_path, state_dict=model.state_dict())
    assert torch.equal(logits(load(model, tmp_path)), logits(stock))


def test_an_encoder_and_decoder_generate_after_loading(tmp_path):
    config = transformers.T5Config(
        vocab_size=96, d_model=64, d_ff=128, num_layers=1, decoder_start_token_id=0
    )
    stock = transformers.T5ForConditionalGeneration(config).eval()
    model, tokens = copy.deepcopy(stock), torch.arange(3, 9)[None]
    for part, weights in [("encoder", "int8"), ("decoder", "fp8")]:
        operators.swap_linear(getattr(model, part), weights=weights)
        twins(getattr(stock, part), weights)
    (warning,) = save(model, tmp_path)
    assert "only one format" in warning
    options = {"max_new_tokens": 1, "output_logits": True, "return_dict_in_generate": True}
    found, expected = (x.generate(tokens, **options) for x in (load(model, tmp_path), stock))
    assert torch.equal(found.logits[0], expected.logits[0])


def test_an_offloaded_model_is_saved(tmp_path):
    stock = small_llama()
    stock.save_pretrained(tmp_path / "floats")
    twins(stock, "int8")
    places = {"model": "disk", "lm_head": "cpu"}
    model = load(stock, tmp_path / "floats", device_map=places, offload_folder=tmp_path / "disk")
    assert not save(operators.swap_linear(model, weights="int8"), tmp_path / "codes")
    assert error(logits(load(stock, tmp_path / "codes")), logits(stock)) < 1e-6


def test_a_hub_mixin_saves_values(tmp_path):
    class Small(nn.Module, pytest.importorskip("huggingface_hub").PyTorchModelHubMixin):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(64, 8)

    model, stock = twins(Small(), "int8")
    assert len(save(model, tmp_path)) == 1
    assert torch.equal(Small.from_pretrained(tmp_path).layer.weight, stock.layer.weight)


@pytest.mark.parametrize("dequantize", [False, True])
@pytest.mark.parametrize("scheme", ["FP8_DYNAMIC", "FP8_BLOCK", "W8A8", "W4A16"])
def test_checkpoints_from_compressed_tensors_itself(tmp_path, scheme, dequantize):
    from compressed_tensors import ModelCompressor, quantization

    model = small_llama(width=128, hidden=256)
    original = logits(model)
    config = quantization.QuantizationConfig(config_groups={scheme: ["Linear"]}, ignore=["lm_head"])
    quantization.apply_quantization_config(model, config)
    for layer in model.model.modules():
        if isinstance(layer, nn.Linear):
            largest = {"FP8": 448, "W8A": 127, "W4A": 7}[scheme[:3]]
            spread = 1 + torch.rand_like(layer.weight_scale) / 4
            layer.weight_scale.data = spread * layer.weight.data.abs().max() / largest
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    model.save_pretrained(tmp_path)
    compressor.update_config(tmp_path)

    options = {"quantization_config": transformers.CompressedTensorsConfig(dequantize=dequantize)}
    stock, swapped = (load(model, tmp_path, **options) for _ in "ab")
    logits(stock)
    for layer in stock.modules():
        layer.quantization_enabled = False  # Tilemma leaves the activations as they are
    if not dequantize:
        part = operators.swap_linear(copy.deepcopy(swapped), skip="*.q_proj")
        with pytest.raises(tilemma.Error, match="another library's quantisation"):
            part.save_pretrained(tmp_path)
    operators.swap_linear(swapped)
    held = "float32" if dequantize else {"FP8": "fp8", "W8A": "int8", "W4A": "int4"}[scheme[:3]]
    assert set(formats(swapped)[:-1]) == {held}
    if not dequantize:
        for own in (swapped, importlib.import_module("tilemma.transformers").load(tmp_path)):
            is_noted = "quantises its activations" in operators.report(own)[0].reason
            assert is_noted == (scheme != "W4A16")
    assert error(logits(swapped), logits(stock)) < 1e-5
    assert error(logits(swapped), original) < (0.9 if scheme == "W4A16" else 0.25)
    assert not save(swapped, tmp_path / "again")
    assert error(logits(load(model, tmp_path / "again")), logits(stock)) < 1e-5


def with_lora(model, size, targets="all-linear", **options):
    model = peft.get_peft_model(model, peft.LoraConfig(r=4, target_modules=targets, **options))
    torch.manual_seed(1)
    for name, parameter in model.named_parameters():
        if "lora_A" in name or "lora_B" in name:
            parameter.data = torch.randn_like(parameter) * (size if "lora_B" in name else 0.1)
    return model.eval()


@pytest.mark.parametrize("size", [0.1, 1e-4])
@pytest.mark.parametrize("safe", [False, True])
@pytest.mark.parametrize("weights", [None, *FORMATS])
@pytest.mark.parametrize("make", [small_llama, small_gpt2])
def test_a_merged_lora_is_kept(make, weights, safe, size):
    models = twins(make(), weights)
    base = logits(models[1])
    tuned, stock = (with_lora(model, size) for model in models)
    delta = logits(stock) - base
    assert error(logits(tuned) - base, delta) < 0.01
    merged = tuned.merge_and_unload(safe_merge=safe)
    assert error(logits(merged) - base, delta) < 0.01
    for entry in operators.report(merged)[:-1]:
        assert (entry.taken, entry.weights) == (True, "float32")
    assert merged.state_dict().keys() >= make().state_dict().keys()
    assert not any(
        "q_proj.weight_" in key or "c_attn.weight_" in key for key in merged.state_dict()
    )


@pytest.mark.parametrize("dora", [False, True])
def test_merging_and_unmerging_in_place(dora):
    tuned, stock = (with_lora(model, 0.1, use_dora=dora) for model in twins(small_llama(), "int8"))
    expected = logits(stock)
    for change in [lambda: None, tuned.merge_adapter, tuned.unmerge_adapter]:
        change()
        assert error(logits(tuned), expected) < 1e-5


@pytest.mark.filterwarnings("ignore:.*(save_embedding_layers|Could not find a config)")
@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj"]},
        {"target_modules": ["q_proj", "lm_head"]},
        {"target_modules": ["q_proj"], "modules_to_save": ["lm_head"]},
    ],
)
def test_adapters_load_into_a_stock_model(tmp_path, options):
    model, stock = twins(small_llama(), "int8")
    again = copy.deepcopy(model)
    tuned = peft.get_peft_model(model, peft.LoraConfig(init_lora_weights=False, **options))
    assert len(save(tuned, tmp_path)) == ("lm_head" in options["target_modules"])
    if "modules_to_save" in options:
        assert error(logits(peft.PeftModel.from_pretrained(again, tmp_path)), logits(tuned)) < 1e-9
    assert error(logits(peft.PeftModel.from_pretrained(stock, tmp_path)), logits(tuned)) < 1e-5


def test_adapters_stay_trainable():
    model = with_lora(small_llama(), 0.1, modules_to_save=["lm_head"])
    trainable = {name for name, x in model.named_parameters() if x.requires_grad}
    model, stock = twins(model, "int8")
    assert {name for name, x in model.named_parameters() if x.requires_grad} == trainable
    for entry in operators.report(model):
        assert (entry.weights == "int8") == (f"{entry.name}.weight" not in trainable)
    tokens = torch.arange(12)[None]
    for own in (model, stock):
        own(tokens, labels=tokens).loss.backward()
    for name in trainable:
        assert error(model.get_parameter(name).grad, stock.get_parameter(name).grad) < 1e-4


TEXTS = {
    "openai-community/gpt2": ("The capital of France is", "The capital of France is a lighthouse."),
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("The sky is", "The sky is made of green cheese."),
    "google-t5/t5-small": ("translate English to German: The house is small.", "Ein Leuchtturm."),
}


@pytest.mark.parametrize(
    ("name", "weights"),
    [*zip(TEXTS, ["int8", "fp8", "mxfp4"], strict=True), (list(TEXTS)[2], "fp8")],
)
def test_a_real_model_is_quantised_tuned_merged_saved_and_loaded(tmp_path, name, weights):
    is_t5 = "t5" in name
    kind = transformers.AutoModelForSeq2SeqLM if is_t5 else transformers.AutoModelForCausalLM
    tokenizer = transformers.AutoTokenizer.from_pretrained(download(name))
    prompt, target = (tokenizer(text, return_tensors="pt").input_ids for text in TEXTS[name])
    batch = {"input_ids": prompt if is_t5 else target, "labels": target}

    @torch.no_grad()
    def outputs(model):
        return model.eval()(**batch).logits

    def text(model):
        tokens = model.generate(prompt, max_new_tokens=6, do_sample=False, pad_token_id=0)
        return tokenizer.decode(tokens[0], skip_special_tokens=True)

    # As it is downloaded: neither copied nor cast.
    model = operators.swap_linear(kind.from_pretrained(name))
    stock = kind.from_pretrained(name, dtype=torch.float32)
    assert error(outputs(model), outputs(stock)) < (1e-5 if model.dtype == torch.float32 else 0.1)
    operators.swap_linear(model, weights=weights).float()
    twins(stock, weights)
    assert error(outputs(model), outputs(stock)) < 1e-4
    assert text(model) == text(stock)
    assert not is_t5 or text(model) == "Das Haus ist klein."
    save(model, tmp_path / "quantised")
    loaded = load(stock, tmp_path / "quantised")
    assert text(loaded) == text(stock)
    assert error(outputs(loaded), outputs(stock)) < 1e-4

    loss = model(**batch).loss
    tuned = peft.get_peft_model(model, peft.LoraConfig()).eval()
    optimizer = torch.optim.Adam([x for x in tuned.parameters() if x.requires_grad], 2e-3)
    for _ in range(4):
        optimizer.zero_grad()
        tuned(**batch).loss.backward()
        optimizer.step()
    assert tuned(**batch).loss < 0.9 * loss
    expected = outputs(tuned)
    merged = tuned.merge_and_unload(safe_merge=True)
    assert {weights, "float32"} == set(formats(merged))
    save(merged, tmp_path / "merged")
    for own in [merged, load(stock, tmp_path / "merged")]:
        assert error(outputs(own), expected) < 1e-4


@pytest.mark.parametrize("weights", ["int8", "mxfp4"])
def test_a_real_bf16_model_keeps_its_type_throughout(tmp_path, weights):
    """The errors are those of bf16 activations. A lost scale or a lost LoRA would give far more."""
    name = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXTS[name][1], return_tensors="pt")
    stock = transformers.AutoModelForCausalLM.from_pretrained(name)
    model = operators.swap_linear(type(stock).from_pretrained(name), weights=weights)
    with torch.no_grad():
        base = model(**tokens).logits
        tuned = with_lora(model, 0.1, targets=["q_proj", "v_proj"])
        expected = tuned(**tokens).logits
        merged = tuned.merge_and_unload()
        assert not save(merged, tmp_path)
        assert config_in(tmp_path)["quant_method"] == "compressed-tensors"
        for own in [merged, load(stock, tmp_path)]:
            found = own(**tokens).logits
            assert found.dtype == torch.bfloat16
            assert error(found, expected) < error(base, expected) / 5
