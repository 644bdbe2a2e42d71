"""The inputs of the results in hopper.npz. They come from seeds, so only results are stored."""

import zlib

import ml_dtypes
import numpy as np

DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "tf32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "i8": np.int8,
    "u8": np.uint8,
    "i32": np.int32,
}


def stream(name):
    """NumPy has frozen this generator's output."""
    return np.random.RandomState(zlib.crc32(name.encode()))


def narrowed(values, kind):
    """By way of f32 for ml_dtypes' types, since its releases differ on rounding from f64."""
    dtype = np.dtype(DTYPES[kind])
    return (values if dtype.isbuiltin == 1 else values.astype(np.float32)).astype(dtype)


def hard_lines(random, kind, lines, k):
    """Rows in turn: around 1, over many exponents, tiny, huge, and with special values."""
    if kind in ("i8", "u8"):
        return random.randint(0, 256, (lines, k)).astype(DTYPES[kind])
    limits = ml_dtypes.finfo(DTYPES[kind])
    values = random.standard_normal((lines, k))
    spread = min(limits.maxexp - 2, 20)
    values[1::8] *= 2.0 ** random.randint(-spread, spread + 1, values[1::8].shape)
    values[2::8] *= 2.0 ** random.randint(-spread, 1, values[2::8].shape)
    values[3::8] *= float(limits.smallest_normal)
    values[4::8] *= 2.0 ** (limits.minexp // 2 - 2)
    values[5::8] *= 2.0 ** (limits.maxexp // 2 - 2)
    values[6::8] *= random.random_sample(values[6::8].shape) < 0.3
    values = np.clip(values, -float(limits.max), float(limits.max))
    for line, value in zip(range(7, lines, 8), [np.inf, np.nan, -np.inf], strict=False):
        values[line, random.randint(k)] = value
    return narrowed(values, kind)


# ---- Tilemma's products: types, policy, K, and what else the operation has ----

PRODUCTS = {
    "bf16": ("bf16,bf16,f32", "", 300, ""),
    "bf16 with an epilogue": ("bf16,bf16,bf16", "", 77, "epilogue"),
    "f16": ("f16,f16,f32", "", 300, ""),
    "f16 in f16": ("f16,f16,f16", "fp16_arithmetic=narrow", 100, ""),
    "tf32": ("f32,f32,f32", "tf32_matmuls=on", 100, ""),
    "f32": ("f32,f32,f32", "", 50, "epilogue"),
    "f64": ("f64,f64,f64", "", 50, ""),
    "promoted fp8": ("e4m3,e5m2,f32", "", 300, "row scales"),
    "fast fp8": ("e4m3,e4m3,f32", "fp8_arithmetic=narrow", 300, ""),
    "wide fp8": ("e5m2,e5m2,e5m2", "fp8_arithmetic=wide,saturate=on", 100, ""),
    "fp8 in blocks": ("e4m3,e4m3,bf16", "", 300, "block scales"),
    "fp8 weights": ("bf16,e4m3,f32", "", 300, ""),
    "integers": ("u8,i8,bf16", "", 300, "row scales"),
    "split": ("bf16,bf16,f32", "", 9001, ""),
}
SIDE = 24


def product(name):
    """The keywords of tilemma.simulate, but for the target."""
    types, policy, k, extras = PRODUCTS[name]
    a, b, d = types.split(",")
    random = stream(name)
    keywords = {
        "a": hard_lines(random, a, SIDE, k),
        "b": hard_lines(random, b, SIDE, k).T,
        "out_dtype": d,
        "policy": policy if name == "split" else f"batch_invariant=on,{policy}".rstrip(","),
    }
    if extras == "epilogue":
        keywords["c"] = hard_lines(random, d, SIDE, SIDE)
        keywords["bias"] = random.standard_normal(SIDE).astype(np.float32)
        keywords |= {"alpha": 0.3, "beta": -1.5, "activation": "relu"}
    if extras.endswith("scales"):
        blocks = -(-k // 128) if extras == "block scales" else 1
        keywords["scale_a"] = random.uniform(0.01, 2, (SIDE, blocks)).astype(np.float32)
        keywords["scale_b"] = random.uniform(0.01, 2, (blocks, SIDE)).astype(np.float32)
    if extras == "block scales":
        keywords |= {"block_a": (1, 128), "block_b": (128, 1)}
    return keywords


# ---- Single instructions: target, operand type, accumulator and K ----

INSTRUCTIONS = {
    f"mma.sync.aligned.m16n8k{k}.row.col.{d}.{a}.{a}.{d}": ("sm_90", a, d, k)
    for a, d, k in [
        ("f16", "f32", 16),
        ("f16", "f32", 8),
        ("f16", "f16", 16),
        ("bf16", "f32", 16),
        ("bf16", "f32", 8),
        ("tf32", "f32", 8),
        ("tf32", "f32", 4),
        ("e4m3", "f32", 32),
        ("e4m3", "f32", 16),
        ("e5m2", "f32", 32),
        ("e4m3", "f16", 32),
    ]
} | {"tdpbf16ps": ("x86-amx", "bf16", "f32", 32), "vdpbf16ps": ("x86-amx", "bf16", "f32", 2)}


def instruction(name, side=32):
    """A's rows, B's columns and C, whose size follows that of the products."""
    _, kind, accumulator, k = INSTRUCTIONS[name]
    random = stream(name)
    a, b = hard_lines(random, kind, side, k), hard_lines(random, kind, side, k)
    with np.errstate(all="ignore"):
        size = np.nan_to_num(a.astype(np.float64)[:, None, 0] * b.astype(np.float64)[None, :, 0])
        c = size * random.standard_normal(size.shape) * 4.0 ** random.randint(-3, 4, size.shape)
        return a, b, c.astype(DTYPES[accumulator])


# ---- PyTorch's products: the operands' type, D's, and K ----

TORCH = {
    "f32": ("f32", "f32", 512),
    "tf32": ("f32", "f32", 512),
    "f16": ("f16", "f16", 512),
    "f16 in f16": ("f16", "f16", 512),
    "bf16": ("bf16", "bf16", 512),
    "long f16": ("f16", "f16", 16384),
    "autocast": ("f32", "f32", 512),
    "promoted fp8": ("e4m3", "f32", 1024),
    "fast fp8": ("e4m3", "f32", 1024),
    "promoted fp8 to bf16": ("e4m3", "bf16", 1024),
    "fast fp8 to bf16": ("e4m3", "bf16", 1024),
}
TORCH_SCALES = (0.0123, 1.7)  # of the fp8 products to bf16


def torch_operands(name, side=48):
    kind, _, k = TORCH[name]
    random = stream(kind)
    a, b = narrowed(random.standard_normal((2, side, k)), kind)
    return a, b.T
