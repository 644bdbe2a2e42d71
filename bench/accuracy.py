"""The error of long sums, beside OpenBLAS's (through NumPy) or cuBLAS's (through PyTorch).

PYTHONPATH=build/release/python python bench/accuracy.py [--device cuda] [MxNxK ...]

Prints a table of relative RMS errors: the peer's, then Tilemma's by
default and under batch_invariant, on uniform and then on normal data.
"""

import argparse
from collections.abc import Iterator
from typing import Any

import numpy as np
import tilemma

POLICIES = ["", "batch_invariant=on"]
SHAPES = {
    "cpu": ["8x8x256", "8x8x4096", "8x8x65536", "8x8x1000000", "8x8x10000000", "256x256x4096"],
    "cuda": ["8x8x65536", "8x8x10000000", "256x256x200000", "1536x1536x65536", "2048x2048x500000"],
}
CORNER = 32  # the rows and columns of D that a GPU's f64 reference covers


def error(found: Any, exact: Any) -> float:
    return float(((found - exact) ** 2).sum() / (exact**2).sum()) ** 0.5


def exact_product(a: Any, b: Any) -> Any:
    """In a wider type than the operands', and summed pairwise."""
    if a.dtype == np.float32:
        return a.astype(np.float64) @ b.astype(np.float64)
    columns = np.ascontiguousarray(b.T)
    return np.array([[(row.astype(np.longdouble) * each).sum() for each in columns] for row in a])


def on_cpu(m: int, n: int, k: int, name: str) -> Iterator[float]:
    dtype = {"f32": np.float32, "f64": np.float64}[name]
    random = np.random.default_rng(0)
    for draw in (random.random, random.standard_normal):
        a, b = draw((m, k), dtype), draw((n, k), dtype).T
        exact = exact_product(a[:CORNER], b[:, :CORNER])
        for d in (a @ b, *(tilemma.matmul(a, b, policy=policy) for policy in POLICIES)):
            yield error(d[:CORNER, :CORNER], exact)


def on_cuda(m: int, n: int, k: int, name: str) -> Iterator[float]:
    import torch

    dtype = {"f32": torch.float32, "bf16": torch.bfloat16, "f16": torch.float16}[name]
    torch.manual_seed(0)
    for draw in (torch.rand, torch.randn):
        a, b = draw(m, k, dtype=dtype, device="cuda"), draw(n, k, dtype=dtype, device="cuda").T
        exact = a[:CORNER].double() @ b[:, :CORNER].double()
        peer = a @ b if name == "f32" else torch.mm(a, b, out_dtype=torch.float32)
        for d in (peer, *(tilemma.matmul(a, b, out_dtype="f32", policy=p) for p in POLICIES)):
            yield error(d[:CORNER, :CORNER], exact)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=list(SHAPES), default="cpu")
    parser.add_argument("shapes", nargs="*", metavar="MxNxK")
    given = parser.parse_args()
    measure, names = (
        (on_cpu, ["f32", "f64"]) if given.device == "cpu" else (on_cuda, ["f32", "bf16", "f16"])
    )
    for name in names:
        for shape in given.shapes or SHAPES[given.device]:
            errors = measure(*map(int, shape.split("x")), name)
            cells = " | ".join(f"{each:.1e}" for each in errors)
            print(f"| {name} | {shape} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
