"""Scales that Hopper multiplies into an operand lose nothing, as simulate replays it."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

BF16 = ml_dtypes.bfloat16
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def roundings(a, b, **options):
    return str(tilemma.explain(a, b, target="h100", **options))


@pytest.mark.parametrize(
    ("wide", "scale", "planes"),
    [(BF16, BF16, 2), (BF16, np.float16, 3), (BF16, np.float32, 4), (np.float16, np.float32, 4)],
)
def test_a_scaled_value_is_cut_only_by_the_sum(wide, scale, planes):
    """Each row has one product."""
    random = np.random.default_rng(planes)
    values = random.uniform(1, 2, 64).astype(wide)
    scales = random.uniform(1, 2, 64).astype(scale)
    exact = values.astype(np.float64) * scales.astype(np.float64)
    a, b = np.diag(values), np.ones((64, 48), np.int8)
    options = {"scale_b": scales[:, None], "block_b": (1, 48), "out_dtype": "f32"}
    assert f"split into {planes} bf16 planes" in roundings(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", **options)
    assert (abs(found - exact[:, None]) < 2.0**-23 * exact[:, None]).all()


def test_batch_invariant_keeps_row_scales_out_of_a():
    a, b = np.ones((4, 64), BF16), np.ones((64, 48), np.int8)
    options = {"scale_b": np.ones((64, 1), np.float32), "block_b": (1, 48)}
    assert "planes" in roundings(a, b, **options)
    assert "planes" not in roundings(a, b, policy="batch_invariant=on", **options)


def every_exponent(scale, k=300):
    """Row i has one value, near 2^(i - 133). With the scale, many are beyond bf16's range."""
    random = np.random.default_rng(k)
    a = np.zeros((260, k), BF16)
    a[np.arange(260), random.integers(0, k, 260)] = np.ldexp(1.4, np.arange(260) - 133)
    b = random.integers(0, 256, (k, 80), np.uint8)
    b[b & 0x7C == 0x7C] = 0
    b[7, :3] = 0x7C, 0xFC, 0x7F
    scales = (scale * random.uniform(1, 2, (k, 1))).astype(np.float32)
    return a, b.view(ml_dtypes.float8_e5m2), scales


@pytest.mark.parametrize("scale", [2.0**-30, 1, 2.0**12])
def test_row_scales_reach_as_far_as_f32(scale):
    a, b, scales = every_exponent(scale)
    options = {"scale_b": scales, "block_b": (1, 80), "out_dtype": "f32"}
    assert "4 bf16 planes" in roundings(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", **options)
    with np.errstate(over="ignore", invalid="ignore"):
        exact = (a.astype(np.float64)[:, :, None] * (scales * b.astype(np.float64))).sum(1)
        exact = np.where(np.isinf(exact.astype(np.float32)), exact * np.inf, exact)
    assert np.allclose(found, exact, 2**-22, 2.0**-149, equal_nan=True)


@pytest.mark.parametrize(("scale", "k"), [(2.0**-30, 300), (2.0**12, 300), (2.0**12, 9000)])
def test_on_cuda_row_scales_reach_as_far(scale, k):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available() or torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("needs a Hopper GPU")
    a, b, scales = every_exponent(scale, k)
    a = torch.from_numpy(a.view(np.int16)).view(torch.bfloat16)
    b = torch.from_numpy(b.view(np.uint8)).view(torch.float8_e5m2)
    scales, options = torch.from_numpy(scales), {"block_b": (1, 80), "out_dtype": "f32"}
    target = tilemma.explain(a.cuda(), b.cuda(), scale_b=scales.cuda(), **options).target
    found = tilemma.matmul(a.cuda(), b.cuda(), scale_b=scales.cuda(), **options).cpu()
    replayed = tilemma.simulate(a, b, target=target, scale_b=scales, **options)
    torch.testing.assert_close(found, replayed, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("rows", [3, 40])
def test_f16_takes_every_mx_scale(rows):
    """Column j has the scale 2^(j - 100) for one block, which f16 folds only for a few j."""
    random = np.random.default_rng(rows)
    a = random.integers(-8, 9, (rows, 1024)).astype(np.float16)
    x = E2M1[random.integers(0, 16, (1024, 200))]
    x[::32] = 6
    x[np.arange(1024) // 32 != 5] = 0
    x *= 2.0 ** (np.arange(200) - 100)
    b = tilemma.quantize(x.astype(np.float32), "mxfp4")
    assert "where it is from 2^-23 to 2^1" in roundings(a, b, out_dtype="f32")
    found = tilemma.simulate(a, b, target="h100", out_dtype="f32")
    assert np.array_equal(found, a.astype(np.float64) @ x)
