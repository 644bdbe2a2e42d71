"""fixed_point on this CPU: its speed, or its accuracy on a model's own layers.

    python bench/fixed_point.py speed [THREADS]
    python bench/fixed_point.py accuracy [MODEL]     needs PyTorch and Transformers

Errors are against an f64 product of the same operands, and D is f32. The normwise error is the
error's 2-norm over the result's. The elementwise error is the largest error of an element over the
sum of its products' magnitudes.
"""

import statistics
import sys
import time
from typing import Any

import numpy as np
import tilemma

FIXED = "fixed_point=on"
TEXT = (
    "A library multiplies two matrices. Each element of the result is a sum of products, and the "
    "order of that sum decides its last bits. So a laptop and a data centre disagree, unless the "
    "sum is exact. In 1947, von Neumann and Goldstine asked how far such errors could grow when a "
    "machine inverts a matrix of order 100, and their answer began modern numerical analysis."
)


def speed(threads: str = "1") -> None:
    """Medians of interleaved runs. B is stored N x K, as a layer's weights are."""
    import ml_dtypes

    tilemma.set_num_threads(int(threads))
    random = np.random.default_rng(0)
    print("M x N x K, type: GFLOP/s by default and under fixed_point, and their ratio")
    cases: list[tuple[int, Any]] = [
        (1024, np.float32), (1024, ml_dtypes.bfloat16), (1024, np.float64), (1, np.float32),
    ]  # fmt: skip
    for m, dtype in cases:
        a, b = (random.normal(size=(rows, 1024)).astype(dtype) for rows in (m, 1024))
        out = np.empty((m, 1024), dtype)
        times: dict[str, list[float]] = {"": [], FIXED: []}
        for _ in range(15):
            for policy, own in times.items():
                start = time.perf_counter()
                tilemma.matmul(a, b.T, out=out, policy=policy)
                own.append(time.perf_counter() - start)
        plain, fixed = (2e-9 * m * 1024**2 / statistics.median(x) for x in times.values())
        print(f"{m}x1024x1024, {a.dtype}: {plain:.1f} {fixed:.1f} {fixed / plain:.2f}")


def layers_of(name: str) -> list[tuple[Any, Any]]:
    """The input and the first 256 outputs' weights, of each linear layer in every fifth block."""
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    found = []
    for block in model.model.layers[1::5]:
        for layer in block.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.register_forward_pre_hook(
                    lambda own, x: found.append((x[0][0].clone(), own.weight[:256].detach().t()))
                )
    with torch.no_grad():
        model(**transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt"))
    return found


def accuracy(name: str = "HuggingFaceTB/SmolLM2-135M") -> None:
    import torch

    layers = layers_of(name)
    print(f"{len(layers)} layers, {len(layers[0][0])} tokens")
    print("normwise error, as the median and the worst of the layers; then elementwise, likewise")
    for dtype, wider in [(torch.float32, 31), (torch.bfloat16, 27)]:
        for policy in ["", FIXED, f"{FIXED},fixed_point_bits={wider}"]:
            errors = []
            for a, b in ((x.to(dtype) for x in layer) for layer in layers):
                exact, sizes = a.double() @ b.double(), a.double().abs() @ b.double().abs()
                d = tilemma.simulate(a, b, target="h100", policy=policy, out_dtype=torch.float32)
                error = d.double() - exact
                errors.append([error.norm() / exact.norm(), (error.abs() / sizes).max()])
            figures = [f(own) for own in np.transpose(errors) for f in (np.median, np.max)]
            print(f"{dtype}, {policy or 'an H100 by default'}:", *(f"{x:.1e}" for x in figures))


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1] not in ("speed", "accuracy"):
        sys.exit(__doc__)
    (speed if sys.argv[1] == "speed" else accuracy)(*sys.argv[2:])
