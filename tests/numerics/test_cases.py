"""The reported faults, on each device and in simulate."""

import functools

import numpy as np
import pytest
import tilemma
from reported import CasesAndTheirKin

# One target of each architecture that has a model.
MODELLED = ["generic", "x86-avx2", "x86-avx512", "x86-avx512-bf16", "x86-amx", "arm-neon"]
MODELLED += ["arm-fp16", "arm-bf16", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]
MODELLED += ["sm_100", "sm_120", "gfx908", "gfx90a", "gfx942", "gfx1100", "gfx1201"]


def upload(torch, device, x):
    """Keeps the strides, and the address's place within 16 bytes."""
    shift, strides = x.ctypes.data % 16 // x.itemsize, [each // x.itemsize for each in x.strides]
    span = shift + 1 + sum(max(n - 1, 0) * each for n, each in zip(x.shape, strides, strict=True))
    codes = torch.from_numpy(x.view(f"i{x.itemsize}").copy())
    memory = torch.empty(span, dtype=codes.dtype, device=device)
    return (
        memory.as_strided(x.shape, strides, shift).copy_(codes).view(getattr(torch, x.dtype.name))
    )


class TestOnDevices(CasesAndTheirKin):
    @pytest.fixture
    def multiply(self, device):
        if device == "cpu":
            return tilemma.matmul
        move = functools.partial(upload, pytest.importorskip("torch"), device)

        def on_gpu(a, b, **options):
            options = {
                key: move(x) if isinstance(x, np.ndarray) else x for key, x in options.items()
            }
            return tilemma.matmul(move(a), move(b), **options).double().cpu().numpy()

        return on_gpu


class TestInSimulate(CasesAndTheirKin):
    WIDTH = 8

    @pytest.fixture(params=MODELLED)
    def multiply(self, request):
        return functools.partial(tilemma.simulate, target=request.param)
