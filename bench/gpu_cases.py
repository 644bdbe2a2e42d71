"""The kinds of work that gpu_drawn.py times: their shapes, data, and each library's call."""

import copy
import functools
import itertools
import json
import math
import random
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import gpu_cublaslt
import tilemma
import tilemma.torch
import torch
from drawn import draw
from torch import Tensor

BF16, F16, F32, FP8 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
WEIGHT_ROWS = (1, 16, 64, 256, 2048)

# The format and block for tilemma.quantize, and Humming's weight_config if it is to be compared.
WEIGHTS: dict[str, tuple[str, Any, dict | None]] = {
    "int4/128": ("int4", 128, {"dtype": "uint4", "group_size": 128, "has_zero_point": True}),
    "int4/32": ("int4", 32, {"dtype": "uint4", "group_size": 32, "has_zero_point": True}),
    "int8": ("int8", None, {"dtype": "uint8"}),
    "fp8": ("fp8", None, {"dtype": "float8e4m3"}),
    "mxfp4": ("mxfp4", 32, {"dtype": "float4e2m1", "group_size": 32, "scale_dtype": "float8e8m0"}),
    "nvfp4": ("nvfp4", 16, {"dtype": "float4e2m1", "group_size": 16, "scale_dtype": "float8e4m3",
                            "scale_2_type": "tensor"}),
    "int8/128x128": ("int8", (128, 128), None),
    "fp8/128x128": ("fp8", (128, 128), None),
}  # fmt: skip

# Formats whose gradients copy the weights.
COPIED = {"mxfp8": ("mxfp8", 32, None), "int8/128": ("int8", 128, None)}

# The values and bytes of a GGUF block, and the places of its f16 scales.
GGUF = {
    "Q4_0": (32, 18, [0]),
    "IQ4_NL": (32, 18, [0]),
    "Q4_K": (256, 144, [0, 2]),
    "Q5_0": (32, 22, [0]),
    "Q6_K": (256, 210, [208]),
    "Q8_0": (32, 34, [0]),
}


class Entry(NamedTuple):
    """One library's ways to compute a @ b + addend. Each takes the index of a copy of B."""

    ways: list[Callable[[int], Tensor]]
    copies: int
    a: Tensor
    b: Tensor
    addend: Tensor | None = None


class Draw(NamedTuple):
    seed: int
    most_work: float  # multiply-adds
    rotated_bytes: int  # that the copies of B fill

    def shapes(self, most_rows: int, step: tuple[int, int, int] = (1, 1, 1)) -> Iterator[tuple]:
        """M is rounded up to its step, and a layer that misses its steps is skipped."""
        for m, n, k in draw(self.seed, 10000, most_rows, self.most_work):
            if n % step[1] == k % step[2] == 0:
                yield m + -m % step[0], n, k

    def copies(self, nbytes: int, make: Callable[[], Any]) -> list:
        return [make() for _ in range(min(max(math.ceil(self.rotated_bytes / nbytes), 1), 1024))]


# A shape, and a function for each library that makes its entry.
Case = tuple[tuple[int, ...], dict[str, Callable[[], Entry]]]


def normal(dtype: torch.dtype, *shape: int) -> Tensor:
    return torch.randn(shape).to(dtype)


def entries(given: Draw, a: Tensor, b: Tensor, policy: str = "", **addend: Tensor) -> dict:
    """The addend is `c` or `bias`."""
    copies = given.copies(b.nbytes, b.clone)
    extra, beta = next(iter(addend.values()), None), float("c" in addend)
    stock = torch.matmul if extra is None else functools.partial(torch.addmm, extra)
    d = a.new_empty(*a.shape[:-1], b.shape[-1])

    def entry(*ways: Callable[[int], Tensor]) -> Entry:
        return Entry(list(ways), len(copies), a, b, extra)

    return {
        "tilemma": lambda: entry(
            lambda i: tilemma.matmul(a, copies[i], beta=beta, policy=policy, **addend)
        ),
        "pytorch": lambda: entry(lambda i: stock(a, copies[i])),
        "cublaslt": lambda: entry(*gpu_cublaslt.heuristics(a, copies, d, **addend)),
    }


def forward(
    given: Draw, types: tuple = (BF16,), most_rows: int = 16384, policy: str = "", addend: str = ""
) -> Iterator[Case]:
    for (m, n, k), dtype in zip(given.shapes(most_rows), itertools.cycle(types), strict=False):
        extra = {addend: normal(dtype, *{"bias": (n,), "c": (m, n)}[addend])} if addend else {}
        x, weight = normal(dtype, m, k), normal(dtype, n, k)
        yield (m, n, k), entries(given, x, weight.T, policy, **extra)


def backward(given: Draw) -> Iterator[Case]:
    """dY W, and then dY^T X."""
    for m, n, k in given.shapes(16384):
        gradient = normal(BF16, m, n)
        yield (m, k, n), entries(given, gradient, normal(BF16, n, k))
        yield (n, k, m), entries(given, gradient.T, normal(BF16, m, k))


def batches(given: Draw) -> Iterator[Case]:
    """In turn: many tiny products, attention's Q K^T, and its P V."""
    generator = random.Random(given.seed)

    def between(least: int, most: int) -> int:
        return round(math.exp(generator.uniform(math.log(least), math.log(most))))

    for kind in itertools.cycle(["tiny", "scores", "values"]):
        side, length = generator.choice([8, 16, 24, 32]), 8 * between(8, 256)
        head, count = generator.choice([64, 80, 128]), between(8, 128)
        m, n, k = (length, length, head) if kind == "scores" else (length, head, length)
        dtype = BF16
        if kind == "tiny":
            m, n, k, count = side, side, side, between(1000, 20000)
            dtype = generator.choice([F32, BF16])
        if m * n * k * count <= given.most_work:
            b = normal(dtype, count, n, k).mT if kind == "scores" else normal(dtype, count, k, n)
            yield (m, n, k, count), entries(given, normal(dtype, count, m, k), b)


def scaled_entries(given: Draw, m: int, n: int, k: int, scaling: str) -> dict:
    a, b = normal(FP8, m, k), normal(FP8, n, k).T
    blocks = ((1, 128), (128, 128)) if scaling == "blocks" else ((1, k), (k, 1))
    scales, values = [], []
    for x, (rows, columns) in zip((a, b), blocks, strict=True):
        scale = (torch.rand(x.shape[1] // columns, len(x) // rows) + 0.5).T  # as cuBLAS wants
        scales.append(scale if scaling == "blocks" else scale.flatten().view(scale.shape))
        values.append(x.float() * scale.repeat_interleave(rows, 0).repeat_interleave(columns, 1))
    copies = given.copies(b.nbytes, b.clone)
    own = {"scale_a": scales[0], "scale_b": scales[1], "block_a": blocks[0], "block_b": blocks[1]}
    d = a.new_empty(m, n, dtype=BF16)

    def entry(*ways: Callable[[int], Tensor]) -> Entry:
        return Entry(list(ways), len(copies), *values)

    return {
        "tilemma": lambda: entry(lambda i: tilemma.matmul(a, copies[i], out_dtype=BF16, **own)),
        "pytorch": lambda: entry(lambda i: torch._scaled_mm(a, copies[i], *scales, out_dtype=BF16)),
        "cublaslt": lambda: entry(
            *gpu_cublaslt.heuristics(a, copies, d, scales=(scaling, *scales))
        ),
    }


def scaled(given: Draw, scaling: str) -> Iterator[Case]:
    """Only shapes that torch._scaled_mm takes."""
    for shape in given.shapes(16384, (4, 128, 512) if scaling == "blocks" else (1, 16, 16)):
        yield shape, scaled_entries(given, *shape, scaling)


def humming_entry(given: Draw, x: Tensor, weight: Tensor, config: dict, nbytes: int) -> Entry:
    """It gets the kernel that it would choose. Left alone, it would compile those for every M."""
    from humming.layer import HummingLayer
    from humming.tune import get_heuristics_config

    n, k = weight.shape
    layer = HummingLayer(
        shape_n=n, shape_k=k, weight_config={**config}, torch_dtype=x.dtype, pad_n_to_multiple=128
    )
    layer.to(x.device).load_from_unquantized(weight)
    values = layer.weight_schema.dequant_tensors(layer.state_dict())
    layer.transform()
    table = get_heuristics_config(layer.humming_config)
    tuning = json.dumps([row for row in table if row[0] < len(x) <= row[1]])
    layers = given.copies(nbytes, lambda: copy.deepcopy(layer))
    return Entry([lambda i: layers[i](x, tuning_config=tuning)], len(layers), x, values.T)


def weight_entries(given: Draw, x: Tensor, weight: Tensor, name: str) -> dict:
    """cuBLAS multiplies the weights as they were before quantising."""
    format, block, config = WEIGHTS[name]
    held = tilemma.quantize(weight.T, format, block=block)
    copies = given.copies(held.nbytes, lambda: copy.deepcopy(held))
    found = entries(given, x, weight.T)
    found["tilemma"] = lambda: Entry(
        [lambda i: tilemma.matmul(x, copies[i], out_dtype=x.dtype)],
        len(copies),
        x,
        held.dequantize(),
    )
    if config:
        found["humming"] = lambda: humming_entry(given, x, weight, config, held.nbytes)
    return found


def weights(given: Draw, name: str, rows: tuple = WEIGHT_ROWS, least: float = 0) -> Iterator[Case]:
    """Each layer at each of `rows`. bf16 and f16 take turns."""
    layers = ((n, k) for _, n, k in given.shapes(1, (1, 64, 128)) if n * k >= least)
    for (n, k), dtype in zip(layers, itertools.cycle([BF16, F16]), strict=False):
        weight = normal(dtype, n, k)
        for m in rows:
            if m * n * k <= given.most_work:
                yield (m, n, k), weight_entries(given, normal(dtype, m, k), weight, name)


def random_gguf(name: str, n: int, k: int) -> tilemma.Quantized:
    values, size, scales = GGUF[name]
    blocks = torch.randint(256, (n, k // values, size), dtype=torch.uint8)
    blocks[..., [place + 1 for place in scales]] = 0x14  # each is then about 2^-10
    return tilemma.import_weights("gguf", {"weight": blocks.flatten(1)}, type=name)


def gradient_entry(given: Draw, stock: torch.nn.Linear, gradient: Tensor, name: str) -> Entry:
    """Through frozen weights. Without a name, they stay in PyTorch's own layer."""
    x = normal(BF16, len(gradient), stock.in_features).requires_grad_()
    held: Any = stock
    if name in GGUF:
        held = random_gguf(name, *stock.weight.shape)
    elif name:
        format, block, _ = (WEIGHTS | COPIED)[name]
        held = tilemma.torch.swap_linear(copy.deepcopy(stock), weights=format, block=block)

    def product() -> Tensor:
        own = copy.deepcopy(held)
        return tilemma.torch.matmul(x, own, out_dtype=BF16) if name in GGUF else own(x)

    results = given.copies(stock.weight.nbytes // 4, product)
    return Entry(
        [lambda i: torch.autograd.grad(results[i], x, gradient, retain_graph=True)[0]],
        len(results),
        gradient,
        held.dequantize().T if name in GGUF else held.weight.detach().float(),
    )


def gradients(given: Draw, names: Iterable[str], step: int = 128) -> Iterator[Case]:
    """The layers' inputs are a multiple of `step`."""
    shapes = (shape for shape in given.shapes(4096, (1, 64, step)) if shape[0] >= 256)
    for (m, n, k), name in zip(shapes, itertools.cycle(names), strict=False):
        stock = torch.nn.Linear(k, n, bias=False, dtype=BF16).requires_grad_(False)
        make = functools.partial(gradient_entry, given, stock, normal(BF16, m, n))
        yield (m, k, n), {"tilemma": functools.partial(make, name),
                          "pytorch": functools.partial(make, "")}  # fmt: skip


def work(cases: Callable, count: int, **settings: Any) -> tuple[Callable, int]:
    return functools.partial(cases, **settings), count


# The cases of each kind of work, and how many of them are usually timed.
WORK = {
    "forward": work(forward, 96, types=(BF16, F16)),
    "backward": work(backward, 40),
    "fp8-rows": work(scaled, 24, scaling="rows"),
    "fp8-blocks": work(scaled, 24, scaling="blocks"),
    "f32": work(forward, 24, types=(F32,), most_rows=4096),
    "batches": work(batches, 24),
    "bias": work(forward, 24, addend="bias"),
    "residual": work(forward, 24, addend="c"),
    "invariant": work(forward, 24, policy="batch_invariant=on"),
    **{f"weights-{name}": work(weights, 20, name=name) for name in WEIGHTS},
    **{
        f"large-{name}": work(weights, 6, name=name, rows=(1, 16), least=25e6)
        for name in ["int4/128", "mxfp4", "nvfp4"]
    },
    "weights-backward": work(gradients, 16, names=WEIGHTS),
    "copied-backward": work(gradients, 6, names=COPIED),
    "gguf-backward": work(gradients, 18, names=GGUF, step=256),
}
