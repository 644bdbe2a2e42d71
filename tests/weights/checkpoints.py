"""Layers in checkpoints' formats, written from the formats' rules, each with its f32 weights."""

import ml_dtypes
import numpy as np

E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
GGUF_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "IQ4_NL", "MXFP4", "Q4_K", "Q5_K", "Q6_K"]


def words(codes, bits, axis):
    """Packed into int32 along an axis, lowest bits first."""
    codes = np.moveaxis(codes, axis, -1).astype(np.uint32)
    split = codes.reshape(*codes.shape[:-1], -1, 32 // bits)
    packed = np.bitwise_or.reduce(split << np.arange(0, 32, bits, dtype=np.uint32), -1)
    return np.ascontiguousarray(np.moveaxis(packed, -1, axis)).view(np.int32)


def gptq(k=256, n=48, bits=4, group=64, version=2, shuffled=False, symmetric=False, seed=0):
    random = np.random.default_rng(seed)
    length = k if group == -1 else group
    codes = random.integers(0, 2**bits, (k, n))
    zeros = random.integers(0, 2**bits, (-(-k // length), n))
    zeros = np.full_like(zeros, 2 ** (bits - 1)) if symmetric else zeros
    scales = (random.uniform(1, 2, zeros.shape) / 2 ** (bits + 2)).astype(np.float16)
    index = np.arange(k, dtype=np.int32) // length
    index = random.permutation(index) if shuffled else index
    stored = words(zeros, bits, 1).view(np.uint32)
    stored = stored - np.uint32(0xFFFFFFFF // (2**bits - 1) * (version == 1))
    tensors = {
        "qweight": words(codes, bits, 0),
        "qzeros": stored.view(np.int32),
        "scales": scales,
        "g_idx": index,
    }
    config = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": shuffled}
    config |= {"sym": symmetric, "checkpoint_format": "gptq" if version == 1 else "gptq_v2"}
    weights = (codes - zeros[index]).astype(np.float32) * scales[index].astype(np.float32)
    return "gptq", tensors, config, weights


def awq(k=256, n=48, group=64, seed=0):
    random = np.random.default_rng(seed)
    codes, zeros = random.integers(0, 16, (k, n)), random.integers(0, 16, (k // group, n))
    scales = (random.uniform(1, 2, zeros.shape) / 64).astype(np.float16)
    order = (np.arange(n).reshape(-1, 8)[:, [0, 2, 4, 6, 1, 3, 5, 7]]).ravel()
    tensors = {
        "qweight": words(codes[:, order], 4, 1),
        "qzeros": words(zeros[:, order], 4, 1),
        "scales": scales,
    }
    config = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "GEMM"}
    spread = [x.astype(np.float32).repeat(group, 0) for x in (zeros, scales)]
    return "awq", tensors, config, (codes.astype(np.float32) - spread[0]) * spread[1]


def nibbles(random, k, n):
    codes = random.integers(0, 16, (n, k), np.uint8)
    return codes[:, ::2] | codes[:, 1::2] << 4, E2M1[codes]


def modelopt(k=256, n=48, seed=0):
    random = np.random.default_rng(seed)
    packed, values = nibbles(random, k, n)
    scales = random.uniform(1, 448, (n, k // 16)).astype(ml_dtypes.float8_e4m3fn)
    outer = np.float32(random.uniform(1, 2) / 1e4)
    tensors = {"weight": packed, "weight_scale": scales, "weight_scale_2": np.array(outer)}
    weights = values * scales.astype(np.float32).repeat(16, 1) * outer
    return "modelopt", tensors, {"quant_method": "modelopt", "quant_algo": "NVFP4"}, weights.T


def mxfp4(k=256, n=48, seed=0):
    random = np.random.default_rng(seed)
    packed, values = nibbles(random, k, n)
    scales = random.integers(118, 124, (n, k // 32), np.uint8)
    tensors = {"down_proj_blocks": packed.reshape(n, -1, 16), "down_proj_scales": scales}
    weights = np.ldexp(values, scales.astype(int).repeat(32, 1) - 127)
    return "mxfp4", tensors, {"quant_method": "mxfp4"}, weights.T


def fp8(k=300, n=136, seed=0):
    random = np.random.default_rng(seed)
    codes = random.normal(0, 50, (n, k)).astype(ml_dtypes.float8_e4m3fn)
    scales = random.uniform(1e-3, 2e-3, (-(-n // 128), -(-k // 128))).astype(np.float32)
    weights = codes.astype(np.float32) * scales.repeat(128, 0).repeat(128, 1)[:n, :k]
    config = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    return "fp8", {"weight": codes, "weight_scale_inv": scales}, config, weights.T


def gguf(kind, k=512, n=40, seed=0):
    """Random blocks with sensible scales, decoded by the gguf package."""
    import pytest

    package = pytest.importorskip("gguf")
    number = package.GGMLQuantizationType[kind]
    values, size = package.GGML_QUANT_SIZES[number]
    random = np.random.default_rng(seed)
    blocks = random.integers(0, 256, (n * k // values, size), np.uint8)
    halves = 2 if kind in ("Q4_1", "Q5_1", "Q4_K", "Q5_K") else 1
    factors = random.normal(0, 1e-2 / (values // 32) ** 2, (len(blocks), halves))
    if kind == "MXFP4":
        blocks[:, 0] = random.integers(118, 124, len(blocks))
    else:
        start = size - 2 if kind == "Q6_K" else 0
        blocks[:, start : start + 2 * halves] = factors.astype(np.float16).view(np.uint8)
    rows = blocks.reshape(n, -1)
    return "gguf", {"weight": rows}, {"type": kind}, package.dequantize(rows, number).T


LAYERS = {
    "gptq": gptq,
    "gptq-v1": lambda **shape: gptq(version=1, **shape),
    "gptq-shuffled": lambda **shape: gptq(shuffled=True, group=32, **shape),
    "gptq-symmetric": lambda **shape: gptq(version=1, symmetric=True, group=-1, **shape),
    "gptq-8": lambda **shape: gptq(bits=8, version=1, **shape),
    "awq": awq,
    "modelopt": modelopt,
    "mxfp4": mxfp4,
    "fp8": fp8,
    **{kind: lambda kind=kind, **shape: gguf(kind, **shape) for kind in GGUF_TYPES},
}
