"""The gate: activation(A B + bias) * (A up + up_bias), rounded once."""

import ml_dtypes
import numpy as np
import pytest
import tilemma

BF16 = ml_dtypes.bfloat16
M, K, N = 21, 256, 70


def normal(*shape, seed=0, dtype=BF16):
    return (np.random.default_rng([seed, *shape]).standard_normal(shape) / 2).astype(dtype)


A, B, UP = normal(M, K), normal(N, K).T, normal(N, K, seed=1).T
BIAS, UP_BIAS = normal(N), normal(N, seed=1, dtype=np.float32)


@pytest.mark.parametrize("target", ["host", "h100", "mi300x"])
@pytest.mark.parametrize("activation", [None, "silu", "gelu_tanh"])
def test_the_factors_meet_in_f32(activation, target):
    common = {"alpha": 0.3, "target": target}
    first = tilemma.simulate(A, B, bias=BIAS, activation=activation, out_dtype="f32", **common)
    second = tilemma.simulate(A, UP, bias=UP_BIAS, out_dtype="f32", **common)
    gate = {"bias": BIAS, "up": UP, "up_bias": UP_BIAS, "activation": activation}
    d = tilemma.simulate(A, B, **gate, **common)
    assert d.tobytes() == (first * second).astype(BF16).tobytes()
    if target == "host":
        assert d.tobytes() == tilemma.matmul(A, B, alpha=0.3, **gate).tobytes()


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-4), (np.float64, 1e-12)])
def test_gpt_oss_interleaves_its_experts_and_clamps_them(dtype, tolerance):
    a, weights = normal(M, K, dtype=dtype), 2 * normal(3, K, 2 * N, dtype=dtype)
    bias, ends = normal(3, 2 * N, dtype=dtype), [4, 4, 20]
    d = tilemma.matmul(
        a, weights[..., ::2], bias=bias[:, ::2], up=weights[..., 1::2], up_bias=bias[:, 1::2],
        offsets=ends, activation="swiglu_clamped",
    )  # fmt: skip
    both = np.concatenate([a[:4] @ weights[0] + bias[0], a[4:20] @ weights[2] + bias[2]])
    g, u = np.minimum(both[:, ::2], 7).astype(float), np.clip(both[:, 1::2], -7, 7)
    assert g.max() == u.max() == -u.min() == 7
    np.testing.assert_allclose(d[:20], g / (1 + np.exp(-1.702 * g)) * (u + 1), atol=tolerance)
    assert not d[20].any()


@pytest.mark.parametrize(
    "held",
    [
        tilemma.pack,
        lambda b: tilemma.quantize(b, "mxfp4"),
        lambda b: tilemma.quantize(b, "nvfp4"),
        lambda b: tilemma.pack(tilemma.quantize(b, "e4m3")),
    ],
)
def test_up_may_be_packed_or_quantized(held):
    b, up = held(B), held(4 * UP)
    d = tilemma.matmul(A, b, up=up, out_dtype="f32")
    factors = [tilemma.matmul(A, each, out_dtype="f32") for each in (b, up)]
    assert d.tobytes() == (factors[0] * factors[1]).tobytes()
    assert d.tobytes() == tilemma.simulate(A, b, up=up, out_dtype="f32", target="host").tobytes()


def test_integers_give_f32_and_each_weight_has_its_scales():
    a, b, up = (np.int8(8 * each) for each in (A, B, UP))
    factors = [np.float32(a) @ np.float32(each) for each in (b, up)]
    np.testing.assert_array_equal(tilemma.matmul(a, b, up=up), factors[0] * factors[1], strict=True)
    d = tilemma.matmul(a, b, up=up, scale_b=np.full(N, 0.5), scale_up=np.full(N, 8.0))
    np.testing.assert_array_equal(d, 4 * factors[0] * factors[1])


def test_the_weights_may_be_laid_out_differently():
    policy = "batch_invariant=on"
    d = tilemma.matmul(A, B, up=UP.copy(order="C"), up_bias=UP_BIAS, policy=policy)
    assert d.tobytes() == tilemma.matmul(A, B, up=UP, up_bias=UP_BIAS, policy=policy).tobytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"up": UP[:, 1:]}, r"up has the shape \(256, 69\), but must have B's"),
        ({"up": UP.astype(np.float16)}, "up is f16, but must have B's type, bf16"),
        ({"up": tilemma.pack(UP)}, "up must be packed if B is, and only then"),
        ({"up": UP, "scale_b": np.float32(2)}, "must both have scales"),
        ({"up": UP, "up_bias": BIAS[1:]}, "up_bias as the bias: bias has the shape"),
        ({"up": UP, "c": normal(M, N), "beta": 1}, "a gate has no C"),
        ({"up_bias": BIAS}, "need up"),
        ({"activation": "swiglu_clamped"}, "swiglu_clamped belongs to a gate"),
    ],
)
def test_a_misfit_is_named(arguments, cause):
    with pytest.raises(tilemma.Error, match=cause):
        tilemma.matmul(A, B, **arguments)


def test_the_result_may_not_overwrite_up():
    a, b, up = (normal(8, 8, seed=seed) for seed in range(3))
    with pytest.raises(tilemma.Error, match="D overlaps up"):
        tilemma.matmul(a, b, up=up, out=up)


def test_both_factors_are_explained():
    text = str(tilemma.explain(A, B, up=UP, up_bias=BIAS, activation="swiglu_clamped"))
    assert "* alpha, + bias, clamp to [-7, 7], + 1" in text
    assert "* alpha, t sigmoid(1.702 t) of min(t, 7), * the second factor" in text
