"""Quantising to int4 and NVFP4, and MX scales that round up."""

import ml_dtypes
import numpy as np
import pytest
import tilemma


def weights(shape=(300, 24), dtype=np.float32):
    return np.random.default_rng(0).normal(0.01, 0.05, shape).astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("block", [None, 32, 50, 0])
def test_int4_is_within_half_a_step_of_each_group(dtype, block):
    x = weights(dtype=dtype)
    b = tilemma.quantize(x, "int4", block=block)
    found, group = b.dequantize(), {None: 128, 0: 300}.get(block, block)
    assert b.block == (group, 1)
    for start in range(0, len(x), group):
        own, part = x[start : start + group].astype(float), found[start : start + group]
        step = (np.maximum(own.max(0), 0) - np.minimum(own.min(0), 0)) / 15
        assert (np.abs(part - own) <= step / 2 * (1 + 2**-7)).all()
        assert max(len(set(column)) for column in part.T) <= 16


def test_nvfp4_follows_its_recipe():
    x = weights((320, 24))
    outer = np.float32(np.abs(x).max().astype(float) / 2688).astype(float)
    blocks = x.T.reshape(24, -1, 16).astype(float)
    scales = (np.abs(blocks).max(2, keepdims=True) / 6 / outer).astype(ml_dtypes.float8_e4m3fn)
    codes = (blocks / (scales.astype(float) * outer)).astype(ml_dtypes.float4_e2m1fn)
    expected = (codes.astype(float) * scales.astype(float) * outer).reshape(24, -1).T
    b = tilemma.quantize(x, "NVFP4")
    np.testing.assert_array_equal(b.dequantize(), expected.astype(np.float32))
    assert b.nbytes == x.size * 9 // 16 + 4


@pytest.mark.parametrize("format", ["int4", "nvfp4"])
def test_special_values_stay_in_their_group(format):
    x = weights((256, 4))
    x[:, 1], x[3, 2], x[200, 3] = 0, np.inf, np.nan
    found = tilemma.quantize(x, format, block=32).dequantize()
    expected = np.zeros(x.shape, bool)
    expected[:32, 2] = expected[192:224, 3] = True
    np.testing.assert_array_equal(np.isnan(found), expected)
    assert not found[:, 1].any()
    assert np.abs(found - x)[~expected].max() < 0.03


@pytest.mark.parametrize("format", ["int4", "nvfp4"])
@pytest.mark.parametrize("shape", [(3, 64, 5), (0, 4), (4, 0), (1, 1)])
def test_stacks_and_empty_matrices(format, shape):
    x = weights(shape)
    b = tilemma.quantize(x, format)
    for index in np.ndindex(shape[:-2]):
        alone = tilemma.quantize(x[index], format).dequantize()
        np.testing.assert_array_equal(b.dequantize()[index], alone)
    a = np.ones((2, shape[-2]), np.float32)
    np.testing.assert_allclose(tilemma.matmul(a, b), a @ b.dequantize(), atol=1e-5)


def test_quantised_weights_reach_the_matrix_unit():
    a = np.ones((64, 300), ml_dtypes.bfloat16)
    for format in ("int4", "nvfp4"):
        assert tilemma.explain(a, tilemma.quantize(weights(), format), target="h100").matrix_unit


def test_scales_that_round_up_never_clip():
    x = np.zeros((32, 4), np.float32)
    x[0] = 7, 6, 6.5, 3
    np.testing.assert_array_equal(tilemma.quantize(x, "mxfp4").dequantize()[0], [6, 6, 6, 3])
    up = tilemma.quantize(x, "mxfp4", round_up=True)
    np.testing.assert_array_equal(up.dequantize()[0], [8, 6, 6, 3])
    np.testing.assert_array_equal(up.scales.astype(float), [[2, 1, 2, 0.5]])


@pytest.mark.parametrize(
    ("format", "options", "message"),
    [
        ("int4", {"operand": "a"}, "only for the operand b"),
        ("int4", {"block": (32, 2)}, "along K alone"),
        ("fp8", {"round_up": True}, "only MX scales"),
        ("int3", {}, "the formats are .* int4 nvfp4"),
    ],
)
def test_refusals(format, options, message):
    with pytest.raises(tilemma.Error, match=message):
        tilemma.quantize(weights(), format, **options)
