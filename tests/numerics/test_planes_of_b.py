"""On Hopper, 16-bit activations meet wide weights on the matrix unit, and no bit is lost."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

BF16, E4M3 = ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn
SIDE = 128


def explained(a, b, **options):
    return str(tilemma.explain(a, b, target="h100", **{"out_dtype": a.dtype, **options}))


def q8_0(random, n, k):
    blocks = random.integers(0, 256, (n, k // 32, 34), np.uint8)
    blocks[..., 1] = 0x3D
    return tilemma.import_weights("gguf", {"weight": blocks.reshape(n, -1)}, type="Q8_0")


@pytest.mark.parametrize("wide", [BF16, np.float16])
@pytest.mark.parametrize(("kind", "planes"), [("f32", 3), ("Q8_0", 3), ("int4", 2)])
def test_every_digit_reaches_the_sum(wide, kind, planes):
    """Each element is one product, which the bias cancels."""
    random = np.random.default_rng(planes)
    b = values = random.uniform(100, 200, (SIDE, SIDE)).astype(np.float32)
    if kind != "f32":
        b = q8_0(random, SIDE, SIDE) if kind == "Q8_0" else tilemma.quantize(b.astype(wide), kind)
        values = b.dequantize()
    a = np.zeros((SIDE, SIDE), wide)
    a[:, 5] = 1.7
    exact = float(a[0, 5]) * values[5].astype(np.float64)
    options = {"bias": -exact.astype(np.float32), "policy": "weight_arithmetic=wide"}
    assert f"split, exactly, into {planes} bf16 planes" in explained(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", out_dtype=wide, **options)
    assert (abs(found.astype(np.float64)) <= 2.0**-22 * abs(exact)).all()


@pytest.mark.parametrize(
    ("weights", "scale", "planes"),
    [(np.int8, BF16, 2), (np.int8, np.float16, 3), (np.int8, np.float32, 4), (E4M3, np.float16, 2)],
)
def test_every_digit_of_a_scale_reaches_the_sum(weights, scale, planes):
    """The scales change with every k, as in the gradient through groups of inputs."""
    random = np.random.default_rng(planes)
    a, b = np.zeros((SIDE, SIDE), BF16), random.integers(-128, 128, (SIDE, SIDE)).astype(weights)
    a[:, 5] = 1.7
    scales = random.uniform(1, 2, (SIDE, SIDE // 2)).astype(scale)
    exact = float(a[0, 5]) * b[5].astype(np.float64) * scales[5].astype(np.float64).repeat(2)
    options = {"bias": -exact.astype(np.float32), "scale_b": scales, "block_b": (1, 2)}
    assert f"split, exactly, into {planes} bf16 planes" in explained(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", out_dtype=BF16, **options)
    assert (abs(found.astype(np.float64)) <= 2.0**-22 * abs(exact)).all()


def test_one_plane_takes_every_mx_scale():
    """Column j has the scale 2^(j - 127), and row i one value near 2^(2 i - 128)."""
    a, b = np.zeros((SIDE, SIDE), BF16), np.zeros((SIDE, 255), E4M3)
    a[:, 9] = np.ldexp(1.5, 2 * np.arange(SIDE) - 128)
    b[9] = np.resize([2.0**-9, 448, 1.125], 255)
    scales = np.tile(np.arange(255, dtype=np.uint8), (SIDE, 1)).view(ml_dtypes.float8_e8m0fnu)
    options = {"scale_b": scales, "block_b": (1, 1)}
    assert "into 1 bf16 plane" in explained(a, b, **options)
    found = tilemma.simulate(a, b, target="h100", out_dtype=BF16, **options)
    values = np.ldexp(b[9].astype(np.float64), np.arange(255) - 127)
    with np.errstate(over="ignore"):
        exact = np.outer(a[:, 9].astype(np.float64), values).astype(np.float32).astype(BF16)
    assert np.array_equal(found.astype(np.float32), exact.astype(np.float32))


def test_the_planes_reach_as_far_as_f32():
    """Column j has one value near 2^(j - 149), and row i one near 2^(2 i - 128)."""
    a, b = np.zeros((SIDE, SIDE), BF16), np.zeros((SIDE, 280), np.float32)
    a[:, 9] = np.ldexp(1.5, 2 * np.arange(SIDE) - 128)
    b[9, :277] = np.ldexp(1.25, np.arange(277) - 149)
    b[9, 277:] = np.inf, -np.inf, np.nan
    assert "3 bf16 planes" in explained(a, b)
    found = tilemma.simulate(a, b, target="h100", out_dtype=BF16)
    with np.errstate(over="ignore"):
        exact = np.outer(a[:, 9].astype(np.float64), b[9]).astype(np.float32).astype(BF16)
    assert np.array_equal(found.astype(np.float32), exact.astype(np.float32), equal_nan=True)


def test_a_fine_result_or_a_small_product_keeps_fused_multiply_adds():
    a, b = np.ones((SIDE, SIDE), BF16), np.ones((SIDE, SIDE), np.float32)
    assert "wgmma" in explained(a, b)
    assert "fma.rn.f32" in explained(a, b, out_dtype="f32")
    assert "fma.rn.f32" in explained(a[1:], b)
    long_a, long_b = np.zeros((SIDE, 40000), BF16), np.zeros((40000, SIDE), np.float32)
    assert "wgmma" in explained(long_a, long_b)
    assert "fma.rn.f32" in explained(long_a, long_b, out_dtype="f16")
    assert "fma.rn.f32" in explained(a, b, policy="batch_invariant=on")


@pytest.mark.parametrize("wide", [BF16, np.float16])
def test_weights_that_may_round_take_no_planes(wide):
    a = np.ones((SIDE, SIDE), wide)
    b = tilemma.quantize(np.random.default_rng(0).normal(size=a.shape).astype(wide), "int4")
    assert "rounds once" in explained(a, b)
    assert "planes" not in explained(a, b)
