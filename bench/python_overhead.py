"""Microseconds for a whole call from Python on 2x2 matrices, beside NumPy's and PyTorch's own."""

import timeit
from collections.abc import Callable
from importlib.util import find_spec

import ml_dtypes
import numpy as np
import tilemma


def report(name: str, call: Callable[[], object]) -> None:
    print(f"{name:32}{1e6 * np.median(timeit.repeat(call, number=2000, repeat=51)) / 2000:6.2f}")


a, out = np.ones((2, 2), np.float32), np.ones((2, 2), np.float32)
narrow = a.astype(ml_dtypes.bfloat16)
report("numpy.matmul", lambda: np.matmul(a, a))
report("NumPy", lambda: tilemma.matmul(a, a))
report("NumPy, out", lambda: tilemma.matmul(a, a, out=out))
report("NumPy, bf16, policy", lambda: tilemma.matmul(narrow, narrow, policy="saturate=on"))
if find_spec("torch"):
    import torch

    tensor, tensor_out = torch.ones(2, 2), torch.ones(2, 2)
    report("torch.matmul", lambda: torch.matmul(tensor, tensor))
    report("PyTorch", lambda: tilemma.matmul(tensor, tensor))
    report("PyTorch, out", lambda: tilemma.matmul(tensor, tensor, out=tensor_out))
