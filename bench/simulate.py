"""Times simulate at 1024^3 beside Tilemma's own f32 product, on all of this CPU's threads.

PYTHONPATH=build/release/python python bench/simulate.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial

import ml_dtypes
import numpy as np
import tilemma

CASES = [
    ("sm_90", ml_dtypes.bfloat16),
    ("sm_90", np.float16),
    ("sm_90", ml_dtypes.float8_e4m3fn),
    ("sm_90", np.float32),
    ("gfx942", ml_dtypes.bfloat16),
    ("gfx1100", ml_dtypes.bfloat16),
]


def seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    a, b = np.random.default_rng(0).standard_normal((2, 1024, 1024), np.float32)
    for target, dtype in CASES:
        product = seconds(partial(tilemma.matmul, a, b), 9)
        replay = seconds(
            partial(tilemma.simulate, a.astype(dtype), b.astype(dtype), target=target), 3
        )
        print(
            f"{target:8} {np.dtype(dtype).name:14} {replay:5.2f} s, "
            f"{replay / product:3.0f} times the f32 product's {1000 * product:.1f} ms",
            flush=True,
        )


if __name__ == "__main__":
    main()
