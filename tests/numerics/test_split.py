"""f32_split keeps its promise: in simulate, and on a card beside the vendor's SGEMM."""

import numpy as np
import pytest
import tilemma

SPLIT = "f32_split=on"


def rms_error(found, a, b):
    return np.sqrt(np.mean((found - a.astype(np.float64) @ b.astype(np.float64)) ** 2))


@pytest.mark.parametrize("k", [1, 2, 15, 17, 64, 65, 1000])
@pytest.mark.parametrize("exponents", [0, 20, 60])
def test_the_error_is_within_the_stated_bound(k, exponents):
    random = np.random.default_rng(k)
    a, b = (
        np.ldexp(
            random.uniform(1, 2, shape), random.integers(-exponents, exponents + 1, shape)
        ).astype(np.float32)
        for shape in [(48, k), (k, 48)]
    )
    a[0] *= np.float32(2.0**-50)  # partly below the planes' range, against large values of B
    b[:, 0] = np.float32(2.0**55)
    exact = a.astype(np.float64) @ b.astype(np.float64)
    normal = (exact > 2.0**-120) & (exact < 2.0**127)
    found = tilemma.simulate(a, b, target="h100", policy=SPLIT)
    assert "bf16" in tilemma.explain(a, b, target="h100", policy=SPLIT).instruction
    assert normal.mean() > 0.9
    assert (abs(found - exact) <= (k + 4) * 2.0**-24 * exact)[normal].all()


def test_it_errs_less_than_plain_f32_on_normal_data():
    a, b = np.random.default_rng(0).standard_normal((2, 64, 4096), np.float32)
    split, plain = (tilemma.simulate(a, b.T, target="h100", policy=p) for p in (SPLIT, ""))
    assert rms_error(split, a, b.T) < rms_error(plain, a, b.T)


def test_on_cuda_it_errs_less_than_sgemm():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    a, b = torch.randn(2, 4096, 4096, device="cuda")
    exact = a.double() @ b.double().T
    split, sgemm = (
        (found - exact).square().mean().sqrt().item()
        for found in (tilemma.matmul(a, b.T, policy=SPLIT), a @ b.T)
    )
    print(f"RMS error: f32_split {split:.3g}, SGEMM {sgemm:.3g}")
    assert split <= sgemm
