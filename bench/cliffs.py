"""Searches for thin and tiny products on which Tilemma is slower than NumPy or PyTorch.

    python bench/cliffs.py [--seed N] [--count N] [--threads N] [CASE...]

A case is BATCHESxMxNxK:TYPE:LAYOUTS, such as 1x100000x8x3:f32:rc. The letters say how A and B are
stored: by rows (r), by columns (c), by rows with a gap after each (g), or with a step of two (s).
The ratio is the better peer's time divided by Tilemma's. NumPy has no bf16 product.
"""

import argparse
import functools
import math
import os
import random
import statistics
from typing import NamedTuple

from turns import time_in_turn

MOST_ELEMENTS = 1 << 23  # in each array
MOST_WORK = 1 << 28  # multiply-adds


class Case(NamedTuple):
    batches: int
    m: int
    n: int
    k: int
    type: str
    layouts: str

    def __str__(self):
        return f"{self.batches}x{self.m}x{self.n}x{self.k}:{self.type}:{self.layouts}"


def parse(text):
    shape, name, layouts = text.split(":")
    return Case(*map(int, shape.split("x")), name, layouts)


def draw(generator):
    """One matrix with an axis under 16, or a batch of small ones."""

    def size(largest):
        return int(math.exp(generator.random() * math.log(largest + 1)))

    while True:
        if generator.random() < 1 / 3:
            batches, sizes = size(10**5), [size(64) for _ in range(3)]
        else:
            batches, sizes = 1, [size(15), size(generator.choice((15, 10**6))), size(10**6)]
            generator.shuffle(sizes)
        m, n, k = sizes
        if batches * max(m * n, m * k, n * k) <= MOST_ELEMENTS and batches * m * n * k <= MOST_WORK:
            layouts = "".join(generator.choices("rcgs", (10, 7, 2, 1), k=2))
            return Case(batches, m, n, k, generator.choice(("f64", "f32", "bf16")), layouts)


def operand(torch, case, rows, columns, layout):
    dtype = {"f64": torch.float64, "f32": torch.float32, "bf16": torch.bfloat16}[case.type]
    stored = {"c": (columns, rows), "g": (rows, columns + 3), "s": (rows, 2 * columns)}
    shape = (case.batches,) * (case.batches > 1) + stored.get(layout, (rows, columns))
    x = torch.rand(shape).sub_(0.5).to(dtype)
    return x.mT if layout == "c" else x[..., ::2] if layout == "s" else x[..., :columns]


def measure(case, libraries):
    """The seconds that each library takes. All write into the same D."""
    numpy, torch, tilemma, bfloat16 = libraries
    a = operand(torch, case, case.m, case.k, case.layouts[0])
    b = operand(torch, case, case.k, case.n, case.layouts[1])
    d = torch.empty((*a.shape[:-1], case.n), dtype=a.dtype)
    x, y, z = (
        t.view(torch.int16).numpy().view(bfloat16) if case.type == "bf16" else t.numpy()
        for t in (a, b, d)
    )
    calls = {
        "Tilemma": functools.partial(tilemma.matmul, x, y, out=z),
        "PyTorch": functools.partial(torch.matmul, a, b, out=d),
    }
    if case.type != "bf16":
        calls["NumPy"] = functools.partial(numpy.matmul, x, y, out=z)
    seconds = time_in_turn(calls, torch.get_num_threads(), rounds=15, pick=min)
    d.fill_(math.nan)
    calls["Tilemma"]()
    wide = a.double(), b.double()
    exact, sizes = wide[0] @ wide[1], wide[0].abs() @ wide[1].abs()
    summed_in = torch.promote_types(a.dtype, torch.float32)
    bound = case.k * torch.finfo(summed_in).eps * sizes + torch.finfo(a.dtype).eps * exact.abs()
    if not ((d - exact).abs() <= bound).all():
        raise SystemExit(f"{case} is wrong")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", type=parse)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--worst", type=int, default=10, help="how many cases to print")
    given = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = str(given.threads)
    os.environ["OPENBLAS_THREAD_TIMEOUT"] = "20"  # spin for 2^20 cycles, and then leave the core
    import ml_dtypes
    import numpy
    import tilemma
    import torch

    tilemma.set_num_threads(given.threads)
    generator = random.Random(given.seed)
    results = []
    for case in given.cases or [draw(generator) for _ in range(given.count)]:
        seconds = measure(case, (numpy, torch, tilemma, ml_dtypes.bfloat16))
        ours = seconds.pop("Tilemma")
        peer = min(seconds, key=seconds.get)
        results.append((seconds[peer] / ours, case, ours, peer))
    results.sort()
    blas = numpy.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    print(f"NumPy {numpy.__version__} ({blas}), PyTorch {torch.__version__}")
    print("| case | ratio | Tilemma, µs | better peer |\n|---|---|---|---|")
    for ratio, case, ours, peer in results[: given.worst]:
        print(f"| {case} | {ratio:.2f} | {ours * 1e6:.1f} | {peer} |")
    for name in ("f64", "f32", "bf16", None):
        ratios = [ratio for ratio, case, *_ in results if name in (case.type, None)]
        if ratios:
            print(
                f"{name or 'all'}: {len(ratios)} cases, {given.threads} threads, geometric mean "
                f"{statistics.geometric_mean(ratios):.2f}, worst {ratios[0]:.2f}, "
                f"{sum(ratio < 0.7 for ratio in ratios)} under 0.7"
            )


if __name__ == "__main__":
    main()
