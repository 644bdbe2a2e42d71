"""Times examples/flash_attention.c on a Hopper card, beside PyTorch's flash backend.

python bench/flash_attention.py build/release/flash_attention
"""

import ctypes
import re
import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
from toolchains import cubin

HEADS, LENGTH, WIDTH = 16, 4096, 64
driver = ctypes.CDLL("libcuda.so.1")


def load(source: str) -> ctypes.c_void_p:
    version, module, kernel = ctypes.c_int(), ctypes.c_void_p(), ctypes.c_void_p()
    driver.cuDriverGetVersion(ctypes.byref(version))
    image = cubin(source, "sm_90", min(version.value // 1000, 13))
    assert not driver.cuModuleLoadData(ctypes.byref(module), image)
    assert not driver.cuModuleGetFunction(ctypes.byref(kernel), module, b"attention")
    return kernel


def launcher(source: str, tensors: list[Tensor], causal: bool) -> Callable[[], None]:
    """The source's first line gives the queries and the threads of a block."""
    kernel, (queries, threads) = load(source), map(int, re.findall(r"\d+", source)[:2])
    values = [ctypes.c_void_p(x.data_ptr()) for x in tensors]
    values += [ctypes.c_int(LENGTH), ctypes.c_int(causal)]

    def launch() -> None:
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        shape = LENGTH // queries, HEADS, 1, threads, 1, 1
        assert not driver.cuLaunchKernel(kernel, *shape, 0, None, pointers, None)

    return launch


def milliseconds(call: Callable[[], object], repeats: int = 50) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(repeats):
        call()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / repeats


def main() -> None:
    source = subprocess.check_output([sys.argv[1], "sm_90"], text=True)
    q, k, v, result = torch.randn(4, 1, HEADS, LENGTH, WIDTH, device="cuda", dtype=torch.float16)
    for causal in (False, True):
        ours = launcher(source, [q, k, v, result], causal)
        theirs = partial(scaled_dot_product_attention, q, k, v, is_causal=causal)
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            ours()
            torch.testing.assert_close(result, theirs(), atol=2e-3, rtol=2e-3)
            rounds = [(milliseconds(ours), milliseconds(theirs)) for _ in range(7)]
        own, peer = map(statistics.median, zip(*rounds, strict=True))
        print(f"{causal=}: {own:.3f} ms, PyTorch {peer:.3f} ms, ratio {peer / own:.2f}")


if __name__ == "__main__":
    main()
