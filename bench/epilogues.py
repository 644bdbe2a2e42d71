"""Times each epilogue and type of D against the plain product, and quantize against PyTorch.

python bench/epilogues.py [--threads N]
"""

import argparse
import functools

import ml_dtypes
import numpy as np
import tilemma
import torch
from turns import time_in_turn

SIZE = 512
TYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "i32": np.int32,
    "i8": np.int8,
}
PLAIN = {"f64": "f64", "f32": "f32", "bf16": "bf16", "i8": "i32"}  # D's type, for each operand's


def epilogues(plain):
    """Each one's type of D, and its arguments."""
    line = np.linspace(0.001, 0.002, SIZE, dtype=np.float32)
    scales = {"scale_a": line[:, None], "scale_b": line[None, :]}
    real = "f32" if plain == "i32" else plain
    yield from ((f"into {name}", name, {}) for name in TYPES)
    yield "alpha and beta", real, {"alpha": 0.5, "beta": 0.5}
    yield "scales and bias", real, {**scales, "bias": line}
    for name in ("relu", "gelu", "gelu_tanh", "silu"):
        yield f"bias and {name}", real, {"bias": line, "activation": name}
    for name in ("relu", "gelu"):
        yield (
            f"scales, bias and {name}, into i8",
            "i8",
            {**scales, "bias": line, "activation": name},
        )


def time_epilogues(operands):
    values = np.random.default_rng(0).normal(size=(2, SIZE, SIZE))
    a, b = (values * (20 if operands == "i8" else 0.3)).astype(TYPES[operands])

    def product(result, arguments):
        out = np.zeros((SIZE, SIZE), TYPES[result])
        return functools.partial(tilemma.matmul, a, b.T, out=out, **arguments)

    ratios = {}
    for name, result, arguments in epilogues(PLAIN[operands]):
        calls = {"plain": product(PLAIN[operands], {}), "own": product(result, arguments)}
        seconds = time_in_turn(calls, torch.get_num_threads(), rounds=40, pick=min)
        ratios[name] = seconds["own"] / seconds["plain"]
    return ratios


def quantize_in_torch(weights, name):
    """The usual recipe, for weights that are stored N x K."""
    if name == "mxfp8":
        blocks = weights.unflatten(1, (-1, 32))
        scale = torch.exp2(blocks.abs().amax(2, keepdim=True).float().log2().floor() - 8)
        return (blocks / scale).clamp_(-448, 448).to(torch.float8_e4m3fn), scale
    scale = weights.abs().amax(1, keepdim=True).float() / (448 if name == "fp8" else 127)
    scaled = weights / scale
    return scaled.to(torch.float8_e4m3fn) if name == "fp8" else scaled.round_().to(
        torch.int8
    ), scale


def time_quantize(name, dtype, side):
    weights = torch.randn(side, side).to(dtype)
    seconds = time_in_turn(
        {
            "own": functools.partial(tilemma.quantize, weights.T, name),
            "torch": functools.partial(quantize_in_torch, weights, name),
        },
        torch.get_num_threads(),
    )
    return seconds["own"] / seconds["torch"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    tilemma.set_num_threads(threads)
    torch.set_num_threads(threads)
    columns = [time_epilogues(operands) for operands in PLAIN]
    print(f"Time at {SIZE}^3 on {threads} threads, as a multiple of the plain product's")
    print("| epilogue |", " | ".join(PLAIN), "|\n|---|---|---|---|---|")
    for name in columns[0]:
        print(f"| {name} |", " | ".join(f"{column[name]:.2f}" for column in columns), "|")
    print("The time of quantize, as a multiple of PyTorch's")
    print(
        "| format | f32, 512^2 | bf16, 512^2 | f32, 2048^2 | bf16, 2048^2 |\n|---|---|---|---|---|"
    )
    for name in ("fp8", "int8", "mxfp8"):
        ratios = (
            time_quantize(name, dtype, side)
            for side in (512, 2048)
            for dtype in (torch.float32, torch.bfloat16)
        )
        print(f"| {name} |", " | ".join(f"{ratio:.2f}" for ratio in ratios), "|")


if __name__ == "__main__":
    main()
