"""A swapped model beside a stock one that has the same weights, dequantised."""

import copy

import pytest
import tilemma

torch = pytest.importorskip("torch")
operators = pytest.importorskip("tilemma.torch")

FORMATS = ["int8", "fp8", "mxfp8", "mxfp4", "int4"]


def error(found, expected):
    """Relative, in the 2-norm."""
    return float((found.detach().double() - expected.detach()).norm() / expected.detach().norm())


def count_products(function):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = function()
    return result, sum(event.name == "tilemma::matmul" for event in profile.events())


def twins(stock, weights, policy=None, block=None, **options):
    """The stock model's values come from tilemma.quantize, and not from the swapped layers."""
    swapped = operators.swap_linear(
        copy.deepcopy(stock), policy, weights=weights, block=block, **options
    )
    done = set()
    for entry in operators.report(swapped):
        layer = stock.get_submodule(entry.name)
        for name in ["gate_up_proj", "down_proj"] if "Experts" in entry.kind else ["weight"]:
            if entry.weights == weights and id(weight := getattr(layer, name)) not in done:
                done.add(id(weight.requires_grad_(False)))
                b = weight if entry.kind in ("Conv1D", "GptOssExperts") else weight.mT
                turned = block[::-1] if isinstance(block, tuple) else block
                b.copy_(tilemma.quantize(b, weights, block=turned).dequantize())
    return swapped, stock


def download(name):
    hub = pytest.importorskip("huggingface_hub")
    try:
        hub.hf_hub_download(name, "model.safetensors")
    except Exception as problem:
        pytest.skip(f"cannot download {name}: {type(problem).__name__}")
    return name


def small_llama(tied=False, dtype=torch.float32, width=64, hidden=160):
    transformers = pytest.importorskip("transformers")
    config = transformers.LlamaConfig(
        vocab_size=96,
        hidden_size=width,
        intermediate_size=hidden,
        num_hidden_layers=2,
        num_attention_heads=4,
        tie_word_embeddings=tied,
        initializer_range=0.1,
    )
    return transformers.AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def small_gpt2():
    transformers = pytest.importorskip("transformers")
    config = transformers.GPT2Config(
        vocab_size=96, n_embd=64, n_layer=2, n_head=4, initializer_range=0.1
    )
    return transformers.GPT2LMHeadModel(config).eval()


@torch.no_grad()
def logits(model):
    return model(torch.arange(3, 27, device=model.device).view(2, 12)).logits
