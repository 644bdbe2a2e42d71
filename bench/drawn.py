"""Prints shapes drawn from real models' layers, as cases for the benchmarks in C.

    python3 bench/drawn.py forward --seed 1 --count 24 --types f32,f32,f32+bf16,bf16,bf16

M, the number of tokens, is log-uniform. A layer's weights are N x K. `dx` and `dw` are the two
products of its backward pass. `thin` draws the cases of cliffs.py instead.
"""

import argparse
import math
import random

import cliffs

# For each model: its width, the outputs of its q, k and v together, and its feed-forward width.
TRANSFORMERS = {
    "MiniLM-L6": (384, 1152, 1536),
    "Whisper-base": (512, 1536, 2048),
    "SmolLM2-135M": (576, 960, 1536),
    "BERT-base": (768, 2304, 3072),
    "Qwen2.5-0.5B": (896, 1152, 4864),
    "SmolLM2-360M": (960, 1600, 2560),
    "ViT-L": (1024, 3072, 4096),
    "SigLIP-So400m": (1152, 3456, 4304),
    "Gemma-3-1B": (1152, 1536, 6912),
    "Whisper-large": (1280, 3840, 5120),
    "Qwen2.5-1.5B": (1536, 2048, 8960),
    "GPT-2-XL": (1600, 4800, 6400),
    "TinyLlama-1.1B": (2048, 2560, 5632),
    "Llama-3.2-1B": (2048, 3072, 8192),
    "Gemma-2-2B": (2304, 4096, 9216),
    "Qwen3-4B": (2560, 6144, 9728),
    "gpt-oss-20b": (2880, 5120, 2880),
    "Phi-3-mini": (3072, 9216, 8192),
    "Llama-3-8B": (4096, 6144, 14336),
    "Falcon-7B": (4544, 4672, 18176),
}

# N x K of small and odd layers.
OTHERS = {
    "GPT-2's vocabulary": (50257, 768),
    "ResNet-50's classifier": (1000, 2048),
    "ResNet-50's first convolution": (64, 147),
    "MobileNetV2's last convolution": (1280, 320),
    "LeNet-5's first dense layer": (120, 400),
    "ViT-L/14's patches": (1024, 588),
    "Swin-T's first q, k and v": (288, 96),
    "DLRM's top layer": (1024, 479),
    "Qwen3-30B-A3B's router": (128, 2048),
    "DeepSeek-V2-Lite's expert": (1408, 2048),
}

LAYERS = list(OTHERS.values()) + [
    layer
    for width, attention, hidden in TRANSFORMERS.values()
    for layer in ((attention, width), (hidden, width), (width, hidden))
]

CASES = {"forward": "{m}x{n}x{k}", "dx": "{m}x{k}x{n}t", "dw": "{n}x{k}x{m}ct"}


def draw(seed, count, most_rows, most_work):
    """Yields (M, N, K). A product of more than most_work multiply-adds is drawn again."""
    generator = random.Random(seed)
    while count:
        n, k = LAYERS[int(generator.random() * len(LAYERS))]
        m = int(math.exp(generator.random() * math.log(most_rows + 1)))
        if m * n * k <= most_work:
            count -= 1
            yield m, n, k


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("product", choices=[*CASES, "thin"])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=24)
    parser.add_argument("--types", default="bf16,bf16,bf16")
    parser.add_argument("--most-rows", type=int, default=4096)
    parser.add_argument("--most-work", type=float, default=math.inf, help="in multiply-adds")
    given = parser.parse_args()
    if given.product == "thin":
        generator = random.Random(given.seed)
        for case in (cliffs.draw(generator) for _ in range(given.count)):
            flags = "c" * (case.layouts[0] == "c") + "t" * (case.layouts[1] != "c")
            print(f"{case.m}x{case.n}x{case.k}x{case.batches}{flags}:" + ",".join([case.type] * 3))
        return
    for m, n, k in draw(given.seed, given.count, given.most_rows, given.most_work):
        print(CASES[given.product].format(m=m, n=n, k=k) + ":" + given.types)


if __name__ == "__main__":
    main()
