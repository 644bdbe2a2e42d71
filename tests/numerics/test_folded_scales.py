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


@pytest.mark.parametrize("policy", ["batch_invariant=on", "keep_subnormals=on"])
def test_some_policies_keep_row_scales_out_of_a(policy):
    a, b = np.full((4, 64), 2.0**-120, BF16), np.full((64, 48), 127, np.int8)
    scales = np.full((64, 1), 1 + 2.0**-16, np.float32)
    options = {"scale_b": scales, "block_b": (1, 48), "out_dtype": "f32", "policy": policy}
    assert "planes" not in roundings(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", **options)
    assert np.allclose(found, 64 * 127 * 2.0**-120 * (1 + 2.0**-16), 2**-18, 0)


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
