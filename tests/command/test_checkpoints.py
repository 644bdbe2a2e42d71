"""Real weights, downloaded from Hugging Face."""

import ml_dtypes
import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from safetensors import safe_open


def download(model):
    try:
        return hf_hub_download(model, "model.safetensors")
    except Exception as error:
        pytest.skip(f"cannot download {model}: {type(error).__name__}")


def tensor(path, name):
    with safe_open(path, "np") as file:
        return file.get_tensor(name).astype(np.float64)


def test_gpt2(tilemma, device):
    path, layer = download("openai-community/gpt2"), "h.0.mlp.c_fc"
    x = np.random.default_rng(0).normal(size=(200, 768)).astype(np.float32)
    np.save("x.npy", x)
    tilemma("matmul", "x.npy", f"{path}:{layer}.weight", "--check", "--device", device)
    tilemma(
        "matmul", "x.npy", f"{path}:{layer}.weight", "--bias", f"{path}:{layer}.bias",
        "--check", "--device", device, "-o", "y.npy",
    )  # fmt: skip
    expected = x @ tensor(path, f"{layer}.weight") + tensor(path, f"{layer}.bias")
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=1e-5, atol=5e-5)


@pytest.mark.parametrize(("dtype", "name"), [(ml_dtypes.bfloat16, "bf16"), (np.float32, "f32")])
def test_smollm2_in_bf16(tilemma, device, dtype, name):
    path = download("HuggingFaceTB/SmolLM2-135M-Instruct")
    weight = "model.layers.0.mlp.up_proj.weight"
    x = np.random.default_rng(0).normal(size=(200, 576)).astype(dtype)
    np.save("x.npy", x)
    report = tilemma.json(
        "matmul", "x.npy", f"{path}:{weight}", "--trans-b", "--types", f"{name},bf16,f32",
        "--check", "--device", device, "-o", "y.npy",
    )  # fmt: skip
    assert report["check"]["checked"] == 200 * 1536
    if device != "cpu" and name == "bf16":
        assert report["kernel"] == "hopper"
    expected = x.astype(np.float64) @ tensor(path, weight).T
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=1e-5, atol=1e-4)
