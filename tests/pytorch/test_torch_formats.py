"""Each importer against its format's own library."""

import importlib
import sys
import types
from pathlib import Path
from unittest import mock

import checkpoints
import ml_dtypes
import numpy as np
import pytest
import tilemma
from twins import torch

DECODERS = Path(sys.prefix) / "decoders"


def module_of(name, monkeypatch, empty=()):
    """One module of a package that is not installed, without its package's own imports."""
    if not (DECODERS / name.split(".")[0]).is_dir():
        pytest.skip("needs the packages of requirements-decoders.txt")
    parts = name.split(".")
    for end in range(1, len(parts)):
        package = types.ModuleType(".".join(parts[:end]))
        package.__path__ = [str(DECODERS.joinpath(*parts[:end]))]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    for other in empty:
        monkeypatch.setitem(sys.modules, other, mock.MagicMock())
    return importlib.import_module(name)


def as_tensor(array):
    if array.dtype == ml_dtypes.float8_e4m3fn:
        return torch.from_numpy(array.view(np.uint8)).view(torch.float8_e4m3fn)
    return torch.from_numpy(array)


def layer(made):
    """The tensors, and the weights that Tilemma finds in them, as outputs x inputs."""
    format, arrays, config, _ = made
    tensors = {key: as_tensor(x) for key, x in arrays.items()}
    return tensors, tilemma.import_weights(format, tensors, **config).dequantize().T


@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("shuffled", [False, True])
def test_what_autogptq_packs(bits, shuffled, monkeypatch):
    pytest.importorskip("transformers.pytorch_utils")
    module = module_of("auto_gptq.nn_modules.qlinear.qlinear_cuda", monkeypatch)
    index = (torch.randperm(256) if shuffled else torch.arange(256)).int() // 64
    scales, zeros = (torch.rand(64, 4) / 16 + 0.01).half().float(), torch.randint(1, 16, (64, 4))
    stock = torch.nn.Linear(256, 64, False).requires_grad_(False)
    stock.weight.copy_((torch.randint(2**bits, (64, 256)) - zeros[:, index]) * scales[:, index])
    packed = module.QuantLinear(bits, 64, 256, 64, False, weight_dtype=torch.float32)
    packed.pack(stock, scales, zeros.float(), index)
    b = tilemma.import_weights(
        "gptq", packed.state_dict(), bits=bits, group_size=64, desc_act=shuffled, sym=False
    )
    assert torch.equal(b.dequantize(), packed(torch.eye(256)))
    assert torch.equal(b.dequantize(), stock.weight.T)


def test_autoawq(monkeypatch):
    module = module_of("awq.utils.packing_utils", monkeypatch)
    own, found = layer(checkpoints.awq())
    expected = module.dequantize_gemm(own["qweight"], own["qzeros"], own["scales"].float(), 4, 64)
    assert torch.equal(found, expected.T)


def test_modelopt(monkeypatch):
    root = "modelopt.torch.quantization"
    blanks = [f"{root}.backends.utils", f"{root}.utils", f"{root}.utils.numeric_utils"]
    module = module_of(f"{root}.qtensor.nvfp4_tensor", monkeypatch, blanks)
    own, found = layer(checkpoints.modelopt())
    expected = module.NVFP4QTensor(found.shape, torch.float32, own["weight"]).dequantize(
        scale=own["weight_scale"], double_scale=own["weight_scale_2"], block_sizes={-1: 16}
    )
    torch.testing.assert_close(found, expected, rtol=2**-22, atol=0)


def test_transformers_mxfp4():
    module = pytest.importorskip("transformers.integrations.mxfp4")
    own, found = layer(checkpoints.mxfp4())
    expected = module.convert_moe_packed_tensors(*(x[None] for x in own.values()))
    assert torch.equal(found, expected[0].T.float())


def test_transformers_fp8():
    module = pytest.importorskip("transformers.integrations.finegrained_fp8")
    own, found = layer(checkpoints.fp8(k=256, n=384))
    expected = module.Fp8Dequantize(None)._dequantize_one(*own.values(), torch.float32)
    assert torch.equal(found, expected)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("shape", "storage"), [((96, 256), "uint8"), ((40, 96), "bfloat16")])
def test_bitsandbytes(nested, shape, storage):
    functional = pytest.importorskip("bitsandbytes.functional")
    codes, state = functional.quantize_4bit(
        torch.randn(shape),
        quant_type="nf4",
        compress_statistics=nested,
        quant_storage=getattr(torch, storage),
    )
    tensors = {"weight": codes} | {f"weight.{key}": x for key, x in state.as_dict(True).items()}
    b = tilemma.import_weights("bitsandbytes", tensors, bnb_4bit_quant_type="nf4")
    assert torch.equal(b.dequantize().T, functional.dequantize_4bit(codes, state))
    assert shape[1] % 64 or b.nbytes <= 1.1 * sum(x.nbytes for x in tensors.values())
    with pytest.raises(tilemma.Error, match="bnb_4bit_quant_type=fp4"):
        tilemma.import_weights("bitsandbytes", tensors, bnb_4bit_quant_type="fp4")
    del tensors["weight.quant_state.bitsandbytes__nf4"]
    with pytest.raises(tilemma.Error, match=r"needs the tensor weight\.quant_state"):
        tilemma.import_weights("bitsandbytes", tensors)


GROUPS = {"strategy": "group", "group_size": 32}
SCHEMES = {
    "int4": ("pack", {"num_bits": 4, **GROUPS}),
    "int4 with zeros": ("pack", {"num_bits": 4, "symmetric": False, **GROUPS}),
    "int4 by channel": ("pack", {"num_bits": 4, "symmetric": False, "strategy": "channel"}),
    "int5": ("pack", {"num_bits": 5, "symmetric": False, **GROUPS}),
    "int6": ("pack", {"num_bits": 6, **GROUPS}),
    "packed int8": ("pack", {"num_bits": 8, "strategy": "channel"}),
    "packed int8 with zeros": ("pack", {"num_bits": 8, "symmetric": False, **GROUPS}),
    "int8": ("int", {"num_bits": 8, "strategy": "channel"}),
    "int8 with zeros": ("int", {"num_bits": 8, "symmetric": False, "strategy": "tensor"}),
    "fp8": ("float", {"type": "float", "strategy": "tensor"}),
    "fp8 in blocks": ("float", {"type": "float", "strategy": "block", "block_structure": [32, 64]}),
    "mxfp8": ("mxfp8", "MXFP8A16"),
    "mxfp4": ("mxfp4-pack", "MXFP4A16"),
    "nvfp4": ("nvfp4-pack", "NVFP4A16"),
}


def compress(name):
    """A layer's tensors, its config, and the weights as compressed-tensors decodes them."""
    quantization = pytest.importorskip("compressed_tensors.quantization")
    compressors = pytest.importorskip("compressed_tensors.compressors")
    form, weights = SCHEMES[name]
    if isinstance(weights, str):
        weights = quantization.preset_name_to_scheme(weights, ["Linear"]).weights
    scheme = quantization.QuantizationScheme(targets=["Linear"], weights=weights)
    stock = torch.nn.Linear(256, 96, False).requires_grad_(False)
    quantization.initialize_module_for_quantization(stock, scheme, False)
    state = dict(stock.state_dict())
    state["weight"] = torch.randn(96, 256) * 4
    state["weight_scale"] = 2.0 ** torch.randint(-2, 2, state["weight_scale"].shape)
    if not form.startswith("mx"):
        state["weight_scale"] *= 1 + torch.randint(8, state["weight_scale"].shape) / 8
    if "weight_zero_point" in state:
        state["weight_zero_point"].random_(-7, 7)
    if "weight_global_scale" in state:
        state["weight_global_scale"].fill_(4)
    compressor = compressors.BaseCompressor.get_value_from_registry(f"{form}-quantized")
    tensors = compressor.compress(state, scheme)
    config = {"format": f"{form}-quantized", "config_groups": {"group_0": scheme.model_dump()}}
    return tensors, config, compressor.decompress(tensors, scheme)["weight"].float()


@pytest.mark.parametrize("name", SCHEMES)
def test_compressed_tensors(name):
    tensors, config, expected = compress(name)
    b = tilemma.import_weights("compressed-tensors", tensors, **config)
    assert torch.equal(b.dequantize().T, expected)
    assert b.nbytes <= 1.1 * sum(x.nbytes for x in tensors.values())


def test_compressed_tensors_with_an_index():
    """Its own library no longer reads this older kind."""
    tensors, config, expected = compress("int4")
    index = torch.randperm(256).int() // 32
    scales = tensors["weight_scale"]
    b = tilemma.import_weights("compressed-tensors", tensors | {"weight_g_idx": index}, **config)
    codes = expected / scales.repeat_interleave(32, 1)
    assert torch.equal(b.dequantize().T, codes * scales[:, index])


@pytest.mark.parametrize(
    ("tensors", "config", "message"),
    [
        ({}, {"format": "marlin-24"}, "format=marlin-24"),
        ({}, {"transform_config": {"config_groups": {"u": {"type": "hadamard"}}}}, "transform"),
        ({}, {"sparsity_config": {"format": "sparse-24-bitmask"}}, "sparse-24-bitmask"),
        ({}, {"config_groups": {x: {"weights": {"num_bits": 4}} for x in "ab"}}, "several groups"),
        ({"weight_zero_point": None}, {}, "needs the tensor weight_zero_point"),
        ({"weight_shape": np.array([96, 128])}, {}, "weight_shape disagrees"),
    ],
)
def test_compressed_tensors_refusals(tensors, config, message):
    own, settings, _ = compress("int4 with zeros")
    with pytest.raises(tilemma.Error, match=message):
        tilemma.import_weights("compressed-tensors", own | tensors, **settings | config)
